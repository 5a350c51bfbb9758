"""Batches the targets that tasks need from each configured build into as few calls as possible.

A task's targets wait for the cases that the task depends on, since those may write the targets' sources. A
task's depth is the length of the longest chain of such cases before it. Each depth gets one call of the build
tool, which is a task of its own: `build:NAME`, then `build:NAME:2` and so on.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from harness.model import ALL_TARGETS, Case


class TargetRequest(NamedTuple):
    """A target that one task needs, with the cases that must end before it is built."""

    target: str
    waits_for: tuple[str, ...]


class BuildCalls(NamedTuple):
    """A task graph in which each configured build has been replaced by its calls. See `Plan`."""

    tasks: dict[str, Case]
    needs: dict[str, tuple[str, ...]]
    # For each call, the tasks that must have ended first, whether or not they passed.
    after: dict[str, tuple[str, ...]]
    target_requests: dict[str, list[TargetRequest]]


def targets_needed(case: Case, build: Case) -> list[str]:
    """Return the targets that a task needs from a configured build.

    `build` must be as the manifest declares it, because a dependency on the whole build stands for that
    build's own `targets`.
    """
    named = [target for owner, target in case.targets if owner == build.id] or [""]
    return [
        each
        for target in named
        for each in ([target] if target else build.settings.get("targets", [ALL_TARGETS]))
    ]


def split_into_calls(
    tasks: Mapping[str, Case], needs: Mapping[str, tuple[str, ...]], selected: Collection[str]
) -> BuildCalls:
    """Replace each configured build with one call for each depth at which it is needed.

    `tasks` must be in dependency order. A build among `selected` also gets its own targets.
    """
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
    # Point each task at the call for its own depth.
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
    """Return a copy of the call that builds just the requested targets."""
    return replace(
        call,
        settings={**call.settings, "targets": list(dict.fromkeys(each.target for each in target_requests))},
    )
