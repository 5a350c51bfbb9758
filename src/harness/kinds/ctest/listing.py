"""Turns ctest's own account of its tests into items."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from harness.kinds.inner.runner import Item
from harness_hooks.reachability import reachable

_FIXTURES = ("FIXTURES_REQUIRED", "FIXTURES_SETUP", "FIXTURES_CLEANUP")


class Test(NamedTuple):
    """As `--show-only=json-v1` has it."""

    name: str
    command: Sequence[str]
    properties: Mapping[str, Any]

    @classmethod
    def of(cls, entry: Any) -> "Test":
        properties = {each["name"]: each["value"] for each in entry.get("properties", ())}
        return cls(entry["name"], entry.get("command", ()), properties)

    @property
    def cwd(self) -> str:
        return str(self.properties.get("WORKING_DIRECTORY", ""))

    def listed(self, *names: str) -> list[str]:
        return [value for name in names for value in self.properties.get(name, ())]


def items_of(tests: Sequence[Test], selected: Sequence[Test], environment: Mapping[str, str]) -> list[Item]:
    """`selected` leaves out the fixtures that ctest adds by itself.

    Tests in different folders may share a name. The second is then `name (2)`.
    """
    numbers: dict[tuple[str, str], list[int]] = defaultdict(list)
    for number, test in enumerate(selected, 1):
        numbers[test.name, test.cwd].append(number)
    uses, by_key = Counter[str](), {}
    for test in tests:
        uses[test.name] += 1
        by_key[test.name if uses[test.name] == 1 else f"{test.name} ({uses[test.name]})"] = test
    companions = _Companions(by_key)
    return [
        Item(
            key,
            # DEPENDS changes with the selection, and `needs` stands for it.
            {"name": test.name, "properties": {**test.properties, "DEPENDS": None}},
            needs=companions.of(key),
            command=test.command,
            cwd=test.cwd,
            env=_variables(test, environment),
            # Its place in the selection, as -I takes it. A fixture that ctest adds has none.
            handle=own.pop(0) if (own := numbers[test.name, test.cwd]) else 0,
        )
        for key, test in by_key.items()
    ]


def _variables(test: Test, environment: Mapping[str, str]) -> dict[str, str]:
    """Return those that the test's properties set. Only `harness exec` starts a test with them."""
    own = {name: value for name, _, value in (each.partition("=") for each in test.listed("ENVIRONMENT"))}
    for name, _, change in (each.partition("=") for each in test.listed("ENVIRONMENT_MODIFICATION")):
        operation, _, value = change.partition(":")
        sort, _, end = operation.rpartition("_")
        separator = {"string": "", "path_list": os.pathsep, "cmake_list": ";"}.get(sort)
        if separator is None:
            own[name] = environment.get(name, "") if operation == "reset" else value
        else:
            parts = own.get(name, environment.get(name, "")), value
            own[name] = separator.join(filter(None, parts if end == "append" else parts[::-1]))
    return own


class _Companions:
    """For each test, those that must run with it: its fixtures, and the tests that it DEPENDS on."""

    def __init__(self, tests: Mapping[str, Test]) -> None:
        self._tests = tests
        self._named: dict[str, list[str]] = defaultdict(list)
        self._fixtures: dict[str, list[str]] = defaultdict(list)
        for key, test in tests.items():
            self._named[test.name].append(key)
            for fixture in test.listed("FIXTURES_SETUP", "FIXTURES_CLEANUP"):
                self._fixtures[fixture].append(key)

    def of(self, key: str) -> list[str]:
        return sorted(reachable([key], self._direct) - {key})

    def _direct(self, key: str) -> list[str]:
        test = self._tests[key]
        fixtures = [other for fixture in test.listed(*_FIXTURES) for other in self._fixtures[fixture]]
        # ctest has a clean-up depend on all the users of its fixture, only so that it comes last.
        names = [] if "FIXTURES_CLEANUP" in test.properties else test.listed("DEPENDS")
        return [*fixtures, *(other for name in names for other in self._named[name])]
