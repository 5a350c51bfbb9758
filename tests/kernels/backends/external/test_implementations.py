"""A case's `implementation`: right kernels pass, and each mistake is named with its tensor and sizes."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import onnx
import pytest

from harness.deps.observer.seccomp import Memory
from kernels.backends.external.buffers import GuardedBuffer
from kernels.driver.testing.isolation import run_isolated
from kernels.driver.testing.settings import StandaloneCase
from tests.kernels.onnx_models import model_of
from tests.kernels.programs import needs_programs

DOUBLE = "x: f32[n]\ny = x * 2\nreturn y"
HEAD = "#include <stdint.h>\n#include <stdlib.h>\n"
LOOP = "for (int64_t i = 0; i < n; i++) y[i] = x[i] * 2;"


@pytest.fixture
def attempt(tmp_path, monkeypatch):
    """Runs a case, and returns its fault and its report."""
    monkeypatch.chdir(tmp_path)

    def run(implementation, files=(), seconds=60, **keys):
        for name, text in dict(files).items():
            (tmp_path / name).write_text(textwrap.dedent(text))
        keys = {"graph": DOUBLE, "sizes": [{"n": 37}]} | keys if "model" not in keys else keys
        done = run_isolated(
            StandaloneCase("case", {**keys, "implementation": implementation}), tmp_path, seconds
        )
        return done.fault, "\n".join(done.lines)

    return run


@pytest.fixture
def in_c(attempt):
    def run(body, type="float", keys=(), **own):
        source = f"{HEAD}void k({type} *x, {type} *y, int64_t n) {{ {body} }}"
        return attempt({"c": "k.c", "function": "k", **own}, {"k.c": source}, **dict(keys))

    return run


def test_a_right_kernel_passes_at_any_size(in_c):
    assert in_c(LOOP, keys={"sizes": [{"n": n} for n in (0, 1, 1023, 1024, 1025)]}) == ("", "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ("y[n] = 1;", "wrote past the end of 'y', of shape [37], 1 element beyond it"),
        ("y[n] = 0;", "wrote past the end of 'y'"),
        ("y[n] = x[n];", "wrote past the end of 'y'"),
        ("y[n + 100000] = 1;", "wrote past the end of 'y', of shape [37], 100001 elements beyond it"),
        ("y[-1] = y[-2] = 0;", "wrote before the start of 'y', of shape [37], 1 to 2 elements beyond it"),
        ("x[n] = 1;", "wrote past the end of 'x'"),
        ("volatile float v = x[n];", "read past the end of 'x', of shape [37]"),
        ("volatile float v = x[-1];", "read before the start of 'x'"),
        ("x[3] = 7;", "changed its input 'x', in 1 of 37 values"),
        ("if (((uintptr_t)x & 63) != 0) y[5] = 1;", "y[5]: got 1.0"),
        ("*(volatile int *)0 = 1;", "the kernel crashed with SIGSEGV"),
        ("abort();", "the kernel crashed with SIGABRT"),
        ("_Exit(0);", "the kernel exited half way, with exit status 0"),
    ],
)
def test_a_mistake_beside_right_results_fails_the_case(in_c, extra, words):
    fault, report = in_c(LOOP + extra)
    assert fault and report.startswith("(n=37)\n") and words in report, report


def test_an_unwritten_element_fails_even_where_the_poison_would_be_right(in_c):
    keys = {"graph": "x: u8[n]\ny = x | 255\nreturn y", "tolerance": "exact"}
    assert in_c("for (int64_t i = 0; i < n; i++) y[i] = 255;", "uint8_t", keys) == ("", "")
    fault, report = in_c("for (int64_t i = 0; i < n / 8 * 8; i++) y[i] = 255;", "uint8_t", keys)
    assert fault == "unwritten output"
    assert "left 5 of the 37 elements of 'y' unwritten, from [32] to [36]" in report


def test_adding_to_an_output_that_was_never_cleared_is_named(in_c):
    assert "elements of 'y' before setting them" in in_c(LOOP.replace("y[i] =", "y[i] +="))[1]


def test_a_kernel_may_ask_for_alignment_and_its_overruns_still_show(in_c):
    needy = "if (((uintptr_t)x | (uintptr_t)y) & 63) abort();" + LOOP
    assert "align: 64" in in_c(needy)[1]
    assert in_c(needy, align=64) == ("", "")
    assert "wrote past the end of 'y'" in in_c(needy + "y[n] = 0;", align=64)[1]


def test_a_read_that_runs_on_from_the_next_mapping_is_not_blamed_on_the_kernel():
    buffer = GuardedBuffer("x", np.dtype("f4"), [3], None, 0)
    with open("/proc/self/maps") as maps:
        spans = [[int(end, 16) for end in line.split()[0].split("-")] for line in maps]
    [(first, last)] = [span for span in spans if span[0] <= buffer.address < span[1]]
    assert [Memory().read(os.getpid(), address, 1) for address in (first - 1, last)] == [b"", b""]
    assert list(buffer.stray_accesses()) == []


@pytest.mark.slow
def test_a_hang_ends_and_leaves_no_process(attempt, tmp_path):
    waiting = "flock lock sleep 600"
    assert attempt({"run": waiting}, seconds=0.7)[0] == "hang"
    assert subprocess.run(["flock", "--wait", "30", tmp_path / "lock", "true"]).returncode == 0


@pytest.mark.slow
def test_cpp_needs_no_c_linkage_and_takes_flags_further_files_and_any_order_of_arguments(attempt):
    needs_programs("c++")
    files = {
        "a b.cpp": """
            float factor();
            namespace ops { template <class T> void scale(int n, T *y, long one, const T *x) {
                for (int i = 0; i < n; i++) y[i] = x[i] * factor() * one;
            } }""",
        "factor.cpp": "float factor() { return FACTOR; }",
    }
    keys = {"c": list(files), "function": "ops::scale<float>", "args": ["n", "y", 1, "x"]}
    assert attempt(keys | {"flags": "-DFACTOR=2 -Wall -Wextra -Werror"}, files) == ("", "")
    assert attempt(keys | {"flags": ["-DFACTOR=3"]}, files)[0] == "wrong result"


def test_a_kernel_with_the_name_of_a_function_of_the_c_library_is_still_the_one_called(attempt):
    source = f"{HEAD}void __attribute__((noinline)) step(float *x, float *y, int64_t n) {{ {LOOP} }}"
    assert attempt({"c": "k.c", "function": "step"}, {"k.c": source}) == ("", "")


def test_a_library_is_loaded_as_it_was_built(attempt, tmp_path):
    (tmp_path / "k.c").write_text(f"{HEAD}void k(int64_t n, float *x, float *y) {{ {LOOP} }}")
    subprocess.run(["cc", "-shared", "-fPIC", "k.c", "-o", "libk.so"], check=True)
    keys = {"library": "libk.so", "function": "k", "args": ["n", "x", "y"]}
    assert attempt(keys) == ("", "")
    assert "libk.so exports no function 'kk'" in attempt(keys | {"function": "kk"})[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"args": ["x", "y", "nn"]}, "args names 'nn', which is no input, output or size. Did you mean 'n'?"),
        ({"args": ["x", "n"]}, "args leaves out the output 'y'"),
        ({"args": ["x", "y"]}, "It is called as k(x, y)"),
        ({"args": ["n", "x", "y"]}, "It is called as k(n, x, y)"),
        ({"function": "kk"}, "It is called as kk(x, y, n)"),
        ({"function": "k(0); system"}, "is not the name of a function"),
        ({"align": 24}, "align must be a power of two"),
        ({"flags": "-fsanitize=address"}, "LD_PRELOAD"),
        ({"c": "gone.c"}, "there is no file gone.c"),
        ({"arrays": "torch"}, "'arrays' means nothing beside 'c'"),
        ({"run": "true"}, "just one of c, library, python and run, but has c and run"),
        ({"keys": {"strides": {"x": [2]}}}, "Remove the case's strides"),
    ],
)
def test_a_mistake_in_the_keys_is_no_fault_of_the_kernels(in_c, keys, words):
    fault, report = in_c(LOOP, **keys)
    assert (fault, words in report) == ("error", True), report


FUNCTIONS = """
    import ctypes
    from helper import TWO

    def right(x): return x * TWO
    def filling(x, y): y[:] = x * 2
    def fused(x): return (x.astype("f8") * 1.5 + x * 0.5).astype("f4")
    def lazy(x, y): y[1:] = x[1:] * 2
    def spoiling(x): x *= 2; return x
    def overrunning(x): ctypes.string_at(x.ctypes.data, x.nbytes + 1); return x * 2
    def raising(x): return x[99]
    def keeping(x, kept={}): return kept.setdefault(x.shape, x * 2)
    def saturating(x): return (x * 2).clip(-65504, 65504)
    def misnamed(a): return a * 2
    def silent(x): pass
    def listing(x): return {"y": list(x)}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("kernels.py:right", ""),
        ("mine:filling", ""),
        ("mine.py:fused", ""),
        ("mine.py:lazy", "left 1 of the 37 elements of 'y' unwritten, at [0]"),
        ("mine.py:spoiling", "changed its input 'x'"),
        ("mine.py:overrunning", "read past the end of 'x'"),
        ("mine.py:raising", "mine.py:11"),
        ("mine.py:keeping", "wrong only on a later call with other data"),
        ("mine.py:saturating", "got 65504.0"),
        ("mine.py:misnamed", "cannot be called as misnamed(x=...)"),
        ("mine.py:silent", "it returned None"),
        ("mine.py:listing", "y: got a list, expected an array"),
        ("mine.py:rihgt", "mine.py has no 'rihgt'. Did you mean 'right'?"),
        ("mine.py", "names no function"),
        ("broken.py:f", "importing broken.py raised ZeroDivisionError"),
    ],
)
def test_a_python_function(attempt, name, words):
    files = {"mine.py": FUNCTIONS, "kernels.py": FUNCTIONS, "helper.py": "TWO = 2", "broken.py": "1 / 0"}
    fault, report = attempt({"python": name}, files)
    assert bool(fault) == bool(words) and words in report, report


def test_a_python_function_gets_its_inputs_at_their_strides(attempt):
    files = {"mine.py": "def f(x): return x * (x.strides[0] // 6)"}
    assert attempt({"python": "mine.py:f"}, files, strides={"x": [3]}) == ("", "")


SCRIPT = """
    import json, os, numpy as np
    incoming, outgoing = os.environ["KERNELS_IN"], os.environ["KERNELS_OUT"]
    assert json.load(open(f"{incoming}/sizes.json")) == {"n": 37} and os.path.exists(f"{incoming}/graph.onnx")
    np.save(f"{outgoing}/a%2Fy.npy", np.load(f"{incoming}/x.npy").view("u2") ^ 0x8000)
"""


@pytest.mark.slow
def test_a_command_exchanges_files_even_for_bf16_and_odd_names(attempt):
    graph = 'x: bf16[n]\nv["a/y"] = -x\nreturn v["a/y"]'
    assert attempt({"run": [sys.executable, "s.py"]}, {"s.py": SCRIPT}, graph=graph) == ("", "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "fault", "words"),
    [
        ('cp "$KERNELS_IN/x.npy" "$KERNELS_OUT/y.npy"', "wrong result", "values differ"),
        ('touch "$KERNELS_OUT/Y.npy"', "unwritten output", "lacks y.npy, and holds Y.npy"),
        ('touch "$KERNELS_OUT/y.npy"', "wrong result", "y.npy is not a whole .npy file"),
        ('rm "$KERNELS_IN/x.npy"', "wrong result", "removed its input 'x'"),
        ("echo no board; exit 3", "exit status 3", "failed with exit status 3\nno board"),
        ("kill -SEGV $$", "crash", "the command crashed with SIGSEGV"),
        ("echo no f32; exit 77", "unsupported", "does not support this graph: no f32"),
        ("no-such-program", "error", "could not be started"),
    ],
)
def test_how_a_command_fails(attempt, command, fault, words):
    found, report = attempt({"run": command})
    assert (found, words in report) == (fault, True), report


def test_a_command_does_not_pass_on_what_it_wrote_for_earlier_data(attempt):
    once = 'test -e done || cp "$KERNELS_IN/x.npy" "$KERNELS_OUT/y.npy"; touch done'
    keys = {"graph": "x: f32[n]\ny = copy(x)\nreturn y", "sizes": [{"n": 9}, {"n": 9}]}
    assert attempt({"run": once}, **keys)[0] == "unwritten output"


def test_a_command_gets_a_models_own_file_with_its_weights_and_every_input(attempt, tmp_path):
    weights = {"w": np.arange(600, dtype=np.float32)}
    model = model_of("float[4] x, int64[2] shape", "y = Reshape(x, shape) z = Neg(w)", stored=weights)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.bin")
    checks = 'cmp m.onnx "$KERNELS_IN/graph.onnx"; cmp m.bin "$KERNELS_IN/m.bin"; ls "$KERNELS_IN/shape.npy"'
    keys = {"model": "m.onnx", "data": {"shape": {"values": [2, 2]}}}
    assert attempt({"run": f"{checks}; exit 9"}, **keys)[0] == "exit status 9"
