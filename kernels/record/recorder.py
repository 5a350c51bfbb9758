"""`kernels.record.case`, which records a user's own operator, and the guards that all recording shares.

Recording must never break the call that it records, so `GuardedWriter` turns its errors into warnings. A call
inside another recorded call is skipped unless `dump_internal` is set, and `is_nested` detects that.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kernels.record import settings
from kernels.record.writer import CaseWriter, TensorLayout

CRITERIA = ("DIFF1", "DIFF2", "DIFF3", "DIFF3_2", "DIFF4")

_thread = threading.local()


class GuardedWriter:
    """A `CaseWriter` whose errors become warnings.

    `writer` is None if the call is not being recorded, or once a step has failed.
    """

    def __init__(self, writer: CaseWriter | None) -> None:
        self.writer = writer

    def step(self, action: Callable[[CaseWriter], object]) -> None:
        """Call `action` with the writer, if there is one. An error gives a warning and ends the recording."""
        if (writer := self.writer) is None:
            return
        try:
            with np.errstate(all="ignore"):
                action(writer)
        except Exception as error:
            self.writer = None
            reason = str(error) or type(error).__name__
            if isinstance(error, OSError):
                reason += ". Set KERNELS_GEN_CASE_DIR to a directory that can be written"
            settings.warn(f"could not record {writer.op_name!r}: {reason}")


def is_nested() -> bool:
    """Return whether this thread is inside a call that is being recorded."""
    return bool(getattr(_thread, "is_inside", False))


@contextlib.contextmanager
def call_scope(is_recorded: bool) -> Iterator[None]:
    """Make `is_nested` true in this thread for the length of a block, if `is_recorded` is true."""
    before = is_nested()
    _thread.is_inside = before or is_recorded
    try:
        yield
    finally:
        _thread.is_inside = before


class Case:
    """The recording of one call of a user's operator, as `case` yields it.

    Each method rewrites the case file, because the operator may start, and crash, after any of them.
    """

    def __init__(self, writer: CaseWriter | None) -> None:
        self._guarded = GuardedWriter(writer)
        self._outputs: list[Any] = []

    def input(self, name: str, array: Any, matters: bool = False) -> None:
        """Add an input, or an absent input if `array` is None.

        Set `matters` if random values would not do, as for indices. Mode 2 then always keeps the real values.
        """
        self._change(
            lambda writer: writer.add_input(name, None if array is None else np.asarray(array), matters)
        )

    def output(self, name: str, array: Any) -> None:
        """Add an output. Its values are read when the block ends, so it may be filled in later."""
        self._outputs.append(array)
        self._change(lambda writer: writer.add_output(TensorLayout.of(name, np.asarray(array))))

    def param(self, name: str | None = None, value: Any = None, /, **params: Any) -> None:
        """Set parameters of the operator, as in `param("axis", 1)` or `param(axis=1)`.

        A list is written as a repeated key, and a mapping as a nested block.
        """
        self._change(lambda writer: writer.params.update(params if name is None else {name: value, **params}))

    def criterion(self, name: str, threshold: float = 0, threshold_imag: float | None = None) -> None:
        """Add a criterion that a replay must meet: an error metric, such as DIFF1, and its threshold."""

        def add(writer: CaseWriter) -> None:
            if name.upper() not in CRITERIA:
                raise ValueError(f"unknown criterion {name!r}; use one of {', '.join(CRITERIA)}")
            writer.criteria.append((name.upper(), threshold, threshold_imag))

        self._change(add)

    def _change(self, action: Callable[[CaseWriter], object]) -> None:
        """Apply `action` to the writer, and rewrite the case file."""
        self._guarded.step(action)
        if self._guarded.writer and self._guarded.writer.mode != 3:
            self._guarded.step(CaseWriter.save)

    def _finish(self, has_run: bool) -> None:
        """Print the line of mode 3, or save the outputs if the block ended without an exception."""

        def finish(writer: CaseWriter) -> None:
            if writer.mode == 3:
                writer.print_signature()
            elif has_run and writer.keeps_outputs:
                writer.save_outputs(list(map(np.asarray, self._outputs)))

        self._guarded.step(finish)


@contextlib.contextmanager
def case(op_name: str) -> Iterator[Case]:
    """Record one call of an operator, which the `with` block describes and makes.

    While recording is off, the methods of the `Case` do nothing.
    """
    chosen = settings.current() if settings.may_be_on() else None
    mode = chosen.mode_for(op_name) if chosen and (chosen.dump_internal or not is_nested()) else 0
    if not chosen or not mode:
        yield Case(None)
        return
    recorded, has_run = Case(CaseWriter(op_name, op_name, mode, chosen)), False
    try:
        with call_scope(True):
            yield recorded
        has_run = True
    finally:
        recorded._finish(has_run)
