"""Another compiler under `kernels.targets`, held to our cases, reference, fuzzer and shrinker."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import kernels

PLUGIN = """
import kernels

class Toy:
    def compile(self, graph):
        ops = {instruction.op for instruction in graph.instructions}
        if "tan" in ops:
            raise kernels.UnsupportedError("the toy has no tan")

        def run(inputs, sizes):
            results = kernels.reference(graph, inputs)
            if "FLAW" in ops:
                results = {k: ~x if x.dtype == bool else x.dtype.type(1) - x for k, x in results.items()}
            return results

        return run
"""
CASES = """\
suite: st:demo
kind: kernel
defaults: {target: toy, sizes: [{n: 9}]}
cases:
  listed: {graph: "a: f32[n]\\ny = -exp(a)\\nreturn y", strides: {a: [2]}, inputs: []}
  unlisted: {graph: "a: f32[n]\\ny = abs(a)\\nreturn y"}
  pinned: {graph: "a: f32[n]\\ny = abs(a)\\nreturn y", expect: {kernels: 1}}
  portable: {graph: "a: f32[n]\\ny = abs(a)\\nreturn y", expect: {kernels: 1}, portable: true}
  lacking: {graph: "a: f32[n]\\ny = tan(a)\\nreturn y", xfail: it has no tan}
"""
LIBRARY = """
import kernels, numpy as np
text = "x: i32[n]\\nw: i32[1] = [3]\\ns: i32[] = variable()\\ny = x * w\\nassign(s, s + sum(y))\\nreturn y"
compiled, out = kernels.compile(text.replace("i32[]", "i32"), target="toy"), np.zeros(2, np.int32)
for _ in range(2):
    assert compiled.run({"x": np.array([1, 2], np.int32)}, {"y": out})["y"] is out
print(out, compiled.session["s"])
try:
    compiled.run({"x": np.ones(2)})
except kernels.GraphError as error:
    print(error)
"""


class Project:
    def __init__(self, root):
        self.root = root
        info = root / "site/toy-1.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text("Name: toy\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[kernels.targets]\ntoy = toy:Toy\nbroken = toy:Gone\n")
        (root / "suites").mkdir()
        (root / "suites/demo.yaml").write_text(CASES)
        self.flaw("none")

    def flaw(self, op):
        (self.root / "site/toy.py").write_text(PLUGIN.replace("FLAW", op))

    def run(self, program, *arguments):
        environment = {**os.environ, "PYTHONPATH": str(self.root / "site"), "PYTHONDONTWRITEBYTECODE": "1"}
        command = [Path(sys.executable).with_name(program), *arguments]
        return subprocess.run(command, cwd=self.root, env=environment, capture_output=True, text=True)

    def verdicts(self):
        self.run("harness", "run", "st:demo")
        cases = json.loads((self.root / "build/reports/results.json").read_text())["cases"]
        return {case["id"].rpartition(":")[2]: case for case in cases}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.slow
def test_cases_run_on_a_plugin_and_are_cached_until_it_changes(project):
    first = project.verdicts()
    assert {name: case["status"] for name, case in first.items()} == {
        **dict.fromkeys(["listed", "unlisted", "portable"], "passed"),
        "pinned": "failed",
        "lacking": "xfailed",
    }
    assert "'kernels' means nothing to the plug-in 'toy'" in first["pinned"]["message"]
    second = project.verdicts()
    assert (second["listed"]["cached"], second["unlisted"]["cached"]) == (True, True)
    project.flaw("exp")
    assert "values differ" in project.verdicts()["listed"]["message"]


@pytest.mark.exhaustive
def test_numerics_come_from_the_flag_or_else_the_case_or_else_the_target(project):
    toy = "class Toy:\n    compile = lambda self, graph: lambda x, sizes: {'y': 0 - x['a']}\n"
    (project.root / "suites/demo.yaml").write_text(
        'suite: s\nkind: kernel\ndefaults: {target: toy, graph: "a: f32[300]\\ny = -a\\nreturn y"}\n'
        "cases: {plain: {}, exacting: {numerics: strict}, lenient: {numerics: {either_zero: true}}}"
    )

    def passing(attribute, *flags):
        (project.root / "site/toy.py").write_text(f"{toy}    {attribute}\n")
        lines = project.run("kernels", "run", "s", *flags).stdout.splitlines()
        return [line.removeprefix("PASSED s:") for line in lines if line.startswith("PASSED")]

    assert passing("pass") == ["lenient"]
    assert passing("numerics = 'relaxed'") == ["plain", "lenient"]
    assert passing("numerics = 'relaxed'", "--numerics", "strict") == []
    assert passing("pass", "--numerics", "{base: strict, either_zero: true}") == [
        "plain",
        "exacting",
        "lenient",
    ]
    assert passing("numerics = 'loose'") == []
    assert "Did you mean 'relaxed'" in project.run("kernels", "run", "s", "--numerics", "relax").stderr


def test_a_plugin_that_changes_an_input_fails(project):
    toy = "class Toy:\n    compile = lambda self, graph: lambda x, sizes: {'y': np.abs(x['a'], out=x['a'])}\n"
    (project.root / "site/toy.py").write_text(f"import numpy as np\n{toy}")
    assert "the run changed its input 'a'" in project.run("kernels", "run", "unlisted").stdout


@pytest.mark.slow
def test_a_whole_suite_runs_on_another_target(project):
    project.flaw("exp")
    done = project.run("kernels", "run", "st:demo", "--target", "toy")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "3 passed, 1 failed, 1 unsupported")


@pytest.mark.exhaustive
def test_the_fuzzer_shrinks_a_plugins_fault(project):
    project.flaw("transpose")
    done = project.run("kernels", "fuzz", "--target", "toy", "--seed", "3", "--count", "300")
    (keys,) = yaml.safe_load(done.stdout).values()
    assert (done.returncode, keys["target"]) == (1, "toy")
    assert [instruction.op for instruction in kernels.parse(keys["graph"])] == ["transpose"]


def test_compile_takes_a_plugin_with_constants_and_variables(project):
    first, second = project.run("python", "-c", LIBRARY).stdout.splitlines()
    assert first == "[3 6] 18"
    assert "input 'x' has dtype float64" in second


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run listed --target broken", "could not be loaded: toy has no 'Gone'"),
        ("run listed --target tyo", "Did you mean 'toy'?"),
        ("show listed", "is a plug-in"),
    ],
)
def test_mistakes_are_explained(project, arguments, words):
    done = project.run("kernels", *arguments.split())
    assert done.returncode == 2
    assert words in done.stderr


@pytest.mark.slow
def test_a_plugins_attachments_are_kept_with_the_case(project):
    path = project.root / "site/toy.py"
    attach = "        run.attachments = {'../k.ll': 'ret void'}\n        return run\n"
    path.write_text(path.read_text().replace("        return run\n", attach))
    assert project.verdicts()["unlisted"]["status"] == "passed"
    assert (project.root / "build/harness/cases/st/demo/unlisted/target_..%2Fk.ll").read_text() == "ret void"

    path.write_text(path.read_text().replace("'ret void'", "b'ret void'"))
    assert "attachments that are not texts by file name" in project.verdicts()["unlisted"]["message"]
