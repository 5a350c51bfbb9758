"""Holds a compiled case to its expectations, one run at a time. The harness and `kernels run` share it."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from harness import check_text
from kernels.check.examination import Examination, Trial
from kernels.driver.planning import Stopwatch, make_plan
from kernels.driver.program import Program
from kernels.driver.testing.first_wrong import first_wrong_value
from kernels.driver.testing.judge import Finding, judge
from kernels.driver.testing.settings import CaseError, Entry, KernelCase, Subject, entries_of, locating_errors
from kernels.ir.binding import Array, sizes_text
from kernels.ir.errors import DeviceFault
from kernels.runtime.execute import Binaries
from kernels.runtime.plan import Plan
from kernels.runtime.trace import Trace
from kernels.schedule.group import Group


class Failure(Exception):
    """A check failed, in the way that `fault` names. `arrays` are the inputs, results and expected values."""

    def __init__(
        self,
        lines: list[str],
        arrays: Mapping[str, Array] | None = None,
        counters: Mapping[str, Any] | None = None,
        fault: str = "unmet expectation",
    ) -> None:
        super().__init__("\n".join(lines))
        self.arrays = arrays or {}
        self.counters = counters
        self.fault = fault


def is_expected(refusal: CaseError, entry: Entry) -> bool:
    return "error" in entry.trial.expect and entry.trial.expect["error"] in str(refusal.error)


def examination_of(case: KernelCase, subject: Subject, root: Path) -> Examination:
    return Examination(subject.graph, [entry.trial for entry in entries_of(case)], root)


def require_conclusive(examination: Examination) -> None:
    """Call it after a case's last run: an input that has no effect at one size may have one at another."""
    if doubts := examination.doubts():
        raise Failure(doubts, fault="inconclusive")


def concluded(
    case: KernelCase, subject: Subject, entry: Entry, judged: Callable[[Trial], Finding]
) -> dict[str, Any]:
    """One run's sizes, counters and forms, if it went as the case expects."""
    trial = _without_fixed_inputs(case, subject, entry.trial)
    heading = [f"({sizes_text(trial.sizes)})"] if trial.sizes else []
    try:
        with locating_errors(case, *entry.path):
            finding = judged(trial)
    except CaseError as refusal:
        if is_expected(refusal, entry):
            return {"sizes": trial.sizes, "error": str(refusal.error)}
        if isinstance(refusal.error, DeviceFault):
            raise Failure([*heading, f"device fault in {refusal.error}"], fault="device fault") from None
        raise
    if "error" in trial.expect:
        raise Failure([*heading, f"expected an error with {trial.expect['error']!r}, but it ran"])
    counters = {"sizes": trial.sizes, **finding.run.stats, "forms": sorted(finding.run.forms)}
    if finding.problems:
        fault = (
            "wrong result"
            if finding.culprits is not None
            else "inconclusive"
            if finding.is_inconclusive
            else "unmet expectation"
        )
        raise Failure([*heading, *finding.problems], finding.arrays, counters, fault)
    return counters


def _without_fixed_inputs(case: KernelCase, subject: Subject, trial: Trial) -> Trial:
    """The case's data for the inputs that decide a model's shapes was used up in loading it."""
    if subject.model is None:
        return trial
    names = {each.name for each in subject.model.graph.input} - {value.name for value in subject.graph.fed}
    used = {name: recipe for name, recipe in case.settings.get("data", {}).items() if name in names}
    data = {name: recipe for name, recipe in trial.data.items() if used.get(name) != recipe}
    return dataclasses.replace(trial, data=data)


@dataclass(frozen=True)
class Examiner:
    """Its methods raise `Failure`, or a `CaseError` that the case did not expect."""

    case: KernelCase
    subject: Subject
    program: Program
    binaries: Binaries
    root: Path
    update: bool = False

    @cached_property
    def examination(self) -> Examination:
        return examination_of(self.case, self.subject, self.root)

    def prepare(self, entry: Entry, stopwatch: Stopwatch) -> Plan | None:
        """Checks what needs no run. There is no plan if it was refused, as the case expects."""
        self._check_structure(entry.trial.expect)
        try:
            with locating_errors(self.case, *entry.path):
                return make_plan(self.program, entry.trial.sizes, entry.tiling, stopwatch)
        except CaseError as refusal:
            if is_expected(refusal, entry):
                return None
            raise

    def run(self, entry: Entry, plan: Plan, trace: Trace | None = None) -> dict[str, Any]:
        """The run's sizes, counters and forms."""

        def judged(trial: Trial) -> Finding:
            finding = judge(self.examination, plan, self.binaries, trial, trace)
            if finding.culprits is not None:
                finding.problems.extend(
                    first_wrong_value(self.program, plan, self.binaries, finding.culprits, trial)
                )
            return finding

        return concluded(self.case, self.subject, entry, judged)

    def _check_structure(self, expect: Mapping[str, Any]) -> None:
        groups = [kernel.group.members for kernel in self.program.kernels]
        problems = []
        if expect.get("kernels", len(groups)) != len(groups):
            problems.append(f"expected {expect['kernels']} kernel(s), but there are {len(groups)}: {groups}")
        problems += _wrong_groups(self.program.fused.groups, expect["groups"]) if "groups" in expect else []
        source = "\n".join(kernel.source.text for kernel in self.program.kernels)
        problems += check_text(
            source, expect.get("source", {}), label="the C", root=self.root, update=self.update
        )
        if problems:
            raise Failure(problems)


def _wrong_groups(groups: Sequence[Group], expected: Sequence[Any]) -> list[str]:
    """An expected group is its members, or a mapping that may also give its inputs and outputs."""
    wanted = [each if isinstance(each, Mapping) else {"members": each} for each in expected]
    actual = {tuple(sorted(group.members)): group for group in groups}
    if sorted(actual) != sorted(tuple(sorted(each["members"])) for each in wanted):
        members = [each["members"] for each in wanted]
        return [f"expected the groups {members}, but they are {[group.members for group in groups]}"]
    found = [(each, actual[tuple(sorted(each["members"]))]) for each in wanted]
    return [
        f"expected the {key} of {group.members} to be {names}, but they are {getattr(group, key)}"
        for each, group in found
        for key, names in each.items()
        if sorted(names) != sorted(getattr(group, key))
    ]
