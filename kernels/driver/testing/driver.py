"""Takes a kernel case from its keys to a verdict, on any target.

The harness, `kernels run`, the fuzzer and the shrinker all call `run_case`.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from kernels.backends.external.interface import ExternalTarget
from kernels.check.checker import Checker, CheckSpec
from kernels.driver.planning import make_plan
from kernels.driver.testing.external import ExternalCase, check_settings
from kernels.driver.testing.interfaces import CheckFailure, CompiledCase, Judge, Workspace
from kernels.driver.testing.native import NativeCase
from kernels.driver.testing.settings import (
    CaseError,
    CaseGraph,
    KernelCase,
    SizesEntry,
    TargetRefusal,
    generate_program,
    load_graph,
    locating_errors,
    read_entries,
    target_of,
    with_listed_sizes,
)
from kernels.ir.binding import check_sizes, sizes_text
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

    Raises `CheckFailure` if a check fails, and `CaseError` for an error that the case does not expect.
    """
    try:
        case_graph = load_graph(case, workspace.root, workspace.consulted)
        target = target_of(case, workspace.root)
    except CaseError as error:
        return _expected_by_all(error, list(read_entries(case)), on_run)
    case = with_listed_sizes(case, workspace.root, case_graph.graph)
    entries = list(read_entries(case))
    if isinstance(target, ExternalTarget):
        # No `expect.error` excuses this, since its words could match by chance.
        check_settings(case, case_graph.graph, target, entries)
    try:
        compiled: CompiledCase = (
            ExternalCase(case, case_graph, workspace, target)
            if isinstance(target, ExternalTarget)
            else NativeCase(case, case_graph, workspace)
        )
    except CaseError as error:
        return _expected_by_all(error, entries, on_run)

    def run_all() -> list[RunReport]:
        checker = Checker(case_graph.graph, [entry.spec for entry in entries], workspace.root)
        reports, refusals = [], []
        for entry, judge in zip(entries, judges, strict=True):
            try:
                own_trace = trace if entry is entries[-1] else None
                reports.append(_run_entry(case, case_graph, entry, judge, checker, own_trace))
                on_run({**compiled.summary, **reports[-1]})
            except TargetRefusal as error:
                # Sizes that the target does not support must not hide a wrong result at others.
                refusals.append((entry, error))
        for entry, refusal in refusals:
            # Many targets refuse some empty tensors, and that alone does not make an op unsupported.
            if not (case.settings.get("portable") and reports and 0 in entry.spec.sizes.values()):
                raise refusal
        reports += [{"sizes": entry.spec.sizes, "unsupported": str(each.error)} for entry, each in refusals]
        # Only now: an input that has no effect at one size may have one at another.
        if inconclusive_reasons := checker.inconclusive_reasons():
            raise CheckFailure(inconclusive_reasons, fault="inconclusive")
        return reports

    with closing(compiled):
        if workspace.build_only:
            return []
        judges = [_prepare(compiled, entry) for entry in entries]
        return compiled.cached_verdict(run_all)


def lint_case(case: KernelCase, root: Path) -> Iterator[str]:
    """Yield the error that running the case would meet before any C is compiled, unless it expects one."""
    try:
        if all("error" in entry.spec.expect for entry in read_entries(case)):
            return
        case_graph, target = load_graph(case, root), target_of(case, root)
        case = with_listed_sizes(case, root, case_graph.graph)
        entries = [entry for entry in read_entries(case) if "error" not in entry.spec.expect]
        if isinstance(target, ExternalTarget):
            check_settings(case, case_graph.graph, target, entries)
            for entry in entries:
                with locating_errors(case, *entry.path):
                    check_sizes(case_graph.graph, entry.spec.sizes)
            # A build that it needs may yet make them.
            missing = (
                [] if getattr(case, "needs", ()) else [x for x in target.files if not (root / x).exists()]
            )
            yield from (f"{case.locate('implementation')}: there is no file {name}" for name in missing)
            return
        program = generate_program(case, root, case_graph)
        for entry in entries:
            with locating_errors(case, *entry.path):
                make_plan(program, entry.spec.sizes, entry.tiling)
    except CaseError as error:
        yield str(error)


def _is_expected(error: CaseError, entry: SizesEntry) -> bool:
    return "error" in entry.spec.expect and entry.spec.expect["error"] in str(error.error)


def _expected_by_all(
    error: CaseError, entries: Sequence[SizesEntry], on_run: Callable[[RunReport], None]
) -> list[RunReport]:
    """Report an error that came before any run, or raise it again unless every entry expects it."""
    if not all(_is_expected(error, entry) for entry in entries):
        raise error
    on_run(report := {"error": str(error.error)})
    return [report]


def _prepare(compiled: CompiledCase, entry: SizesEntry) -> Judge | CaseError:
    """Return what runs an entry, or else the error that the entry expects."""
    try:
        return compiled.prepare(entry)
    except CaseError as error:
        if _is_expected(error, entry):
            return error
        raise


def _run_entry(
    case: KernelCase,
    case_graph: CaseGraph,
    entry: SizesEntry,
    judge: Judge | CaseError,
    checker: Checker,
    trace: Trace | None,
) -> RunReport:
    """Run one entry of `sizes`, and raise `CheckFailure` unless it went as the case expects."""
    if isinstance(judge, CaseError):
        return {"sizes": entry.spec.sizes, "error": str(judge.error)}
    spec = _without_fixed_inputs(case, case_graph, entry.spec)
    heading = [f"({sizes_text(spec.sizes)})"] if spec.sizes else []
    try:
        with locating_errors(case, *entry.path):
            result = judge(checker, spec, trace)
    except CaseError as error:
        if _is_expected(error, entry):
            return {"sizes": spec.sizes, "error": str(error.error)}
        if isinstance(error.error, DeviceFault):
            raise CheckFailure([*heading, f"device fault in {error.error}"], fault="device fault") from None
        raise
    if "error" in spec.expect:
        raise CheckFailure([*heading, f"expected an error with {spec.expect['error']!r}, but it ran"])
    counters = {"sizes": spec.sizes, **result.run.stats, "forms": sorted(result.run.forms)}
    if not result.problems:
        return counters
    if result.error:
        fault = result.error.fault
    elif result.failing_inputs is not None:
        fault = "wrong result"
    else:
        fault = "inconclusive" if result.is_inconclusive else "unmet expectation"
    raise CheckFailure([*heading, *result.problems], result.arrays, counters, fault, result.error)


def _without_fixed_inputs(case: KernelCase, case_graph: CaseGraph, spec: CheckSpec) -> CheckSpec:
    """Drop the data of the inputs that decide a model's shapes, which became constants when it was loaded."""
    if case_graph.model is None:
        return spec
    names = {each.name for each in case_graph.model.proto.graph.input} - {
        value.name for value in case_graph.graph.run_inputs
    }
    used = {name: recipe for name, recipe in case.settings.get("data", {}).items() if name in names}
    data = {name: recipe for name, recipe in spec.data.items() if used.get(name) != recipe}
    return dataclasses.replace(spec, data=data)
