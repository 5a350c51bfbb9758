"""Predicts what a run would do, without running anything."""

from collections.abc import Iterator
from typing import NamedTuple

from harness.cache.journal import Journal
from harness.engine.options import Options
from harness.engine.plan import Plan
from harness.engine.up_to_date import PendingTask, UpToDateCheck
from harness.engine.workspace import Workspace
from harness.events import Result
from harness.model import Case, Status


class Prediction(NamedTuple):
    """What a run would do with one task. `text` says it in words, with the reason."""

    case: Case
    is_up_to_date: bool
    text: str


def dry_run(workspace: Workspace, plan: Plan) -> Iterator[Prediction]:
    """Yield a prediction for each task of the plan, in dependency order.

    A task after one that would run only "may run", since its dependency may give the same outputs again.
    """
    up_to_date = UpToDateCheck(workspace, plan, Journal(workspace.root), Options())
    resolved: dict[str, Result] = {}
    for name, case in plan.tasks.items():
        found = up_to_date.check(case, resolved)
        pending = [need for need in (*plan.needs[name], *plan.after.get(name, ())) if need not in resolved]
        if isinstance(found, PendingTask) and not (pending and _only_needs_changed(found, plan, up_to_date)):
            yield Prediction(case, False, f"would run: {found.reason}")
        elif isinstance(found, PendingTask) or (pending and found.status is not Status.SKIPPED):
            yield Prediction(case, False, f"may run: it needs {pending[0]}, whose outputs may change")
        else:
            resolved[name] = found
            yield Prediction(
                case, found.cached, "up to date" if found.cached else f"{found.status}: {found.message}"
            )


def _only_needs_changed(task: PendingTask, plan: Plan, up_to_date: UpToDateCheck) -> bool:
    """Return whether the task's key differs only in the outputs of its dependencies.

    Its pass may then be valid again once those have been rebuilt.
    """
    old, new = task.record.parts, up_to_date.keys.detailed_parts(task.case, task.key)
    changed = {label for label in {*old, *new} if old.get(label) != new.get(label)}
    outputs = {f"file {output}" for need in plan.upstream(task.case) for output in need.outputs}
    return bool(changed) and changed <= outputs
