"""Says what a run would do, without doing it."""

from collections.abc import Iterator
from typing import NamedTuple

from harness.cache.journal import Journal
from harness.engine.options import Options
from harness.engine.plan import Plan
from harness.engine.up_to_date import PendingTask, UpToDateCheck
from harness.engine.workspace import Workspace
from harness.model import Case, Result, Status


class Forecast(NamedTuple):
    case: Case
    is_up_to_date: bool
    text: str


def forecast(workspace: Workspace, plan: Plan) -> Iterator[Forecast]:
    up_to_date = UpToDateCheck(workspace, plan, Journal(workspace.root), Options())
    settled: dict[str, Result] = {}
    for name, case in plan.tasks.items():
        found = up_to_date.examine(case, settled)
        pending = [need for need in (*plan.needs[name], *plan.after.get(name, ())) if need not in settled]
        if isinstance(found, PendingTask) and not (pending and _only_needs_changed(found, plan, up_to_date)):
            yield Forecast(case, False, f"would run: {found.reason}")
        elif isinstance(found, PendingTask) or (pending and found.status is not Status.SKIPPED):
            yield Forecast(case, False, f"may run: it needs {pending[0]}, whose outputs may change")
        else:
            settled[name] = found
            yield Forecast(
                case, found.cached, "up to date" if found.cached else f"{found.status}: {found.message}"
            )


def _only_needs_changed(work: PendingTask, plan: Plan, up_to_date: UpToDateCheck) -> bool:
    """Then the task's pass may hold again once they have been made anew."""
    old, new = work.record.parts, up_to_date.keys.detailed_parts(work.case, work.key)
    changed = {label for label in {*old, *new} if old.get(label) != new.get(label)}
    outputs = {f"file {output}" for task in plan.upstream(work.case) for output in task.outputs}
    return bool(changed) and changed <= outputs
