"""Launches on the simulator: one after another, from threads, and on the timeline."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kernels
from tests.kernels.support import program_of, verified

TWO_STEPS = "x: f32[n]\nt = x + 1\ny = t * t\nreturn y"


def test_kernels_follow_one_another_and_their_counters_add_up():
    whole = verified(program_of(TWO_STEPS, fusion="none"), {"n": 5000}).stats
    parts = [
        verified(program_of(f"x: f32[n]; y = {op}; return y"), {"n": 5000}).stats for op in ("x + 1", "x * x")
    ]
    for counter in ("cycles", "gm_read_bytes", "gm_write_bytes", "instructions"):
        assert whole[counter] == sum(part[counter] for part in parts)
    assert whole["ub_peak_bytes"] == max(part["ub_peak_bytes"] for part in parts)


@pytest.mark.parametrize("target", ["base", "v35", "host"])
def test_a_strided_output_may_be_read_by_the_next_kernel(target):
    text = "x: i32[n, m]; t = x + 1; y = reshape(t, [m, n]); return t, y"
    strides = {"x": [1, "n + 2"], "t": ["3*m", 2], "y": [1, "m"]}
    verified(program_of(text, target, strides, fusion="none"), {"n": 13, "m": 29})


@pytest.mark.parametrize("target", ["base", "host"])
def test_threads_may_share_an_executable(target):
    executable = kernels.compile(TWO_STEPS, target=target, fusion="none")
    inputs = [np.arange(50_000 + n, dtype=np.float32) % 100 for n in range(16)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: executable.run({"x": x})["y"], inputs))
    for x, y in zip(inputs, results, strict=True):
        np.testing.assert_array_equal(y, (x + 1) ** 2)


def test_the_trace_holds_every_instruction_and_shows_the_pipes_overlap(tmp_path):
    executable = kernels.compile(
        TWO_STEPS, target=kernels.target("base", ub_bytes=8192, cores=3), fusion="none"
    )
    executable.run({"x": np.ones(9000, np.float32)}, trace=tmp_path / "trace.json")
    everything = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    events = [event for event in everything if event["ph"] == "X"]
    assert len(events) == executable.stats["instructions"]
    assert max(event["ts"] + event["dur"] for event in events) == executable.stats["cycles"]
    assert {(event["cat"], event["name"]) for event in events} == {
        *itertools.product(["kernel_0"], ["load", "add", "store"]),
        *itertools.product(["kernel_1"], ["load", "mul", "store"]),
    }
    labels = {event["args"]["name"] for event in everything if event["ph"] == "M"}
    assert labels == {"core 0", "core 1", "core 2", "load", "vector", "store"}
    overlaps = {
        a["tid"] == b["tid"]
        for a, b in itertools.combinations([event for event in events if event["pid"] == 0], 2)
        if a["ts"] < b["ts"] + b["dur"] and b["ts"] < a["ts"] + a["dur"]
    }
    assert overlaps == {False}


def test_a_trace_that_cannot_be_made_is_refused(tmp_path):
    inputs = {"x": np.ones(9, np.float32)}
    with pytest.raises(kernels.UnsupportedError, match="only a simulated chip has a timeline"):
        kernels.compile(TWO_STEPS, target="host").run(inputs, trace=tmp_path / "trace.json")
    with pytest.raises(kernels.KernelsError, match="cannot write the trace"):
        kernels.compile(TWO_STEPS).run(inputs, trace=tmp_path / "missing" / "trace.json")
