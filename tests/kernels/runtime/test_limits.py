"""What cannot fit in memory is refused by name, and a fork from another thread leaves a working child."""

import subprocess
import sys

import numpy as np
import pytest

import kernels
from kernels.cli.main import main

OUTER = "x: f32[n]\nhuge = x[:, None] * x\ny = matmul(huge, huge)[0]\nreturn y"


@pytest.mark.parametrize("target", ["base", "host", "onnxruntime"])
def test_a_case_that_cannot_fit_ends_with_status_2(target, tmp_path, capsys):
    (tmp_path / "g").write_text("small: f32\nx: f64[n]\ny = cast(x, f32) + small\nreturn y")
    assert main(["run", str(tmp_path / "g"), "--size", f"n={10**13}", "--target", target]) == 2
    assert f"'x' needs {8 * 10**13} bytes" in capsys.readouterr().err


def test_a_run_or_a_reference_that_cannot_fit_names_its_largest_tensor():
    inputs = {"x": np.ones(3_000_000, np.float32)}
    with pytest.raises(kernels.KernelsError, match="'huge' needs 36000000000000 bytes"):
        kernels.reference(OUTER, inputs)
    with pytest.raises(kernels.KernelsError, match="'huge' needs 36000000000000 bytes"):
        kernels.compile(OUTER, target="host", fusion="none").run(inputs)


def test_sibling_reductions_on_the_host_come_in_kernels_of_bounded_size():
    names = [f"y{n}" for n in range(32)]
    lines = ["x: f32[n, m]", *(f"{name} = sum(x * {n}.5, -1)" for n, name in enumerate(names))]
    fused = kernels.optimize("\n".join([*lines, f"return {', '.join(names)}"]), target="host")
    assert [len(group.outputs) for group in fused.groups] == [8] * 4


FORKS = """
import os, signal, threading, itertools
import numpy as np
import kernels

TEXT = "a: i64[99999] = variable()\\nb: i64[99999] = variable()\\n"
TEXT += "assign(a, a + 1)\\nassign(b, b + 1)\\nreturn"
made = []

def run_for_ever():
    made.append(kernels.compile(TEXT, target="host"))
    while True:
        made[0].run()

def compile_for_ever():
    for number in itertools.count():
        kernels.optimize(f"x: f32[n, m]\\ny = softmax(x * {number})\\nreturn y")

threading.excepthook = lambda failure: (threading.__excepthook__(failure), os._exit(1))
for work in (run_for_ever, compile_for_ever):
    threading.Thread(target=work, daemon=True).start()
forks = 0
while forks < 15:
    forks += len(made)
    if (child := os.fork()) == 0:
        signal.alarm(30)
        kernels.optimize("x: f32[n]\\ny = sum(x)\\nreturn y")
        for each in made:
            each.run()
            assert len({*np.unique(each.session["a"]), *np.unique(each.session["b"])}) == 1
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
os._exit(0)
"""


@pytest.mark.slow
def test_a_child_forked_during_an_import_a_compile_or_a_run_works_and_has_whole_variables():
    done = subprocess.run([sys.executable, "-c", FORKS], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


FORK_DURING_FIRST_IMPORT = """
import os, threading, time
from kernels.ir.forking import delaying_forks

has_begun, has_forked = threading.Event(), threading.Event()

def import_while_the_fork_waits():
    with delaying_forks():
        has_begun.set()
        time.sleep(0.3)
        from concurrent.futures import ThreadPoolExecutor
        import logging
    has_forked.wait()
    with ThreadPoolExecutor() as pool:
        print(pool.submit(int, "7").result())

thread = threading.Thread(target=import_while_the_fork_waits)
thread.start()
has_begun.wait()
if os.fork() == 0:
    os._exit(0)
has_forked.set()
thread.join()
"""


def test_a_fork_that_waits_for_an_import_releases_no_lock_that_it_did_not_take():
    command = [sys.executable, "-c", FORK_DURING_FIRST_IMPORT]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("7\n", "")
