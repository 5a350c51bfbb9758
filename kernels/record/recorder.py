"""Records anyone's operator, and keeps a recording's troubles away from the call."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kernels.record import settings
from kernels.record.draft import Draft
from kernels.record.writer import Layout

CRITERIA = ("DIFF1", "DIFF2", "DIFF3", "DIFF3_2", "DIFF4")

_thread = threading.local()


class Attempt:
    """The recording of one call. With no `draft` its steps do nothing; one that fails warns, and ends it."""

    def __init__(self, draft: Draft | None) -> None:
        self.draft = draft

    def step(self, action: Callable[[Draft], object]) -> None:
        if (draft := self.draft) is None:
            return
        try:
            with np.errstate(all="ignore"):
                action(draft)
        except Exception as error:
            self.draft = None
            advice = ". Set KERNELS_GEN_CASE_DIR to a folder that can be written" * isinstance(error, OSError)
            settings.warn(f"could not record {draft.op_name!r}: {str(error) or type(error).__name__}{advice}")


def is_nested() -> bool:
    """Whether this thread is inside a call that is being recorded."""
    return bool(getattr(_thread, "is_inside", False))


@contextlib.contextmanager
def inside(is_recorded: bool) -> Iterator[None]:
    before = is_nested()
    _thread.is_inside = before or is_recorded
    try:
        yield
    finally:
        _thread.is_inside = before


class Case:
    """The file is brought up to date by each method, since the kernel may start after any of them."""

    def __init__(self, draft: Draft | None) -> None:
        self._attempt = Attempt(draft)
        self._outputs: list[Any] = []

    def input(self, name: str, array: Any, matters: bool = False) -> None:
        """None is an absent input. One that `matters`, as indices do, keeps its real values in mode 2."""
        self._change(
            lambda draft: draft.add_input(name, None if array is None else np.asarray(array), matters)
        )

    def output(self, name: str, array: Any) -> None:
        """Its values are read when the block ends, so it may be an array that is yet to be filled."""
        self._outputs.append(array)
        self._change(lambda draft: draft.add_output(Layout.of(name, np.asarray(array))))

    def param(self, name: str | None = None, value: Any = None, /, **params: Any) -> None:
        """`param("axis", 1)` or `param(axis=1)`. A list repeats its key, and a mapping nests."""
        self._change(lambda draft: draft.params.update(params if name is None else {name: value, **params}))

    def criterion(self, name: str, threshold: float = 0, threshold_imag: float | None = None) -> None:
        def add(draft: Draft) -> None:
            if name.upper() not in CRITERIA:
                raise ValueError(f"unknown criterion {name!r}; use one of {', '.join(CRITERIA)}")
            draft.criteria.append((name.upper(), threshold, threshold_imag))

        self._change(add)

    def _change(self, action: Callable[[Draft], object]) -> None:
        self._attempt.step(action)
        if self._attempt.draft and self._attempt.draft.mode != 3:
            self._attempt.step(Draft.save)

    def _finish(self, has_run: bool) -> None:
        def finish(draft: Draft) -> None:
            if draft.mode == 3:
                draft.announce()
            elif has_run and draft.keeps_outputs:
                draft.save_outputs(list(map(np.asarray, self._outputs)))

        self._attempt.step(finish)


@contextlib.contextmanager
def case(op_name: str) -> Iterator[Case]:
    """One call of an operator. While recording is off, the methods of what it gives do nothing."""
    chosen = settings.current() if settings.may_be_on() else None
    mode = chosen.mode_of(op_name) if chosen and (chosen.dump_internal or not is_nested()) else 0
    if not chosen or not mode:
        yield Case(None)
        return
    recorded, has_run = Case(Draft(op_name, op_name, mode, chosen)), False
    try:
        with inside(True):
            yield recorded
        has_run = True
    finally:
        recorded._finish(has_run)
