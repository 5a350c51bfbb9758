"""Converts the tests that `ctest --show-only=json-v1` describes into `Item`s."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from harness.kinds.inner.items import Item
from harness_hooks.reachability import reachable

_FIXTURE_PROPERTIES = ("FIXTURES_REQUIRED", "FIXTURES_SETUP", "FIXTURES_CLEANUP")


class ListedTest(NamedTuple):
    """One test of ctest's listing, with its CMake properties by name."""

    name: str
    command: Sequence[str]
    properties: Mapping[str, Any]

    @classmethod
    def from_json(cls, entry: Any) -> "ListedTest":
        properties = {each["name"]: each["value"] for each in entry.get("properties", ())}
        return cls(entry["name"], entry.get("command", ()), properties)

    @property
    def cwd(self) -> str:
        return str(self.properties.get("WORKING_DIRECTORY", ""))

    def values(self, *names: str) -> list[str]:
        """Return the items of these list-valued properties, one list after the other."""
        return [value for name in names for value in self.properties.get(name, ())]


def make_items(
    tests: Sequence[ListedTest], selected: Sequence[ListedTest], environment: Mapping[str, str]
) -> list[Item]:
    """Return an item for each of `tests`. `selected` is the same list without the fixtures that ctest adds.

    Tests in different directories may share a name. The second is then called `name (2)`.
    """
    numbers: dict[tuple[str, str], list[int]] = defaultdict(list)
    for number, test in enumerate(selected, 1):
        numbers[test.name, test.cwd].append(number)
    occurrences, by_key = Counter[str](), {}
    for test in tests:
        occurrences[test.name] += 1
        by_key[test.name if occurrences[test.name] == 1 else f"{test.name} ({occurrences[test.name]})"] = test
    graph = _NeedsGraph(by_key)
    return [
        Item(
            key,
            # DEPENDS changes with the selection, so it is left out. `needs` covers it.
            {"name": test.name, "properties": {**test.properties, "DEPENDS": None}},
            needs=graph.needs(key),
            command=test.command,
            cwd=test.cwd,
            env=_test_environment(test, environment),
            # Its number in the selection, as -I takes it. A fixture that ctest adds gets 0.
            handle=free.pop(0) if (free := numbers[test.name, test.cwd]) else 0,
        )
        for key, test in by_key.items()
    ]


def _test_environment(test: ListedTest, environment: Mapping[str, str]) -> dict[str, str]:
    """Return the environment variables that the test's properties set, as `harness exec` needs them."""
    variables = {
        name: value for name, _, value in (each.partition("=") for each in test.values("ENVIRONMENT"))
    }
    for name, _, change in (each.partition("=") for each in test.values("ENVIRONMENT_MODIFICATION")):
        # As in `PATH=path_list_prepend:/opt/bin`.
        operation, _, value = change.partition(":")
        value_type, _, end = operation.rpartition("_")
        separator = {"string": "", "path_list": os.pathsep, "cmake_list": ";"}.get(value_type)
        if separator is None:
            variables[name] = environment.get(name, "") if operation == "reset" else value
        else:
            parts = variables.get(name, environment.get(name, "")), value
            variables[name] = separator.join(filter(None, parts if end == "append" else parts[::-1]))
    return variables


class _NeedsGraph:
    """Which tests must run together with which: fixtures, and the tests that DEPENDS names."""

    def __init__(self, tests: Mapping[str, ListedTest]) -> None:
        self._tests = tests
        self._keys_by_name: dict[str, list[str]] = defaultdict(list)
        self._fixtures: dict[str, list[str]] = defaultdict(list)
        for key, test in tests.items():
            self._keys_by_name[test.name].append(key)
            for fixture in test.values("FIXTURES_SETUP", "FIXTURES_CLEANUP"):
                self._fixtures[fixture].append(key)

    def needs(self, key: str) -> list[str]:
        """Return all the tests that this one needs, directly or not."""
        return sorted(reachable([key], self._direct_needs) - {key})

    def _direct_needs(self, key: str) -> list[str]:
        test = self._tests[key]
        fixtures = [
            other for fixture in test.values(*_FIXTURE_PROPERTIES) for other in self._fixtures[fixture]
        ]
        # ctest makes a clean-up depend on all the users of its fixture, but only so that it comes last.
        names = [] if "FIXTURES_CLEANUP" in test.properties else test.values("DEPENDS")
        return [*fixtures, *(other for name in names for other in self._keys_by_name[name])]
