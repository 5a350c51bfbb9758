"""Resolves the tasks that need not run, and sorts the others by priority."""

from collections.abc import Callable, Iterable, Mapping

from harness.cache.journal import Journal
from harness.engine.plan import Plan
from harness.model import Case, Result
from harness_hooks.reachability import reachable


def resolve_without_running(
    plan: Plan,
    names: Iterable[str],
    journal: Journal,
    done: Mapping[str, Result],
    resolve: Callable[[Case, Mapping[str, Result]], Result | None],
) -> dict[str, Result]:
    """Return the results of those of `names` that are known before anything runs.

    `done` holds the results so far, and `resolve` returns None for a task that must run. The tasks that are
    resolved here never enter doit's graph, which keeps a run with nothing to do fast.
    """
    known, pending = dict(done), []
    for name in names:
        prerequisites = plan.prerequisites(name)
        if (not prerequisites or all(each in known for each in prerequisites)) and (
            result := resolve(plan.tasks[name], known)
        ):
            known[name] = result
        else:
            pending.append(name)
    # When only a part of the plan is run, as by a cluster's agent, the rest may still have to run later.
    if len(known) + len(pending) < len(plan.tasks):
        pending = [name for name in plan.tasks if name not in known]
    # A pass from another checkout that left no outputs here is valid only if nothing after it has to run.
    # Otherwise that task goes back to pending, with every task that waits for it.
    while remote_only := [
        name
        for name in _transitive_prerequisites(plan, pending)
        if name in known and _has_no_local_effects(known[name], journal)
    ]:
        unresolved = set(remote_only)
        for name in known:
            if not unresolved.isdisjoint(plan.prerequisites(name)):
                unresolved.add(name)
        pending += unresolved
        known = {name: result for name, result in known.items() if name not in unresolved}
    return {name: result for name, result in known.items() if name not in done}


def _transitive_prerequisites(plan: Plan, names: Iterable[str]) -> set[str]:
    return reachable((each for name in names for each in plan.prerequisites(name)), plan.prerequisites)


def _has_no_local_effects(result: Result, journal: Journal) -> bool:
    """Return whether a result is a cached pass from another checkout that brought no outputs along."""
    return result.cached and journal.records[result.case.slot].is_hollow


def sort_by_priority(plan: Plan, names: Iterable[str], journal: Journal) -> list[str]:
    """Sort tasks into the order in which to start them.

    Those that failed last time come first, then those that have never been timed, then the slowest.
    """

    def rank(name: str) -> tuple[int, float]:
        case = plan.tasks[name]
        record = journal.records.get(case.slot)
        if record is None or not record.seconds:
            return 1, 0
        # Among quick tasks the times are noise, and the manifests' order is the better guide.
        return 0 if record.refuted and not case.xfail else 2, -round(record.seconds, 1)

    return sorted(names, key=rank)
