"""The `kernel` kind, through `harness`, in a project with its own copy of the compiler to edit."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import kernels
from tests.untraced import untraced

CASES = """\
suite: st:demo
kind: kernel
cases:
  add_abs:
    graph: |
      a: f32[n, m]
      b: f32[n, m]
      y = abs(a + b)
      return y
    sizes: [{n: 32, m: 18}]
  negate:
    target: v35
    tiling: measure
    graph: |
      a: f32[5000]
      y = -a
      return y
    expect: {uses: [measured_tiling]}
"""


@pytest.fixture(scope="module", autouse=True)
def _untraced():
    """What runs here is a copy, which our own coverage does not count."""
    with untraced():
        yield


class Project:
    def __init__(self, root):
        self.root = root
        self.environment = dict(os.environ)

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def edit(self, name, old, new):
        """Keeps the time stamp, so that only the content can tell."""
        path = self.root / name
        before, text = path.stat(), path.read_text()
        assert old in text
        path.write_text(text.replace(old, new, 1))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def own_compiler(self):
        shutil.copytree(Path(kernels.__file__).parent, self.root / "lib/kernels")
        self.environment["PYTHONPATH"] = str(self.root / "lib")

    def run(self, *arguments):
        command = [str(Path(sys.executable).with_name("harness")), *(arguments or ["run"])]
        done = subprocess.run(command, cwd=self.root, env=self.environment, capture_output=True, text=True)
        self.output = done.stdout + done.stderr
        assert "Traceback" not in self.output
        return done.returncode

    @property
    def results(self):
        cases = json.loads((self.root / "build/reports/results.json").read_text())["cases"]
        return {case["id"].removeprefix("st:demo:"): case for case in cases}

    def statuses(self):
        return {name: case["status"] for name, case in self.results.items()}

    def executed(self):
        return {name for name, case in self.results.items() if not case["cached"]}

    def stages_run(self, name):
        lines = (self.root / self.results[name]["log"]).read_text().splitlines()
        return {line.split()[1].rstrip(":") for line in lines if line.endswith(": ran")}


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "a project")
    project.write("suites/demo.yaml", CASES)
    return project


@pytest.mark.slow
def test_an_edit_costs_only_the_cases_that_it_can_change(project):
    project.own_compiler()
    assert project.run() == 0
    assert project.stages_run("negate") == {"compile", "measure", "run"}
    assert project.run() == 0
    assert project.executed() == set()

    project.write("suites/demo.yaml", CASES + "  added: {graph: 'a: i8[7]\n\n    y = ~a\n\n    return y'}\n")
    assert project.run() == 0
    assert project.executed() == {"added"}

    for module in ("schedule/lower.py", "check/compare.py", "runtime/execute.py"):
        project.edit(f"lib/kernels/{module}", "\nfrom ", "\n# A remark.\nfrom ")
    for module in ("fuzz/shrinker.py", "fuzz/random_graphs.py", "cli/shrink.py", "replay/runner.py"):
        project.edit(f"lib/kernels/{module}", "\nfrom ", "\nEDITED = True\nfrom ")
    assert project.run("why") == 0
    assert project.output.count("up to date") == len(project.output.splitlines()) > 3

    # The compiler runs again, and since it makes the same C and plans, nothing else does.
    for module in ("schedule/lower.py", "backends/simulator/compiler/tiler.py"):
        project.edit(f"lib/kernels/{module}", "\nfrom ", "\nEDITED = True\nfrom ")
    assert project.run() == 0
    assert [project.stages_run(name) for name in project.results] == [set()] * 3

    project.edit("lib/kernels/codegen/ops/any.c", "return a + b;", "return b + a;")
    assert project.run() == 0
    assert project.executed() == {"add_abs"}
    assert project.stages_run("add_abs") == {"compile", "run"}

    project.edit("lib/kernels/codegen/ops/any.c", "return b + a;", "return a - b;")
    assert project.run() == 1
    assert project.statuses() == {"add_abs": "failed", "negate": "passed", "added": "passed"}
    assert "FAILED st:demo:add_abs  (n=32, m=18)\n  y: " in project.output
    assert "values differ" in project.output
    assert "source: build/harness/cases/st/demo/add_abs/kernel_0.c" in project.output
    arrays = project.root / "build/harness/cases/st/demo/add_abs/arrays"
    a, b, result = (np.load(arrays / f"{stem}.npy") for stem in ("input_a", "input_b", "result_y"))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(result, np.abs(a - b))
        np.testing.assert_array_equal(np.load(arrays / "expected_y.npy"), np.abs(a + b))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("check/reference/exact.py", "np.negative", "np.positive"),
        (
            "backends/simulator/runtime/c/copy.c",
            "span.high >= tensor->length",
            "span.high + 1 >= tensor->length",
        ),
        (
            "runtime/run_memory.py",
            "span).copy()",
            "span).copy() * 2",
        ),
        ("backends/simulator/compiler/tiler.py", "int(at(own)) for", "int(at(own)) + 64 for"),
    ],
)
def test_a_fault_outside_the_generated_c_is_not_hidden_by_the_cache(project, file, old, new):
    project.own_compiler()
    assert project.run("run", "negate") == 0
    project.edit(f"lib/kernels/{file}", old, new)
    assert project.run("run", "negate") == 1
    assert project.statuses()["negate"] == "failed"


@pytest.mark.exhaustive
def test_a_kernel_that_crashes_or_hangs_fails_alone(project):
    project.own_compiler()
    project.write(
        "suites/more.yaml", CASES.split("  add_abs")[0] + '  sound: {graph: "a: i8[7]\\ny = ~a\\nreturn y"}'
    )
    project.edit("suites/demo.yaml", "    tiling: measure\n", "    timeout: 3\n")
    project.edit("lib/kernels/codegen/ops/any.c", "return a + b;", "return *(volatile T *)8;")
    project.edit("lib/kernels/codegen/ops/any.c", "return -x;", "for (;;) {}")
    assert project.run() == 1
    assert project.statuses() == {"add_abs": "crashed", "negate": "timeout", "sound": "passed"}
    assert "SIGSEGV" in project.output


@pytest.mark.slow
def test_a_bad_graph_is_reported_at_its_line(project):
    project.edit("suites/demo.yaml", "abs(a + b)", "absolute(a + b)")
    message = "suites/demo.yaml:8: unknown op 'absolute'."
    assert project.run("lint") != 0
    assert project.output.count(message) == 1
    assert project.run() == 1
    assert project.output.count(message) == 1
    assert project.statuses() == {"add_abs": "failed", "negate": "passed"}


def test_a_missing_c_compiler_is_one_message(project):
    project.environment["CC"] = "no-such-cc"
    assert project.run() == 1
    assert project.output.count("no-such-cc") == 1


@pytest.mark.slow
def test_a_data_file_is_part_of_the_key(project):
    project.edit("suites/demo.yaml", "    sizes: [{n: 32, m: 18}]", "    sizes: [{n: 1, m: 2}]\n" + DATA)
    np.save(project.root / "a.npy", np.array([[1, -5]], np.float32))
    assert project.run("run", "add_abs") == 0
    np.save(project.root / "a.npy", np.array([[1, -6]], np.float32))
    assert project.run("run", "add_abs") == 1
    assert "expect.values" in project.output


@pytest.mark.slow
def test_a_constants_side_file_is_part_of_the_key(project):
    graph = "graph: \"w: i8[2] = file('w.npy')\\ny = -w\\nreturn y\", expect: {values: {y: [-1, -2]}}"
    project.write("suites/demo.yaml", f"{CASES}  weights: {{{graph}}}\n")
    for last, status in [(2, 0), (3, 1)]:
        np.save(project.root / "w.npy", np.array([1, last], np.int8))
        assert project.run("run", "weights") == status


DATA = "    data: {a: {file: a.npy}, b: {values: [1]}}\n    expect: {values: {y: [2, 4]}}"

GRAPH = 'graph: "a: f32[40, 50]\\nt = a + 1\\ny = abs(t)\\nreturn y"'
EXPECTATIONS = {
    "holds": (f"{GRAPH}, expect: {{kernels: 1, groups: [[t, y]], source: {{contains: [abs_f32]}}}}", None),
    "on_host": (f"{GRAPH}, target: host, tolerance: exact", None),
    "portable": (f"{GRAPH}, target: host, portable: true, tiling: measure, expect: {{uses: [nddma]}}", None),
    "portable_counts": (
        f"{GRAPH}, target: host, portable: true, expect: {{kernels: 2}}",
        "expected 2 kernel",
    ),
    "tiny": (
        f"{GRAPH}, target: {{chip: v35, ub_bytes: 8192, cores: 3}}, expect: {{stats: {{cores_used: 3}}}}",
        None,
    ),
    "refused": ('graph: "a: i8[2]\\ny = exp(a)\\nreturn y", expect: {error: does not take i8}', None),
    "faults": (
        'graph: "a: f32[2]\\ni: i8[1]\\ny = gather(a, i)\\nreturn y", '
        "data: {i: {values: [2]}}, expect: {error: range}",
        None,
    ),
    "kernels": (f"{GRAPH}, fusion: none, expect: {{kernels: 1}}", "expected 1 kernel(s), but there are 2"),
    "groups": (f"{GRAPH}, expect: {{groups: [[t], [y]]}}", "expected the groups"),
    "group_inputs": (
        f"{GRAPH}, expect: {{groups: [{{members: [t, y], inputs: [t]}}]}}",
        "expected the inputs of",
    ),
    "uses": (f"{GRAPH}, expect: {{uses: [vector_function]}}", "expected vector_function"),
    "avoids": (f"{GRAPH}, target: v35, expect: {{avoids: [vector_function]}}", "vector_function ran"),
    "source": (f"{GRAPH}, expect: {{source: {{contains: [tanh]}}}}", "the C does not contain 'tanh'"),
    "stats": (
        f"{GRAPH}, expect: {{stats: {{gm_read_bytes: {{max: 10}}}}}}",
        "gm_read_bytes is 8000, expected at most 10",
    ),
    "no_error": (f"{GRAPH}, expect: {{error: anything}}", "expected an error with 'anything', but it ran"),
    "other_error": ('graph: "y = nope", expect: {error: does not take}', "unknown value 'nope'"),
    "no_sizes": ('graph: "a: f32[n]\\nreturn a"', "no value is given for the size 'n'"),
    "all_nan": ('graph: "a: f32[9]\\ny = sqrt(-1 - abs(a))\\nreturn y"', "every expected value is NaN"),
    "overlap": (f"{GRAPH}, strides: {{y: [10, 1]}}", "the output 'y' would overlap itself"),
    "bad_target": (f"{GRAPH}, target: {{chip: base, core: 3}}", "Did you mean 'cores'?"),
    "bad_pin": (f"{GRAPH}, tiling: {{cores: 49}}", "needs 49 cores, but base has 48"),
}


@pytest.mark.slow
def test_each_expectation_can_hold_and_can_fail(project):
    cases = "".join(f"  {name}: {{{keys}}}\n" for name, (keys, _) in EXPECTATIONS.items())
    project.write("suites/demo.yaml", CASES.split("  add_abs")[0] + cases)
    assert project.run() == 1
    for name, (_, complaint) in EXPECTATIONS.items():
        result = project.results[name]
        assert result["status"] == ("failed" if complaint else "passed"), result
        assert (complaint or "") in result["message"]


def test_the_schema_names_the_forms_and_counters_that_exist():
    from kernels.backends.simulator.runtime.launcher import COUNTERS, INSTRUCTION_FORMS
    from kernels.kinds import schema

    assert (schema.FORMS[: len(INSTRUCTION_FORMS)], schema.COUNTERS) == (INSTRUCTION_FORMS, COUNTERS)


WORDS = r"""
suite: st:demo
kind: kernel
defaults: {sizes: [{n: 4}]}
cases:
  typo: {graph: "x: f32[n]\nreturn x", numerics: {ulps: {glu: 3}}}
  nan: {graph: "x: f32[n]\ny = sqrt(x)\nreturn y", data: {x: {values: [nan]}}}
  truths:
    graph: "x: bool[n]\nreturn x"
    data: {x: {values: [yes, Off]}}
    expect: {values: {x: [1, 0, 1, 0]}}
  formula:
    graph: "x: i32[n]\nreturn x"
    data: {x: {uniform: [0, n - 1], unique: true, sorted: true}}
    expect: {values: {x: [0, 1, 2, 3]}}
"""


@pytest.mark.slow
def test_a_recipe_takes_words_and_formulas_and_wrong_numerics_are_located(tmp_path):
    project = Project(tmp_path)
    project.write("suites/demo.yaml", WORDS)
    assert project.run() == 1
    assert "3 passed, 1 failed" in project.output
    assert "\n  suites/demo.yaml:6: ulps in numerics cannot name 'glu'" in project.output


@pytest.mark.slow
def test_watch_never_judges_by_code_that_its_waiting_worker_loaded_before_an_edit(project):
    project.own_compiler()
    # It lies outside the project, so the edit wakes nothing.
    project.environment["PYTHONPATH"] = str((project.root / "lib").rename(project.root.parent / "lib"))
    command = [Path(sys.executable).with_name("harness"), "watch", "st:demo:add_abs"]
    with subprocess.Popen(
        command, cwd=project.root, env=project.environment, stdout=subprocess.PIPE, text=True
    ) as watch:

        def verdict():
            lines = list(itertools.takewhile(lambda line: "Watching" not in line, watch.stdout))
            time.sleep(2)  # Lets the next worker load.
            return [line.split()[0] for line in lines if "st:demo:add_abs  " in line]

        try:
            assert verdict() == ["PASSED"]
            project.edit("suites/demo.yaml", "n: 32", "n: 33")
            assert verdict() == ["PASSED"]
            project.edit("../lib/kernels/codegen/ops/any.c", "return a + b;", "return a - b;")
            project.edit("suites/demo.yaml", "n: 33", "n: 34")
            assert verdict() == ["FAILED"]
        finally:
            watch.terminate()
