"""Running an executable again and again, from threads and after a fork."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kernels
from kernels.runtime import executable

THREADED = kernels.target("host", cores=3)
TEXT = "a: f32[n]\nb: f32[n]\nw: f32[1] = [2]\nt = a * w\ny = t[::-1] + b\nz = -t\nreturn y, z"


@pytest.fixture(scope="module")
def compiled():
    return kernels.compile(TEXT, target=THREADED, fusion="none")


def inputs_of(length, seed=0):
    return dict(zip("ab", np.random.default_rng(seed).standard_normal((2, length), np.float32), strict=True))


def check(inputs, outputs):
    expected = kernels.reference(TEXT, inputs)
    assert list(outputs) == ["y", "z"]
    assert all(np.array_equal(outputs[name], expected[name]) for name in expected)


def test_a_second_run_at_the_same_sizes_plans_nothing_and_reads_its_own_arrays(compiled, monkeypatch):
    lengths = (0, 5, 300_000)
    for length in lengths:
        compiled.run(inputs_of(length))
    monkeypatch.delattr(executable, "execute")
    for seed, length in enumerate(lengths * 2, 1):
        check(inputs_of(length, seed), compiled.run(inputs_of(length, seed)))
        assert compiled.memory["intermediate_bytes"] >= 4 * length


def test_a_result_keeps_its_memory_for_as_long_as_any_view_of_it_lives(compiled):
    views = [compiled.run(inputs_of(50_000, seed))["z"][10:].view(np.int32)[::2] for seed in range(6)]
    gc.collect()
    for _ in range(3):
        compiled.run(inputs_of(50_000, 9))
    for seed, view in enumerate(views):
        assert np.array_equal(view.view(np.float32), -2 * inputs_of(50_000, seed)["a"][10::2])


def test_a_result_that_was_let_go_gives_its_memory_to_the_next(compiled):
    inputs, addresses = inputs_of(1 << 20), set()
    compiled.run(inputs)
    for _ in range(8):
        kept = compiled.run(inputs)["y"]
        addresses.add(kept.ctypes.data)
    assert len(addresses) == 2


def test_arrays_unlike_the_last_ones_are_still_converted_or_refused(compiled):
    inputs = inputs_of(6)
    compiled.run(inputs)
    misaligned = np.frombuffer(b" " + inputs["a"].tobytes(), np.float32, offset=1)
    for a in (inputs["a"][::-1], np.broadcast_to(np.float32(3), 6), misaligned, inputs["a"].astype(">f4")):
        check(inputs | {"a": a}, compiled.run(inputs | {"a": a}))
    wrong = [np.ones(6), np.ones(7, np.float32), [1.0] * 6]
    for given in [
        *(inputs | {"a": a} for a in wrong),
        inputs | {"c": inputs["a"]},
        {"a": inputs["a"], "c": 1},
    ]:
        with pytest.raises(kernels.GraphError):
            compiled.run(given)


def test_destinations_are_checked_on_every_run(compiled):
    inputs, spare = inputs_of(6), np.zeros(12, np.float32)
    compiled.run(inputs)
    for out in ({"y": spare[:6]}, {"z": spare[::2]}, {"z": spare[:6], "y": spare[6:]}):
        outputs = compiled.run(inputs, out)
        check(inputs, outputs)
        assert all(outputs[name] is out[name] for name in out)
    copies = inputs_of(6)
    check(inputs, compiled.run(copies, {"z": copies["b"], "y": copies["a"]}))
    frozen = np.broadcast_to(spare[:6], 6)
    for out in ({"y": spare}, {"q": spare[:6]}, {"y": frozen}, {"y": spare[:6], "z": spare[5:11]}):
        with pytest.raises(kernels.GraphError):
            compiled.run(inputs, out)


@pytest.mark.parametrize("table", ["f32[9]", "f32[9, 40]"])
def test_an_index_out_of_range_on_any_thread_fails_that_run_alone(table):
    gather = kernels.compile(f"x: {table}\ni: i64[n]\ny = gather(x, i) + 1\nreturn y", target=THREADED)
    x, i = np.ones((9, 40)[: table.count(",") + 1], np.float32), np.zeros(200_000, np.int64)
    for position, index in [(-1, 9), (0, -10), (100_000, 1 << 62)]:
        i[position] = index
        with pytest.raises(
            kernels.DeviceFault, match=f"index {index} is out of range for an axis of 9 in 'x'"
        ):
            gather.run({"x": x, "i": i})
        i[position] = -9
        assert (gather.run({"x": x, "i": i})["y"] == 2).all()


def test_threads_may_run_one_executable_at_once(compiled):
    def run(seed):
        inputs = inputs_of(100_000 + seed % 2, seed)
        for _ in range(20):
            check(inputs, compiled.run(inputs))

    with ThreadPoolExecutor(6) as threads:
        assert len(list(threads.map(run, range(12)))) == 12


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="threads are counted in /proc")
def test_a_forked_child_starts_helpers_of_its_own():
    script = """
import os, signal, numpy as np, kernels
compiled = kernels.compile("x: f32[n]\\ny = sum(x)\\nreturn y", target=kernels.target("host", cores=3))
def helpers_started():
    before = len(os.listdir("/proc/self/task"))
    assert compiled.run({"x": np.ones(1 << 20, np.float32)})["y"] == 1 << 20
    return len(os.listdir("/proc/self/task")) - before
helpers_started()
if os.fork() == 0:
    signal.alarm(30)
    os._exit(helpers_started())
print(os.waitstatus_to_exitcode(os.wait()[1]), helpers_started())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120) == "2 0\n"
