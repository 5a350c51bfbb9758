"""Lets a task name a build that has a matrix, and get those of its builds that agree with the task's own."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from harness.manifest.nodes import Node
from harness.model import BUILD_PREFIX

# For each build with a matrix, the builds that it became, each with the labels of its values.
Families = Mapping[str, Mapping[str, Mapping[str, str]]]


def _agreeing(members: Mapping[str, Mapping[str, str]], labels: Mapping[str, str]) -> list[str]:
    return [
        name for name, own in members.items() if all(labels.get(key, own[key]) == own[key] for key in own)
    ]


def names_for(
    families: Families, names: Mapping[str, Node | None], labels: Mapping[str, str]
) -> dict[str, Node]:
    """Return `builds` with a `dir` for each family of which just one build agrees with these labels."""
    builds = names.get("builds")
    if not (families and builds and isinstance(builds.value, dict)):
        return {}
    entries = dict(builds.value)
    for family, members in families.items():
        agreeing = _agreeing(members, labels)
        if len(agreeing) == 1 and agreeing[0] in entries:
            own, member = entries[family].value, entries[agreeing[0]].value
            assert isinstance(own, dict) and isinstance(member, dict)
            entries[family] = entries[family]._replace(value=own | member)
    return {"builds": builds._replace(value=entries)}


def with_members(keys: Mapping[str, Any], families: Families, labels: Mapping[str, str]) -> Mapping[str, Any]:
    """Return a task's keys with each need of a family replaced by needs of its builds that agree."""
    return (
        {**keys, "needs": list(_needs(keys["needs"], families, labels))}
        if families and "needs" in keys
        else keys
    )


def _needs(needs: Sequence[str], families: Families, labels: Mapping[str, str]) -> Iterator[str]:
    for need in needs:
        family, colon, target = need.removeprefix(BUILD_PREFIX).partition(":")
        if members := families.get(family):
            # With a value that the family lacks, the need names no build, and is reported as unknown.
            first = next(iter(members.values()))
            missing = family + "".join(f"-{labels.get(key, label)}" for key, label in first.items())
            yield from (
                f"{BUILD_PREFIX}{name}{colon}{target}" for name in _agreeing(members, labels) or [missing]
            )
        else:
            yield need
