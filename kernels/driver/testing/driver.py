"""Takes a kernel case from its keys to a verdict, on any target.

The harness, `kernels run`, the fuzzer and the shrinker all call `run_case`.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from kernels.backends.external.plugin import Plugin
from kernels.check.examination import Examination, Trial
from kernels.driver.planning import make_plan
from kernels.driver.testing.external import PluginCase, require_only_results
from kernels.driver.testing.interfaces import CompiledCase, Failure, Judge, Workspace
from kernels.driver.testing.native import NativeCase
from kernels.driver.testing.settings import (
    CaseError,
    Entry,
    KernelCase,
    Subject,
    entries_of,
    locating_errors,
    program_of,
    subject_of,
    target_of,
)
from kernels.ir.binding import sizes_text
from kernels.ir.errors import DeviceFault
from kernels.runtime.trace import Trace

# One run's sizes, counters and forms, or else the `error` that the case expected.
RunReport = dict[str, Any]


def run_case(
    case: KernelCase,
    workspace: Workspace,
    trace: Trace | None = None,
    on_run: Callable[[RunReport], None] = lambda report: None,
) -> list[RunReport]:
    """Compile a case, and run and check each entry of its `sizes`. `trace` gets the last run's timeline.

    Raises `Failure` if a check fails, and `CaseError` for an error that the case does not expect.
    """
    entries = list(entries_of(case))
    try:
        subject = subject_of(case, workspace.root, workspace.consulted)
        target = target_of(case, workspace.root)
    except CaseError as error:
        return _expected_by_all(error, entries, on_run)
    if isinstance(target, Plugin):
        # No `expect.error` excuses this, since its words could match by chance.
        require_only_results(case, target, entries)
    try:
        compiled: CompiledCase = (
            PluginCase(case, subject, workspace, target)
            if isinstance(target, Plugin)
            else NativeCase(case, subject, workspace)
        )
    except CaseError as error:
        return _expected_by_all(error, entries, on_run)
    if workspace.build_only:
        return []
    judges = [_prepare(compiled, entry) for entry in entries]

    def run_all() -> list[RunReport]:
        examination = Examination(subject.graph, [entry.trial for entry in entries], workspace.root)
        reports = []
        for entry, judge in zip(entries, judges, strict=True):
            if isinstance(judge, CaseError):
                report = {"sizes": entry.trial.sizes, "error": str(judge.error)}
            else:
                own_trace = trace if entry is entries[-1] else None
                report = _run_entry(case, subject, entry, judge, examination, own_trace)
            reports.append(report)
            on_run({**compiled.summary, **report})
        # Only now: an input that has no effect at one size may have one at another.
        if doubts := examination.doubts():
            raise Failure(doubts, fault="inconclusive")
        return reports

    return compiled.cached_verdict(run_all)


def lint_case(case: KernelCase, root: Path) -> Iterator[str]:
    """Yield the error that running the case would meet before any C is compiled, unless it expects one."""
    try:
        entries = [entry for entry in entries_of(case) if "error" not in entry.trial.expect]
        if not entries:
            return
        subject, target = subject_of(case, root), target_of(case, root)
        if isinstance(target, Plugin):
            require_only_results(case, target, entries)
            return
        program = program_of(case, root, subject)
        for entry in entries:
            with locating_errors(case, *entry.path):
                make_plan(program, entry.trial.sizes, entry.tiling)
    except CaseError as error:
        yield str(error)


def _is_expected(error: CaseError, entry: Entry) -> bool:
    return "error" in entry.trial.expect and entry.trial.expect["error"] in str(error.error)


def _expected_by_all(
    error: CaseError, entries: Sequence[Entry], on_run: Callable[[RunReport], None]
) -> list[RunReport]:
    """Report an error that came before any run, or raise it again unless every entry expects it."""
    if not all(_is_expected(error, entry) for entry in entries):
        raise error
    on_run(report := {"error": str(error.error)})
    return [report]


def _prepare(compiled: CompiledCase, entry: Entry) -> Judge | CaseError:
    """Return what runs an entry, or else the error that the entry expects."""
    try:
        return compiled.prepare(entry)
    except CaseError as error:
        if _is_expected(error, entry):
            return error
        raise


def _run_entry(
    case: KernelCase,
    subject: Subject,
    entry: Entry,
    judge: Judge,
    examination: Examination,
    trace: Trace | None,
) -> RunReport:
    """Run one entry of `sizes`, and raise `Failure` unless it went as the case expects."""
    trial = _without_fixed_inputs(case, subject, entry.trial)
    heading = [f"({sizes_text(trial.sizes)})"] if trial.sizes else []
    try:
        with locating_errors(case, *entry.path):
            finding = judge(examination, trial, trace)
    except CaseError as error:
        if _is_expected(error, entry):
            return {"sizes": trial.sizes, "error": str(error.error)}
        if isinstance(error.error, DeviceFault):
            raise Failure([*heading, f"device fault in {error.error}"], fault="device fault") from None
        raise
    if "error" in trial.expect:
        raise Failure([*heading, f"expected an error with {trial.expect['error']!r}, but it ran"])
    counters = {"sizes": trial.sizes, **finding.run.stats, "forms": sorted(finding.run.forms)}
    if not finding.problems:
        return counters
    if finding.culprits is not None:
        fault = "wrong result"
    else:
        fault = "inconclusive" if finding.is_inconclusive else "unmet expectation"
    raise Failure([*heading, *finding.problems], finding.arrays, counters, fault)


def _without_fixed_inputs(case: KernelCase, subject: Subject, trial: Trial) -> Trial:
    """Drop the data of the inputs that decide a model's shapes, which became constants when it was loaded."""
    if subject.model is None:
        return trial
    names = {each.name for each in subject.model.graph.input} - {value.name for value in subject.graph.fed}
    used = {name: recipe for name, recipe in case.settings.get("data", {}).items() if name in names}
    data = {name: recipe for name, recipe in trial.data.items() if used.get(name) != recipe}
    return dataclasses.replace(trial, data=data)
