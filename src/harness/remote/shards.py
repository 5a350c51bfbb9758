"""Assigns a plan's cases to shards.

A hash of a case's id picks its shard, so that it stays there when other cases are added or removed. Cases
that depend on one another are hashed by the id of one of them, and so stay together.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from harness.deps.digests import digest_bytes
from harness.engine.options import Options
from harness.engine.plan import Plan
from harness.kinds.registry import KindRegistry
from harness.model import Case, Shard
from harness_hooks.reachability import reachable

# Up to this many connected cases stay together. With more, one shard would get most of the work.
_MAX_COMPONENT_SIZE = 32


def select_shard(
    plan: Plan, selected: Collection[Case], shard: Shard, kinds: KindRegistry, options: Options
) -> list[Case]:
    """Return the tasks that belong to one shard. Their dependencies are not included.

    Each case of the plan, and each selected build, is in exactly one shard. The exception is a case whose
    inner tests can be divided instead: it is in every shard, with its `shard` field set.
    """
    # For each case, the id whose hash picks its shard.
    hashed_ids = {case.id: case.id for case in plan.tasks.values() if not case.is_build}
    unsplittable = set(plan.unmet)
    for component in _connected_components(plan):
        representative = min(component)
        unsplittable |= component
        for name in component:
            hashed_ids[name] = (
                representative if len(component) <= _MAX_COMPONENT_SIZE else _first_step(plan, name)
            )

    def is_split(case: Case) -> bool:
        is_judged_whole = case.outputs or case.xfail or case.skip or case.tests or options.arguments
        return not is_judged_whole and case.id not in unsplittable and kinds.runner(case) is not None

    return [
        replace(case, shard=shard) if is_split(case) else case
        for case in (*(case for case in selected if case.is_build), *map(plan.tasks.__getitem__, hashed_ids))
        if is_split(case) or _shard_number(hashed_ids.get(case.id, case.id), shard.total) == shard.number
    ]


def _first_step(plan: Plan, name: str) -> str:
    """Return the first step of a case's `sequence`, whose steps stay together in any event."""
    case = plan.tasks[name]
    while earlier := [
        need
        for need in plan.needs[name]
        if (plan.tasks[need].suite, plan.tasks[need].name) == (case.suite, case.name)
    ]:
        name = earlier[0]
    return name


def _shard_number(name: str, count: int) -> int:
    return int(digest_bytes(name.encode(errors="surrogatepass")), 16) % count + 1


def _connected_components(plan: Plan) -> list[set[str]]:
    """Return the sets of two or more cases that dependencies connect. Builds connect nothing."""
    neighbours = defaultdict(set)
    for name, case in plan.tasks.items():
        for need in () if case.is_build else plan.needs[name]:
            if not plan.tasks[need].is_build:
                neighbours[name].add(need)
                neighbours[need].add(name)
    components = []
    while neighbours:
        components.append(reachable([next(iter(neighbours))], neighbours.pop))
    return components
