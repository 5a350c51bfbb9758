"""Settles a task without running it where that is possible: skipped, blocked or remembered."""

from collections.abc import Mapping
from typing import NamedTuple

from harness.cache.journal import Journal, Record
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


class Triage:
    def __init__(self, workspace: Workspace, plan: Plan, journal: Journal, options: Options) -> None:
        self.keys = Keys(workspace, plan)
        self._snapshots = workspace.snapshots
        self._kinds = workspace.kinds
        self._plan = plan
        self._journal = journal
        self._options = options

    def examine(self, case: Case, results: Mapping[str, Result]) -> Result | Work:
        """`results` holds those of the tasks that this one needs."""
        if held_back := self._held_back(case, results):
            return held_back
        if lacking := self._kinds.requirements(case).lacking:
            return Result(case, Status.BLOCKED, lacking)
        key = self.keys.of(case)
        if key.missing_tools:
            name = key.missing_tools[0]
            where = "or is not executable" if "/" in name else "on PATH"
            return Result(case, Status.BLOCKED, f"the program '{name}' was not found {where}. Install it.")
        record = self._journal.records.get(case.id)
        if self._options.force:
            reason = "--force was given"
        elif self._options.repeat is not None and not case.is_build:
            reason = "--repeat was given"
        elif self._options.arguments and not case.is_build:
            reason = "arguments were given after --"
        else:
            reason = reason_to_run(case, key, record, self.keys, self._snapshots)
        if reason or record is None:
            return Work(case, key, reason, record or Record("it has not run to its end before"))
        tests = tuple(map(InnerTest._make, record.tests))
        return Result(
            case, Status.PASSED, cached=True, seconds=record.seconds, log=log_of(case.id), tests=tests
        )

    def _held_back(self, case: Case, results: Mapping[str, Result]) -> Result | None:
        if case.skip:
            return Result(case, Status.SKIPPED, case.skip)
        if missing := self._plan.unmet.get(case.id):
            if self._options.no_skips:
                return Result(case, Status.FAILED, f"({missing} does not exist, and --no-skips was given)")
            return Result(case, Status.SKIPPED, f"{missing} does not exist")
        needs = [results[need] for need in self._plan.needs[case.id] if need in results]
        for need in needs:
            if need.status in (Status.BLOCKED, Status.NOT_RUN):
                return Result(case, need.status, need.message, log=need.log)
            if need.status in (Status.FAILED, Status.CRASHED, Status.TIMEOUT):
                return Result(case, Status.BLOCKED, f"{need.case.id} failed", log=need.log)
        for need in needs:
            if need.status in (Status.SKIPPED, Status.XFAILED):
                why = need.message if need.status is Status.SKIPPED else need.case.xfail
                return Result(case, Status.SKIPPED, f"it needs {need.case.id}, which is {need.status}: {why}")
        return None
