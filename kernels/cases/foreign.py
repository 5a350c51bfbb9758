"""Holds a plug-in's compiler to a kernel case."""

from collections.abc import Iterator
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Any

from kernels.cases.settings import Entry, Refusal, Subject, Written, blaming, entries_of
from kernels.cases.verdict import concluded, is_expected
from kernels.driver.program import read_strides
from kernels.ir.errors import KernelsError
from kernels.runtime.foreign import compile_foreign
from kernels.tools.judge import judge_foreign

_OUR_KEYS = ("fusion", "schedule", "tiling")
_OUR_EXPECTATIONS = ("kernels", "groups", "uses", "avoids", "stats", "source")


def examine_foreign(
    case: Written, subject: Subject, point: EntryPoint, root: Path
) -> Iterator[dict[str, Any]]:
    """Each run's sizes. Raises `Failure`, or a `Refusal` that the case did not expect."""
    entries = list(entries_of(case))
    with blaming(case, "strides"):
        strides = read_strides(subject.graph, case.settings.get("strides", {}))
    require_only_results(case, point, entries)
    try:
        with blaming(case, "target"):
            compiled = compile_foreign(point, subject.graph)
    except Refusal as refusal:
        if all(is_expected(refusal, entry) for entry in entries):
            return
        raise
    for entry in entries:
        yield concluded(
            case,
            subject,
            entry,
            lambda trial: judge_foreign(subject.graph, compiled, strides, trial, root, subject.model),
        )


def require_only_results(case: Written, point: EntryPoint, entries: list[Entry]) -> None:
    """What cannot be checked must not seem to have been."""
    written = [case.settings, *case.settings.get("sizes", ())]
    ours = [key for key in _OUR_KEYS if any(key in each for each in written)]
    ours += [key for key in _OUR_EXPECTATIONS if any(key in entry.trial.expect for entry in entries)]
    if ours and not case.settings.get("portable"):
        with blaming(case, "target"):
            raise KernelsError(
                f"'{ours[0]}' means nothing to the plug-in '{point.name}'. Remove it, or set portable: true"
            )
