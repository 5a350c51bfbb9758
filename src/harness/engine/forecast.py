"""Says what a run would do, without doing it."""

from collections.abc import Iterator
from typing import NamedTuple

from harness.cache.journal import Journal
from harness.engine.options import Options
from harness.engine.plan import Plan
from harness.engine.triage import Triage, Work
from harness.engine.workspace import Workspace
from harness.model import Case, Result, Status


class Forecast(NamedTuple):
    case: Case
    is_up_to_date: bool
    text: str


def forecast(workspace: Workspace, plan: Plan) -> Iterator[Forecast]:
    triage = Triage(workspace, plan, Journal(workspace.root), Options())
    settled: dict[str, Result] = {}
    for name, case in plan.tasks.items():
        found = triage.examine(case, settled)
        pending = [need for need in plan.needs[name] if need not in settled]
        if isinstance(found, Work):
            yield Forecast(case, False, f"would run: {found.reason}")
        elif pending and found.status is not Status.SKIPPED:
            yield Forecast(case, False, f"may run: it needs {pending[0]}, whose outputs may change")
        else:
            settled[name] = found
            yield Forecast(
                case, found.cached, "up to date" if found.cached else f"{found.status}: {found.message}"
            )
