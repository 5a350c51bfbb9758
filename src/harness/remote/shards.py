"""Deals a plan's cases out to shards, in a way that adding or removing other cases does not upset."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from harness.deps.digests import digest_bytes
from harness.engine.options import Options
from harness.engine.plan import Plan
from harness.kinds.registry import Kinds
from harness.model import Case, Shard
from harness_hooks.reachability import reachable

# Up to so many cases that need one another stay together. Past that, one shard would have most of the work.
_LARGEST_FAMILY = 32


def share_of(
    plan: Plan, selected: Collection[Case], shard: Shard, kinds: Kinds, options: Options
) -> list[Case]:
    """Each case of the plan, and each selected build, is in just one shard. It brings along what it needs.

    A case whose inner tests can be dealt out instead is in every shard, and has that as its `shard`.
    """
    names = {case.id: case.id for case in plan.tasks.values() if not case.is_build}
    whole = set(plan.unmet)
    for family in _families(plan):
        eldest = min(family)
        whole |= family
        for name in family:
            names[name] = eldest if len(family) <= _LARGEST_FAMILY else _first_step(plan, name)

    def is_split(case: Case) -> bool:
        is_judged_whole = case.outputs or case.xfail or case.skip or case.tests or options.arguments
        return not is_judged_whole and case.id not in whole and kinds.runner(case) is not None

    return [
        replace(case, shard=shard) if is_split(case) else case
        for case in (*(case for case in selected if case.is_build), *map(plan.tasks.__getitem__, names))
        if is_split(case) or _number(names.get(case.id, case.id), shard.of) == shard.number
    ]


def _first_step(plan: Plan, name: str) -> str:
    """Of the case's `sequence`, whose steps stay together in any event."""
    case = plan.tasks[name]
    while earlier := [
        need
        for need in plan.needs[name]
        if (plan.tasks[need].suite, plan.tasks[need].name) == (case.suite, case.name)
    ]:
        name = earlier[0]
    return name


def _number(name: str, count: int) -> int:
    return int(digest_bytes(name.encode(errors="surrogatepass")), 16) % count + 1


def _families(plan: Plan) -> list[set[str]]:
    """The sets of cases that needs tie together."""
    ties = defaultdict(set)
    for name, case in plan.tasks.items():
        for need in () if case.is_build else plan.needs[name]:
            if not plan.tasks[need].is_build:
                ties[name].add(need)
                ties[need].add(name)
    families = []
    while ties:
        families.append(reachable([next(iter(ties))], ties.pop))
    return families
