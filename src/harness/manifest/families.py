"""Lets a task name a build that has a matrix, and get those of its builds that agree with the task's own."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from harness.manifest.nodes import Node
from harness.manifest.shared import MatrixBuilds
from harness.model import BUILD_PREFIX


def _matching_builds(members: Mapping[str, Mapping[str, str]], labels: Mapping[str, str]) -> list[str]:
    return [
        name for name, own in members.items() if all(labels.get(key, own[key]) == own[key] for key in own)
    ]


def bind_matrix_builds(
    matrix_builds: MatrixBuilds, names: Mapping[str, Node | None], labels: Mapping[str, str]
) -> dict[str, Node]:
    """Return `builds` with a `dir` for each family of which just one build agrees with these labels."""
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
    """Return a task's keys with each need of a family replaced by needs of its builds that agree."""
    if not matrix_builds or "needs" not in keys:
        return keys
    return {**keys, "needs": list(_expand_needs(keys["needs"], matrix_builds, labels))}


def _expand_needs(
    needs: Sequence[str], matrix_builds: MatrixBuilds, labels: Mapping[str, str]
) -> Iterator[str]:
    for need in needs:
        build, colon, target = need.removeprefix(BUILD_PREFIX).partition(":")
        if members := matrix_builds.get(build):
            # With a value that the family lacks, the need names no build, and is reported as unknown.
            first = next(iter(members.values()))
            missing = build + "".join(f"-{labels.get(key, label)}" for key, label in first.items())
            yield from (
                f"{BUILD_PREFIX}{name}{colon}{target}"
                for name in _matching_builds(members, labels) or [missing]
            )
        else:
            yield need
