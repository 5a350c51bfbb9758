"""Times contenders in turns, so that the machine's drift falls on all alike."""

import os
import statistics
import time
from collections.abc import Callable, Mapping

# Otherwise importing it starts a thread that reports to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

THREADS = 2

# Each tool's idle threads spin for a while, and would take a core from the next.
_PAUSE_SECONDS = 0.15
_TURN_SECONDS = 0.1


def race(calls: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The seconds of one call: the median over the rounds, of the median within each turn."""
    turns: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(_PAUSE_SECONDS)
            call()
            times: list[float] = []
            end = time.perf_counter() + _TURN_SECONDS
            while (start := time.perf_counter()) < end or len(times) < 3:
                call()
                times.append(time.perf_counter() - start)
            turns[name].append(statistics.median(times))
    return {name: statistics.median(times) for name, times in turns.items()}


def session_of(model: str | bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
