"""Recording calls under each setting, and replaying the recorded cases."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kernels
from kernels.ir.constants import numpy_dtype
from kernels.ir.dtypes import DTYPES
from kernels.record import RecordingWarning, load, recording
from kernels.replay.runner import check_replay, run_replay
from kernels.replay.translation import translate_case

DOUBLING = "x: f32[n]\ny = x + x\nreturn y"
REAL = {"dump_data": 2, "dump_data_output": 1}


def cases_in(folder):
    return [load(path) for path in sorted(folder.rglob("*.prototxt"))]


def assert_all_replay(folder, count, target="base"):
    cases = cases_in(folder)
    assert [check_replay(translate_case(case), target) for case in cases] == [[]] * count
    return cases


def edge_values(dtype):
    """Return both zeros, subnormals, the limits, infinities, NaNs with payloads, and random bits."""
    top, fraction = 1 << dtype.bits - 1, max(dtype.precision - 1, 0)
    infinity = top - (1 << fraction)
    edges = [0, top, 1, top + 1, top - 1, 2 * top - 1, infinity, top + infinity, infinity + 1, infinity - 1]
    # As an f32, this one's shortest digits come back through f64 as its neighbour.
    edges.append(0x15AE43FD % (2 * top))
    bits = np.random.default_rng(0).integers(0, 2 * top, 64, f"u{dtype.bytes}")
    bits[: len(edges)] = edges
    return (bits % 2 if dtype.kind == "bool" else bits).view(numpy_dtype(dtype))


def same_bits(a, b, payloads):
    with np.errstate(all="ignore"):
        both_nan = np.isnan(a) & np.isnan(b) & (np.signbit(a) == np.signbit(b))
    return ((a.view(f"u{a.itemsize}") == b.view(f"u{a.itemsize}")) | (both_nan & (not payloads))).all()


@pytest.fixture(scope="module")
def every_dtype():
    lines = [f"x_{name}: {name}[n]" for name in DTYPES] + [f"y_{name} = x_{name}[::-1]" for name in DTYPES]
    return kernels.compile("\n".join([*lines, "return " + ", ".join(f"y_{name}" for name in DTYPES)]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "data", "to_file", "output"),
    [
        (1, 2, 1, 1),
        (2, 0, 1, 1),
        *((2, data, file, out) for data in (1, 2) for file in (0, 1) for out in (0, 1)),
    ],
)
def test_every_dtype_replays_under_every_setting(
    every_dtype, tmp_path, monkeypatch, mode, data, to_file, output
):
    settings = {"": mode, "_DUMP_DATA": data, "_DUMP_DATA_FILE": to_file, "_DUMP_DATA_OUTPUT": output}
    for suffix, value in (settings | {"_DIR": tmp_path / "{pid}"}).items():
        monkeypatch.setenv(f"KERNELS_GEN_CASE{suffix}", str(value))
    inputs = {f"x_{name}": edge_values(dtype) for name, dtype in DTYPES.items()}
    outputs = every_dtype.run(inputs)
    [case] = assert_all_replay(tmp_path / str(os.getpid()) / "gen_case/graph", 1)
    is_real = mode == 2 and data > 0
    assert {tensor.recipe is None for tensor in case.inputs} == {is_real}
    assert {tensor.side_file is not None for tensor in case.inputs} == {is_real and to_file}
    assert {tensor.data is not None for tensor in case.outputs} == {is_real and output}
    assert {criterion.threshold for criterion in case.criteria()} == {0}
    if is_real:
        pairs = [(tensor.data, inputs[tensor.id]) for tensor in case.inputs]
        pairs += zip(run_replay(translate_case(case), "base"), outputs.values(), strict=True)
        assert all(same_bits(a, b, payloads=data == 2 or to_file) for a, b in pairs)


def test_recipes_have_their_own_seeds_and_the_real_range_and_indices_stay_real(tmp_path):
    program = kernels.compile("x: f32[n]\ni: i32[m]\ny = gather(x, i - 100)\nreturn y")
    inputs = {"x": np.array([3, np.nan, 7.5, 4], np.float32), "i": np.arange(400, dtype=np.int32) % 4 + 100}
    for mode in (1, 2):
        with recording(mode, tmp_path):
            program.run(inputs)
    shapes, indices = assert_all_replay(tmp_path, 2)
    x, i = shapes.inputs
    assert (x.recipe.first, x.recipe.second, set(i.data)) == (3, 7.5, {100, 101, 102, 103})
    assert x.recipe.seed != i.recipe.seed
    assert indices.inputs[0].recipe and (indices.inputs[1].data == inputs["i"]).all()


@pytest.mark.slow
@pytest.mark.parametrize("target", ["v35", "host"])
def test_a_program_with_everything_replays_and_so_does_each_kernel(tmp_path, target):
    builder = kernels.Builder("../../up/é\n")
    x, gain = builder.input('a "b"/\\\né', "f32", ["n", 24]), builder.input("NULL", "f32", [])
    empty, total = builder.input("empty", "i8", [0, "n"]), builder.variable("total", "f32", [8])
    hidden = builder.exp(builder.matmul(x, np.linspace(-1, 1, 192, dtype=np.float32).reshape(24, 8)) * gain)
    builder.assign(total, total + builder.sum(hidden, 0))
    flat = builder.neg(builder.reshape(hidden, [-1]))
    program = kernels.compile(builder.build([builder.abs(flat), empty]), target, fusion="none")
    program.session["total"] = np.arange(8, dtype=np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(np.linspace(0, 1, 56, dtype=np.float32)[::2], 24)
    inputs = {x.name: windows, "NULL": np.float32(0.25), "empty": np.zeros((0, 5), np.int8)}
    with recording(2, tmp_path / "a/b", dump_internal=1, **REAL):
        outputs = program.run(inputs)
    whole, *parts = assert_all_replay(tmp_path / "a/b/gen_case", 1 + len(program.kernels), target)
    whole = next(case for case in (whole, *parts) if case.op_name == "../../up/é\n")
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
    assert whole.inputs[0].strides == (2, 2) and whole.inputs[3].data.tolist() == list(range(8))
    assert (whole.outputs[2].data == program.session["total"]).all()
    assert all((array == outputs[name]).all() for name, array in program.run(inputs).items())


def test_criteria_are_as_tight_as_the_rules_and_notice_a_changed_output(tmp_path):
    program = kernels.compile("x: f32[n]\ny = exp(x)\nz = x * 0\nreturn y, z")
    with recording(2, tmp_path, **REAL):
        program.run({"x": np.linspace(1, 2, 50, dtype=np.float32)})
    [case] = assert_all_replay(tmp_path, 1)
    y, z = case.outputs
    assert 4e-7 < case.criteria(y)[0].threshold < 1e-6 and case.criteria(z)[0].threshold == 0
    (y.data * np.float32(1 + 2e-6)).tofile(y.side_file)
    (-z.data).tofile(z.side_file)
    problems = "\n".join(check_replay(translate_case(load(case.path)), "base"))
    assert "y: diff1 is" in problems and "z[0]: got 0.0, expected -0.0" in problems


KILLED = """
import os, signal, numpy as np, kernels
from kernels.backends.simulator.runtime.launcher import Simulator
Simulator.launch = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
kernels.compile("x: f32[n]\\ny = x + x\\nreturn y").run({"x": np.arange(9, dtype=np.float32)})
"""


def test_a_process_killed_in_its_kernel_leaves_a_case_that_replays(tmp_path):
    variables = {f"KERNELS_GEN_CASE{suffix}": "2" for suffix in ("", "_DUMP_DATA")}
    variables["KERNELS_GEN_CASE_DUMP_DATA_OUTPUT"] = "1"
    done = subprocess.run([sys.executable, "-c", KILLED], cwd=tmp_path, env=os.environ | variables)
    assert done.returncode == -signal.SIGKILL
    [case] = assert_all_replay(tmp_path, 1)
    assert case.inputs[0].data.tolist() == list(range(9)) and case.outputs[0].data is None


def test_a_call_that_faults_leaves_a_case_that_faults(tmp_path):
    program = kernels.compile("x: f32[n]\ni: i32[m]\ny = gather(exp(x), i - 100)\nreturn y")
    with recording(2, tmp_path), pytest.raises(kernels.DeviceFault):
        program.run({"x": np.ones(4, np.float32), "i": np.array([109], np.int32)})
    assert "out of range" in check_replay(translate_case(*cases_in(tmp_path)), "base")[0]


@pytest.mark.parametrize("has_own_block", [False, True])
def test_eight_threads_lose_nothing(tmp_path, has_own_block):
    program, start = kernels.compile(DOUBLING, "host"), threading.Barrier(8)

    def calls(thread):
        start.wait()
        for number in range(thread * 10, thread * 10 + 10):
            program.run({"x": np.full(3, number, np.float32)})

    def in_own_block(thread):
        with recording(2, tmp_path / str(thread), **REAL):
            calls(thread)

    program.run({"x": np.zeros(3, np.float32)})
    with recording(2, tmp_path / "main", **REAL), ThreadPoolExecutor(8) as pool:
        list(pool.map(in_own_block if has_own_block else calls, range(8)))
    program.run({"x": np.zeros(3, np.float32)})
    found = sorted((case.inputs[0].data[0], case.outputs[0].data[0]) for case in cases_in(tmp_path))
    assert found == [(number, 2 * number) for number in range(80)]
    assert len(list(tmp_path.iterdir())) == (8 if has_own_block else 1)


@pytest.mark.parametrize(
    ("names", "expected"),
    [("a;c", {"a": False}), ("-a", {"b": False}), ("+a", {"a": True, "b": False}), ("+a;c", {"a": True})],
)
def test_names_choose_what_is_recorded_and_how(tmp_path, names, expected):
    with recording(1, tmp_path, op_name=names, dump_data=1):
        for name in "ab":
            with kernels.record.case(name) as case:
                case.input("x", np.arange(3))
    assert {case.op_name: case.inputs[0].recipe is None for case in cases_in(tmp_path)} == expected


def test_a_users_operator_is_saved_before_it_runs_and_nested_calls_are_not(tmp_path):
    x, y = np.array([3 + 4j, -5j], np.complex64), np.zeros(2, np.float32)
    with recording(2, tmp_path, **REAL), kernels.record.case("abs") as case:
        case.input("x", x)
        case.input("unused", None)
        case.output("y", y)
        case.param("prefer", "FAST")
        case.param(algo={"tile": [1, 2], "name": "a b"})
        case.criterion("DIFF3", 1e-6)
        assert_all_replay(tmp_path, 1)
        y[:] = kernels.compile(DOUBLING).run({"x": np.full(2, 2.5, np.float32)})["y"]
    [loaded] = assert_all_replay(tmp_path, 1)
    assert loaded.params == {"prefer": "FAST", "algo": {"tile": [1, 2], "name": "a b"}}
    assert (loaded.inputs[0].data == x).all() and loaded.outputs[0].data.tolist() == [5, 5]


def test_mode_three_prints_a_line_and_a_recording_error_is_only_a_warning(tmp_path, capsys, monkeypatch):
    program, inputs = kernels.compile(DOUBLING), {"x": np.ones(3, np.float32)}
    with recording(3, tmp_path):
        program.run(inputs)
    assert capsys.readouterr().err == "[gen_case] graph(x: DTYPE_FLOAT[3]) -> y: DTYPE_FLOAT[3]\n"
    assert not list(tmp_path.iterdir())
    (tmp_path / "gen_case").touch()
    with recording(1, tmp_path), pytest.warns(RecordingWarning, match="could not record 'graph'"):
        assert program.run(inputs)["y"].tolist() == [2, 2, 2]
    with pytest.raises(kernels.KernelsError, match="Did you mean 'dump_data'"), recording(1, dump_dta=1):
        pass
    monkeypatch.setenv("KERNELS_GEN_CASE", "yes")
    with pytest.warns(RecordingWarning, match="KERNELS_GEN_CASE is 'yes'"):
        program.run(inputs)
