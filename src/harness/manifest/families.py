"""Resolve the name of a build that has a matrix."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from harness.manifest.nodes import Node
from harness.manifest.shared import MatrixBuilds
from harness.model import BUILD_PREFIX


def _matching_builds(members: Mapping[str, Mapping[str, str]], labels: Mapping[str, str]) -> list[str]:
    """Return the members whose labels equal these on every key that both have."""
    return [
        name for name, own in members.items() if all(labels.get(key, own[key]) == own[key] for key in own)
    ]


def bind_matrix_builds(
    matrix_builds: MatrixBuilds, names: Mapping[str, Node | None], labels: Mapping[str, str]
) -> dict[str, Node]:
    """Return a local `builds` name in which `builds.NAME.dir` works for a build with a matrix.

    It works where exactly one member matches these labels. If no build has a matrix, return no names.
    """
    builds = names.get("builds")
    if not (matrix_builds and builds and isinstance(builds.value, dict)):
        return {}
    entries = dict(builds.value)
    for build, members in matrix_builds.items():
        matching = _matching_builds(members, labels)
        if len(matching) == 1 and matching[0] in entries:
            own, member = entries[build].value, entries[matching[0]].value
            assert isinstance(own, dict) and isinstance(member, dict)
            entries[build] = entries[build]._replace(value=own | member)
    return {"builds": builds._replace(value=entries)}


def expand_matrix_needs(
    keys: Mapping[str, Any], matrix_builds: MatrixBuilds, labels: Mapping[str, str]
) -> Mapping[str, Any]:
    """Return a task's keys with each need of a matrix build replaced by its matching members."""
    if not matrix_builds or "needs" not in keys:
        return keys
    return {**keys, "needs": list(_expand_needs(keys["needs"], matrix_builds, labels))}


def _expand_needs(
    needs: Sequence[str], matrix_builds: MatrixBuilds, labels: Mapping[str, str]
) -> Iterator[str]:
    for need in needs:
        build, colon, target = need.removeprefix(BUILD_PREFIX).partition(":")
        if members := matrix_builds.get(build):
            # If no member matches, make up the name that it would have, to be reported as unknown.
            first = next(iter(members.values()))
            missing = build + "".join(f"-{labels.get(key, label)}" for key, label in first.items())
            yield from (
                f"{BUILD_PREFIX}{name}{colon}{target}"
                for name in _matching_builds(members, labels) or [missing]
            )
        else:
            yield need
