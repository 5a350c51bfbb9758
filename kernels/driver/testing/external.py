"""Holds a plug-in's compiler to a kernel case."""

import dataclasses
from collections.abc import Iterator
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Any

from kernels.backends.external.plugin import compile_with, load_target
from kernels.check.examination import Trial
from kernels.check.numerics import Numerics
from kernels.driver.program import read_strides
from kernels.driver.testing.judge import Finding, judge_foreign
from kernels.driver.testing.native import concluded, examination_of, is_expected, require_conclusive
from kernels.driver.testing.settings import CaseError, Entry, KernelCase, Subject, entries_of, locating_errors
from kernels.ir.errors import GraphError, KernelsError

_OUR_KEYS = ("fusion", "schedule", "tiling")
_OUR_EXPECTATIONS = ("kernels", "groups", "uses", "avoids", "stats", "source")


def examine_foreign(
    case: KernelCase, subject: Subject, point: EntryPoint, root: Path
) -> Iterator[dict[str, Any]]:
    """Each run's sizes. Raises `Failure`, or a `CaseError` that the case did not expect."""
    entries = list(entries_of(case))
    with locating_errors(case, "strides"):
        strides = read_strides(subject.graph, case.settings.get("strides", {}))
    require_only_results(case, point, entries)
    try:
        with locating_errors(case, "target"):
            target = load_target(point)
            own = _numerics_of(target, point.name)
            compiled = compile_with(target, point.name, subject.graph)
    except CaseError as refusal:
        if all(is_expected(refusal, entry) for entry in entries):
            return
        raise
    examination = examination_of(case, subject, root)

    def judged(trial: Trial) -> Finding:
        numerics = trial.numerics if "numerics" in case.settings else own
        trial = dataclasses.replace(trial, numerics=numerics, is_frugal=False)
        return judge_foreign(examination, compiled, strides, trial)

    for entry in entries:
        yield concluded(case, subject, entry, judged)
    require_conclusive(examination)


def _numerics_of(target: object, name: str) -> Numerics:
    try:
        return Numerics.read(getattr(target, "numerics", "strict"))
    except GraphError as error:
        raise KernelsError(f"the target '{name}': {error.message}") from None


def require_only_results(case: KernelCase, point: EntryPoint, entries: list[Entry]) -> None:
    """What cannot be checked must not seem to have been."""
    written = [case.settings, *case.settings.get("sizes", ())]
    ours = [key for key in _OUR_KEYS if any(key in each for each in written)]
    ours += [key for key in _OUR_EXPECTATIONS if any(key in entry.trial.expect for entry in entries)]
    if ours and not case.settings.get("portable"):
        with locating_errors(case, "target"):
            raise KernelsError(
                f"'{ours[0]}' means nothing to the plug-in '{point.name}'. Remove it, or set portable: true"
            )
