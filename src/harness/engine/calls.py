"""Gathers the targets that tasks need of each configured build into as few calls as their order allows.

A task's targets wait for the cases that the task needs, since those may write their sources. So there is a
call for each depth of such cases: `build:NAME`, then `build:NAME:2` and so on.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from harness.model import ALL_TARGETS, Case


class TargetRequest(NamedTuple):
    """One task's wish for a target."""

    target: str
    waits_for: tuple[str, ...]


class BuildCalls(NamedTuple):
    tasks: dict[str, Case]
    needs: dict[str, tuple[str, ...]]
    # Tasks that must have ended first, however they did.
    after: dict[str, tuple[str, ...]]
    target_requests: dict[str, list[TargetRequest]]


def targets_needed(case: Case, build: Case) -> list[str]:
    """`build` is as the manifest has it. A need of the whole build stands for the build's own targets."""
    named = [target for owner, target in case.targets if owner == build.id] or [""]
    return [
        each
        for target in named
        for each in ([target] if target else build.settings.get("targets", [ALL_TARGETS]))
    ]


def split_into_calls(
    tasks: Mapping[str, Case], needs: Mapping[str, tuple[str, ...]], selected: Collection[str]
) -> BuildCalls:
    """`tasks` are in an order in which each comes after all that it needs."""
    depths: dict[str, int] = {}
    target_requests: dict[str, dict[int, list[TargetRequest]]] = defaultdict(lambda: defaultdict(list))
    for name, case in tasks.items():
        depth = depths[name] = max(
            (depths[need] + (not tasks[need].is_build) for need in needs[name]), default=0
        )
        waits_for = tuple(need for need in needs[name] if not tasks[need].is_build)
        for build in (tasks[need] for need in needs[name] if tasks[need].is_configured):
            target_requests[build.id][depth] += [
                TargetRequest(target, waits_for) for target in targets_needed(case, build)
            ]
        if case.is_configured and name in selected:
            target_requests[name][depth] += [
                TargetRequest(target, ()) for target in targets_needed(case, case)
            ]

    ids = {
        (name, depth): f"{name}:{number}" if number > 1 else name
        for name, own in target_requests.items()
        for number, depth in enumerate(sorted(own), 1)
    }
    renamed = {
        name: tuple(ids.get((need, depths[name]), need) for need in own) for name, own in needs.items()
    }
    calls = BuildCalls(dict(tasks), renamed, {}, {})
    for name, own in target_requests.items():
        previous: tuple[str, ...] = ()
        for depth in sorted(own):
            call = ids[name, depth]
            calls.tasks[call] = with_targets(replace(tasks[name], id=call), own[depth])
            calls.needs[call], calls.target_requests[call] = renamed[name], own[depth]
            calls.after[call] = (
                *previous,
                *dict.fromkeys(case for request in own[depth] for case in request.waits_for),
            )
            previous = (call,)
    return calls


def with_targets(call: Case, target_requests: Collection[TargetRequest]) -> Case:
    return replace(
        call,
        settings={**call.settings, "targets": list(dict.fromkeys(each.target for each in target_requests))},
    )
