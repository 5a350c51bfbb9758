"""Asks ctest which tests it would run and how."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from harness.model import Context


class Test(NamedTuple):
    # Tests in different folders may share a name. The second is then `name (2)`.
    key: str
    name: str
    # Its place in the selection, as -I takes it. Zero for a fixture that ctest adds by itself.
    number: int
    command: Sequence[str]
    properties: Mapping[str, Any]


class Unlistable(Exception):
    pass


def list_tests(context: Context, command: Sequence[str]) -> list[Test]:
    """Those that the command selects, with the fixtures that they need."""
    entries = _entries(context, command)
    has_fixtures = any("FIXTURES_REQUIRED" in _properties(entry) for entry in entries)
    numbers: dict[tuple[str, str], list[int]] = defaultdict(list)
    for number, entry in enumerate(
        _entries(context, [*command, "-FA", ".*"]) if has_fixtures else entries, 1
    ):
        numbers[_identity(entry)].append(number)
    seen: Counter[str] = Counter()
    tests = []
    for entry in entries:
        name, own = entry["name"], numbers[_identity(entry)]
        seen[name] += 1
        key = name if seen[name] == 1 else f"{name} ({seen[name]})"
        tests.append(Test(key, name, own.pop(0) if own else 0, entry.get("command", ()), _properties(entry)))
    return tests


def _entries(context: Context, command: Sequence[str]) -> list[Any]:
    ended = context.execute([*command, "--show-only=json-v1"], capture=True, quiet=True)
    text = os.fsdecode(ended.stdout)
    try:
        # A test file's own messages may come first.
        return list(json.loads(text[text.index("{\n") :])["tests"])
    except (ValueError, KeyError):
        raise Unlistable((text + os.fsdecode(ended.stderr)).strip()) from None


def _properties(entry: Any) -> dict[str, Any]:
    return {each["name"]: each["value"] for each in entry.get("properties", ())}


def _identity(entry: Any) -> tuple[str, str]:
    return entry["name"], _properties(entry).get("WORKING_DIRECTORY", "")


class Companions:
    """For each test, those that must run with it: its fixtures, and the tests that it DEPENDS on."""

    def __init__(self, tests: Iterable[Test]) -> None:
        self._named: dict[str, list[Test]] = defaultdict(list)
        self._fixtures: dict[str, list[Test]] = defaultdict(list)
        for test in tests:
            self._named[test.name].append(test)
            for fixture in _listed(test, "FIXTURES_SETUP", "FIXTURES_CLEANUP"):
                self._fixtures[fixture].append(test)

    def of(self, test: Test) -> list[Test]:
        """The test itself too."""
        found, pending = {test.key: test}, [test]
        while pending:
            each = pending.pop()
            fixtures = _listed(each, "FIXTURES_REQUIRED", "FIXTURES_SETUP", "FIXTURES_CLEANUP")
            others = [other for fixture in fixtures for other in self._fixtures[fixture]]
            # ctest has a clean-up depend on all the users of its fixture, only so that it comes last.
            names = [] if "FIXTURES_CLEANUP" in each.properties else _listed(each, "DEPENDS")
            others += [other for name in names for other in self._named[name]]
            pending += [found.setdefault(other.key, other) for other in others if other.key not in found]
        return sorted(found.values(), key=lambda each: each.key)


def _listed(test: Test, *properties: str) -> list[str]:
    return [value for name in properties for value in test.properties.get(name, ())]
