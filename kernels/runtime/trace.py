"""The timeline of a simulated run, saved in Chrome's trace format, which Perfetto opens too."""

import json
import os
from typing import Any

from kernels.ir.errors import KernelsError, UnsupportedError

_PIPES = ("load", "vector", "matrix", "store")


def refuse_trace(trace: object, target: str) -> None:
    """Raise if a trace was asked of a target that has no timeline."""
    if trace is not None:
        raise UnsupportedError(f"only a simulated chip has a timeline to trace, not {target}")


class Trace:
    """Collects the instructions of a run.

    In the file each core is a process, each of its pipes a thread, and a microsecond stands for a cycle.
    """

    def __init__(self) -> None:
        self.kernel = ""
        self._events: list[dict[str, Any]] = []

    def add(self, core: int, pipe: int, name: bytes, start: int, end: int) -> None:
        """Add one instruction of the current `kernel`, which ran from cycle `start` to `end`."""
        event = {"name": name.decode(), "cat": self.kernel, "ph": "X", "ts": start, "dur": end - start}
        self._events.append(event | {"pid": core, "tid": pipe})

    def save(self, path: str | os.PathLike[str]) -> None:
        lanes = sorted({(event["pid"], event["tid"]) for event in self._events})
        labels = [_label("process_name", core, 0, f"core {core}") for core in dict(lanes)]
        labels += [_label("thread_name", core, pipe, _PIPES[pipe]) for core, pipe in lanes]
        try:
            with open(path, "w", encoding="utf-8") as file:
                json.dump({"traceEvents": labels + self._events, "otherData": {"time unit": "cycles"}}, file)
        except OSError as error:
            raise KernelsError(f"cannot write the trace to {os.fspath(path)}: {error.strerror}") from None


def _label(kind: str, core: int, pipe: int, name: str) -> dict[str, Any]:
    return {"name": kind, "ph": "M", "pid": core, "tid": pipe, "args": {"name": name}}
