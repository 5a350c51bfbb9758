"""Before anything runs: settles the tasks that need not, and puts the rest in order."""

from collections.abc import Callable, Iterable, Mapping

from harness.cache.journal import Journal
from harness.engine.plan import Plan
from harness.model import Case, Result
from harness_hooks.reachability import reachable


def settled_at_once(
    plan: Plan,
    names: Iterable[str],
    journal: Journal,
    done: Mapping[str, Result],
    settle: Callable[[Case, Mapping[str, Result]], Result | None],
) -> dict[str, Result]:
    """The verdicts that are known without running anything. doit's graph need not hold their tasks."""
    known, pending = dict(done), []
    for name in names:
        waits = plan.waits(name)
        if (not waits or all(each in known for each in waits)) and (
            result := settle(plan.tasks[name], known)
        ):
            known[name] = result
        else:
            pending.append(name)
    if len(known) + len(pending) < len(plan.tasks):
        pending = [name for name in plan.tasks if name not in known]
    # A pass from another checkout that left nothing here is good only if nothing after it has to run.
    while hollow := [
        name for name in _awaited(plan, pending) if name in known and _is_hollow(known[name], journal)
    ]:
        unsettled = set(hollow)
        for name in known:
            if not unsettled.isdisjoint(plan.waits(name)):
                unsettled.add(name)
        pending += unsettled
        known = {name: result for name, result in known.items() if name not in unsettled}
    return {name: result for name, result in known.items() if name not in done}


def _awaited(plan: Plan, names: Iterable[str]) -> set[str]:
    """Return the tasks that these wait for, directly or not."""
    return reachable((each for name in names for each in plan.waits(name)), plan.waits)


def _is_hollow(result: Result, journal: Journal) -> bool:
    return result.cached and journal.records[result.case.slot].is_hollow


def by_urgency(plan: Plan, names: Iterable[str], journal: Journal) -> list[str]:
    """What failed last time comes first, then what has never been timed, then the slowest."""

    def rank(name: str) -> tuple[int, float]:
        case = plan.tasks[name]
        record = journal.records.get(case.slot)
        if record is None or not record.seconds:
            return 1, 0
        # Among quick tasks the times are noise, and the manifests' order is the better guide.
        return 0 if record.refuted and not case.xfail else 2, -round(record.seconds, 1)

    return sorted(names, key=rank)
