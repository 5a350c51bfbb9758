"""The data that a kind with inner tests and the harness exchange."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from harness.model import TestStatus


class Item(NamedTuple):
    """A test as its kind lists it. Only JSON-like values may go in it."""

    name: str
    # All that says how it is run, if that is not in the files that it reads. A change reruns it.
    definition: Any = None
    # Other names that select it, such as its file's path from the project's root.
    aliases: Sequence[str] = ()
    # The tests that must run in the same call, such as its fixtures. What they read counts for it.
    needs: Sequence[str] = ()
    # How its own process starts, if it has one.
    command: Sequence[str] = ()
    cwd: str = ""
    env: Mapping[str, str] = {}
    # Further names that the runner marks, whose accesses count for it.
    markers: Sequence[str] = ()
    # Whatever else the kind needs to run it. A change reruns nothing.
    handle: Any = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.aliases


class Verdict(NamedTuple):
    """What became of one test."""

    name: str
    status: TestStatus
    # What to show of a failure.
    output: str = ""
    # It never got as far as a check, so `xfail` does not excuse it.
    broken: bool = False
    # Files that the kind itself read or found missing, which the observer does not see.
    discovered: Sequence[str | Path] = ()
    # The signal that it died of, if that is to make the case `crashed`.
    signal: int = 0


class Launch(NamedTuple):
    """A program for `harness exec` to start. `env` adds to the case's variables."""

    arguments: Sequence[str]
    cwd: str = ""
    env: Mapping[str, str] = {}


class RunnerError(Exception):
    """The runner itself went wrong. The case fails, and no test of that call is remembered."""

    def __init__(self, message: str, signal: int = 0) -> None:
        super().__init__(message)
        self.signal = signal


def to_items(listed: Iterable[Item | str]) -> list[Item]:
    return [Item(each) if isinstance(each, str) else each for each in listed]


def match_tests(tests: Sequence[Item], name: str) -> list[Item]:
    """Return the test of that name, or else those with that alias, below that path or of that pattern."""
    found = (
        [test for test in tests if test.name == name]
        or [test for test in tests if name in test.aliases]
        or [test for test in tests if any(is_within(each, name) for each in test.names)]
    )
    if found or "*" not in name:
        return found
    pattern = ".*".join(map(re.escape, name.split("*")))
    return [test for test in tests if re.fullmatch(pattern, test.name)]


def is_within(path: str, directory: str) -> bool:
    return directory == "." or f"{path}/".startswith(f"{directory}/")


def group_by_needs(tests: Sequence[Item]) -> list[list[Item]]:
    """Return the sets of tests that `needs` ties together. They and their members keep the tests' order."""
    leaders = {test.name: test.name for test in tests}

    def find_leader(name: str) -> str:
        while leaders[name] != name:
            name = leaders[name]
        return name

    for test in tests:
        for need in filter(leaders.__contains__, test.needs):
            leaders[find_leader(test.name)] = find_leader(need)
    groups: dict[str, list[Item]] = {}
    for test in tests:
        groups.setdefault(find_leader(test.name), []).append(test)
    return list(groups.values())
