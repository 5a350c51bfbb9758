"""Others' kernels and targets under the harness: caching, coverage, statuses, `--target` and `conform`."""

import json
import re
import shutil

import pytest

from tests.kernels.programs import needs_programs
from tests.paths import ROOT
from tests.product.conftest import Shell

KERNEL = """#include "factor.h"
void k(const float *x, float *y, long n) {
    if (n == 99) for (;;);
    if (n == 98) __builtin_trap();
    for (long i = 0; i < n; i++) y[i] = x[i] * FACTOR;
}
"""
HEAD = 'suite: s\nkind: kernel\ndefaults: {graph: "x: f32[n]\\ny = x * 2\\nreturn y", sizes: [{n: 9}]}\n'
OWN = f"""{HEAD}
builds:
  lib: {{run: "cc -shared -fPIC k.c -o build/libk.so", outputs: [build/libk.so], inputs: [k.c]}}
cases:
  c: {{implementation: {{c: k.c, function: k}}}}
  library: {{implementation: {{library: build/libk.so, function: k}}}}
  python: {{implementation: {{python: "mine.py:f"}}}}
  run: {{implementation: {{run: python script.py}}}}
  plugin: {{target: "mine.py:Toy"}}
"""
MINE = """import kernels
from factor import FACTOR

def f(x):
    if not x.size:
        return x
    return x * FACTOR

class Toy:
    def compile(self, graph):
        ops = {each.op for each in graph.instructions}
        if "tan" in ops:
            raise kernels.UnsupportedError("no tan")
        scale = FACTOR // 2 + ("abs" in ops)
        return lambda inputs, sizes: {k: x * scale for k, x in kernels.reference(graph, inputs).items()}
"""
SCRIPT = """import os, numpy as np
from factor import FACTOR
np.save(os.environ["KERNELS_OUT"] + "/y.npy", np.load(os.environ["KERNELS_IN"] + "/x.npy") * FACTOR)
"""


@pytest.fixture
def shell(tmp_path):
    shell = Shell(tmp_path / "a b")
    files = {"k.c": KERNEL, "factor.h": "#define FACTOR 2", "factor.py": "FACTOR = 2"}
    for name, text in {**files, "mine.py": MINE, "script.py": SCRIPT, "suites/s.yaml": OWN}.items():
        shell.write(name, text)
    return shell


def cases(shell, **wanted):
    found = shell.results["cases"]
    return {each["id"][2:] for each in found if all(each[key] == value for key, value in wanted.items())}


@pytest.mark.slow
def test_each_sort_is_cached_with_no_inputs_and_reruns_after_just_what_it_read(shell):
    assert "5 passed in" in shell("harness run s")
    assert "5 passed (5 cached)" in shell("harness run s")
    shell.write("factor.h", "#define FACTOR 3")
    shell("harness run s", status=1)
    assert cases(shell, status="failed") == cases(shell, cached=False) == {"c", "library"}
    shell.write("factor.py", "FACTOR = 4")
    shell("harness run s", status=1)
    assert cases(shell, status="passed") == set()


@pytest.mark.slow
def test_the_fuzzer_does_not_pass_a_stale_library(shell):
    shell("harness run library")
    shell.write("factor.h", "#define FACTOR 3")
    assert "values differ" in shell("kernels fuzz library --count 1", status=1)


@pytest.mark.slow
def test_killing_the_fuzzer_ends_a_kernel_that_hangs(shell):
    shell.write(
        "suites/s.yaml",
        f"{HEAD}cases: {{a: {{implementation: {{run: flock lock sh -c 'touch begun; sleep 600'}}}}}}",
    )
    shell(
        "kernels fuzz a & while ! test -e begun; do sleep 0.05; done; kill -9 $!; flock --wait 30 lock true"
    )


@pytest.mark.slow
def test_lint_finds_missing_files_and_unknown_sizes(shell):
    assert "No errors" in shell("harness lint")
    (shell.folder / "mine.py").unlink()
    assert "there is no file mine.py" in shell("harness lint", status=2)
    shell.write("suites/s.yaml", OWN.replace("{n: 9}", "{N: 9}"))
    assert "the graph has no size 'N'" in shell("harness lint", status=2)


@pytest.mark.slow
def test_coverage_has_the_users_c_and_python_even_from_the_cache(shell):
    needs_programs("gcov")
    for _ in range(2):
        shell("harness run c python --cov")
        counts = {
            name.rpartition("/")[2]: dict(re.findall(r"^DA:(\d+),(\d+)", body, re.MULTILINE))
            for name, body in re.findall(
                r"SF:(.*?)\n(.*?)end_of", (shell.folder / "cov/coverage.info").read_text(), re.S
            )
        }
        assert counts["k.c"]["5"] != "0"
        assert (counts["mine.py"]["6"], counts["mine.py"]["7"]) == ("0", "1")
    assert cases(shell, cached=True) == {"c", "python"}


@pytest.mark.slow
def test_a_crash_and_a_hang_are_the_kernels_and_name_the_sizes(shell):
    own = "implementation: {c: k.c, function: k}"
    shell.write(
        "suites/s.yaml",
        f"{HEAD}cases:\n  crash: {{{own}, sizes: [{{n: 98}}]}}\n"
        f"  known: {{{own}, sizes: [{{n: 98}}], xfail: it traps}}\n"
        f"  hang: {{{own}, sizes: [{{n: 99}}], timeout: 4}}",
    )
    output = shell("harness run", status=1)
    assert shell.verdicts == {"s:crash": "crashed", "s:known": "xfailed", "s:hang": "timeout"}
    assert "CRASHED s:crash  (n=98)\n  the kernel crashed with SIG" in output
    assert "the kernel had not returned, with n=99" in output


MOVED = """suite: s
kind: kernel
defaults: {sizes: [{n: 9}], expect: {kernels: 1}, tiling: {cores: 1}}
cases:
  neg: {graph: "x: f32[n]\\ny = -x\\nreturn y", xfail: only on our own chip}
  abs: {graph: "x: i32[n]\\ny = abs(x)\\nreturn y"}
  tan: {graph: "x: f32[n]\\ny = tan(-x)\\nreturn y"}
  mixed: {graph: "x: f32[n]\\ny = abs(exp(x))\\nreturn y"}
"""


@pytest.mark.slow
def test_a_projects_cases_move_to_a_target_and_end_with_a_table(shell):
    shell.write("suites/s.yaml", MOVED)
    shell.write("suites/t.yaml", "suite: t\nkind: command\ncases: {other: {run: 'false'}}")
    output = shell("cd suites; harness run --target ../mine.py:Toy", status=1)
    assert shell.verdicts == {"s:neg": "passed", "s:abs": "failed", "s:tan": "skipped", "s:mixed": "failed"}
    assert "\nop  i32   f32\nabs WRONG ?\nneg       ok\nexp       ?\ntan       -\n" in output
    assert output.endswith("1 passed, 1 unsupported, 1 wrong\n")

    shell.write("suites/known.yaml", "known_faults: {'mine.py:Toy': {abs: doubles, 's:mix*': doubles}}")
    assert "abs known ?" in shell("harness run --target mine.py:Toy")
    shell("harness run abs")
    shell("harness run --target=mine.py:Toy")
    assert cases(shell, cached=True) == {"neg"}
    assert "1 cached" in shell("harness run abs")

    assert "Did you mean 'onnxruntime'?" in shell("harness run --target onxruntime", status=2)
    assert "none is selected" in shell("harness run t --target host", status=2)


@pytest.mark.slow
def test_only_another_compilers_own_refusal_is_skipped(shell):
    from onnx import TensorProto, helper, save

    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [4, 4]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Det", ["x"], ["y"])], "g", [x], [y])
    save(helper.make_model(graph), shell.folder / "det.onnx")
    shell.write("tiny.yaml", "extends: base\nub_bytes: 64")
    cases = {"small": {"graph": "x: f32[4]\ny = -x\nreturn y"}, "det": {"model": "det.onnx"}}
    cases["wide"] = {"graph": "a: f64[64]\nb: f64[64]\nc: f64[64]\ny = where(a > b, b, c)\nreturn y"}
    shell.write("suites/s.yaml", json.dumps({"suite": "s", "kind": "kernel", "cases": cases}))

    shell("harness run --target mine.py:Toy", status=1)
    assert shell.verdicts == {"s:small": "passed", "s:det": "failed", "s:wide": "passed"}
    assert "bytes of UB" in shell("harness run small wide --target tiny.yaml", status=1)
    assert shell.verdicts == {"s:small": "passed", "s:wide": "failed"}
    assert "FAILED s:det" in shell("kernels run s --target mine.py:Toy", status=1)
    shell.write("suites/known.yaml", "known_faults: {tiny.yaml: {wide: too large}}")
    shell("harness run small wide --target tiny.yaml")


@pytest.mark.slow
def test_a_param_called_target_keeps_the_option(shell):
    shell.write(
        "suites/s.yaml",
        "suite: s\nkind: command\nparams: {target: }\ncases:\n  a:\n    run: test ${{ target }} = arm",
    )
    assert "1 passed" in shell("harness run --target=arm")


@pytest.mark.slow
def test_a_dodo_task_cannot_rest_on_a_run_on_another_target(shell):
    shell.write("dodo.py", "def task_ship(): return {'actions': ['touch shipped'], 'task_dep': ['s']}")
    assert "--target runs only a part of it" in shell("harness run ship --target host", status=2)
    assert not (shell.folder / "shipped").exists()


@pytest.mark.slow
def test_conform_needs_no_project_and_has_a_case_for_each_op(shell):
    shutil.rmtree(shell.folder / "suites")
    command = "kernels conform --target mine.py:Toy --dir c abs-f32 neg-f32 tan-f32 add_abs_test_e2e"
    output = shell(command, status=1)
    assert "rerun:  kernels conform --dir=c st:ops:abs-f32 -v --target=mine.py:Toy" in output
    assert "cases of st:ops: 1 passed, 1 unsupported, 1 wrong" in output
    shell.write("known.yaml", "known_faults: {'mine.py:Toy': {'*abs*': doubles}}")
    assert "1 passed (1 cached)" in shell(f"{command} --known-faults known.yaml")
    assert json.loads((shell.folder / "c/build/reports/results.json").read_text())["cases"]
    assert "holds other files" in shell("kernels conform --target host --dir .", status=2)


@pytest.mark.slow
def test_a_case_on_onnxruntime_is_cached_and_runs_under_coverage(shell):
    shell.write("suites/s.yaml", f"{HEAD}cases: {{a: {{target: onnxruntime, timeout: 60}}}}")
    shell("harness run")
    assert "1 cached" in shell("harness run")
    shell.write("suites/s.yaml", f"{HEAD}cases: {{a: {{target: onnxruntime}}, b: {{target: 'mine.py:Toy'}}}}")
    assert "2 passed" in shell("harness run --cov")


@pytest.mark.exhaustive
def test_the_example_passes_without_its_triton_kernel(shell):
    shutil.rmtree(shell.folder)
    shutil.copytree(ROOT / "examples/own_kernels", shell.folder, ignore=shutil.ignore_patterns("build"))
    assert "2 passed" in shell("harness run softmax quantise")
