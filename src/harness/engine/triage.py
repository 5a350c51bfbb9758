"""Settles a task without running it where that is possible: skipped, blocked or remembered."""

from collections.abc import Container, Mapping
from typing import NamedTuple

from harness.cache.ignored import load_ignored
from harness.cache.journal import Journal, Record
from harness.engine.calls import with_orders
from harness.engine.keys import Key, Keys
from harness.engine.options import Options
from harness.engine.plan import Plan
from harness.engine.reasons import reason_to_run
from harness.engine.workspace import Workspace
from harness.layout import log_of
from harness.model import Case, InnerTest, Result, Status


class Work(NamedTuple):
    """A task that has to run, and what was last known of it."""

    case: Case
    key: Key
    reason: str
    record: Record
    # Others count on whatever it does, so no part of an earlier pass will do.
    must_happen: bool = False


class Triage:
    def __init__(self, workspace: Workspace, plan: Plan, journal: Journal, options: Options) -> None:
        self.keys = Keys(workspace, plan)
        self._workspace = workspace
        self._measuring = workspace.measuring
        self._kinds = workspace.kinds
        self._plan = plan
        self._journal = journal
        self._options = options
        self._ignored = frozenset() if options.no_skips else load_ignored(workspace.root)
        # Under --update, the cases whose goldens another case may change.
        self.sharers: Container[str] = ()

    def examine(self, case: Case, results: Mapping[str, Result], is_needed: bool = False) -> Result | Work:
        """`results` holds those of the tasks that this one needs. It `is_needed` by a task that may run."""
        if held_back := self._held_back(case, results):
            return held_back
        if case.id in self._plan.orders:
            orders = [
                order
                for order in self._plan.orders[case.id]
                if all(_has_passed(results.get(name)) for name in order.waits_for)
            ]
            if not orders:
                return Result(case, Status.SKIPPED, "no case that its targets wait for has passed")
            case = with_orders(case, orders)
        if lacking := self._kinds.requirements(case).lacking:
            return Result(case, Status.BLOCKED, lacking)
        key = self.keys.of(case)
        if key.missing_tools:
            name = key.missing_tools[0]
            where = "or is not executable" if "/" in name else "on PATH"
            return Result(case, Status.BLOCKED, f"the program '{name}' was not found {where}. Install it.")
        record = self._journal.records.get(case.slot)
        if self._options.force:
            reason = "--force was given"
        elif self._options.repeat is not None and not case.is_build:
            reason = "--repeat was given"
        elif self._options.arguments and not case.is_build:
            reason = "arguments were given after --"
        elif case.tests:
            reason = "some of its tests were asked for"
        else:
            reason = reason_to_run(case, key, record, self.keys, self._workspace)
        if not reason and record and self._measuring and not self._measuring.is_intact(record.coverage):
            reason = "its coverage is lost"
        must_happen = is_needed and record is not None and record.is_hollow
        if not reason and must_happen:
            reason = "it passed in another checkout, and a case here needs whatever it does"
        if case.id in self.sharers:
            reason, must_happen = reason or "--update was given, and it shares a file with another case", True
        if reason or record is None:
            record = record or Record("it has not run to its end before")
            return Work(case, key, reason, record, must_happen)
        tests = tuple(map(InnerTest._make, record.tests))
        return Result(
            case,
            Status.PASSED,
            cached=True,
            seconds=record.seconds,
            log=log_of(case.id),
            tests=tests,
            details=record.details,
            coverage=record.coverage,
        )

    def _held_back(self, case: Case, results: Mapping[str, Result]) -> Result | None:
        if case.skip:
            return Result(case, Status.SKIPPED, case.skip)
        if case.id in self._ignored:
            return Result(
                case, Status.SKIPPED, "it was marked with `doit ignore`, which `doit forget` undoes"
            )
        if missing := self._plan.unmet.get(case.id):
            if self._options.no_skips:
                return Result(case, Status.FAILED, f"({missing} does not exist, and --no-skips was given)")
            return Result(case, Status.SKIPPED, f"{missing} does not exist")
        if not self._plan.needs[case.id]:
            return None
        needs = [results[need] for need in self._plan.needs[case.id] if need in results]
        # A call that failed may have built this task's targets. One that was skipped follows from the cases.
        needs = sorted(
            (need for need in needs if not self._was_built(case, need)),
            key=lambda need: need.case.is_configured,
        )
        for need in needs:
            if need.status in (Status.BLOCKED, Status.NOT_RUN):
                return Result(case, need.status, need.message, log=need.log)
            if need.status in (Status.FAILED, Status.CRASHED, Status.TIMEOUT):
                return Result(
                    case, Status.BLOCKED, f"{need.case.id} failed{_first_error(need)}", log=need.log
                )
        for need in needs:
            if need.status in (Status.SKIPPED, Status.XFAILED):
                why = need.message if need.status is Status.SKIPPED else need.case.xfail
                return Result(case, Status.SKIPPED, f"it needs {need.case.id}, which is {need.status}: {why}")
        return None

    def _was_built(self, case: Case, call: Result) -> bool:
        built = (
            {name for name, status in call.tests if status == "passed"} if call.case.is_configured else None
        )
        return built is not None and built.issuperset(self._plan.targets(case, call.case))


def _first_error(need: Result) -> str:
    """A compiler's, so that a blocked case says why wherever it is shown."""
    lines = f"{need.message}\n{need.excerpt}".splitlines() if need.case.is_build else []
    return next((f": {line.strip()}" for line in lines if "error:" in line), "")


def _has_passed(result: Result | None) -> bool:
    """A forecast has no result for a task that would run."""
    return result is None or result.status in (Status.PASSED, Status.FLAKY, Status.XPASSED)
