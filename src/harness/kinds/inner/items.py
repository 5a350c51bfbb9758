"""The data that a kind with inner tests and the harness exchange, and how tests are matched and grouped.

Every run imports this module, so it stays light.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from harness.model import TestStatus
from harness_hooks.reachability import reachable


class Item(NamedTuple):
    """One inner test, as its kind lists it. The listing is cached, so the values must be JSON-like."""

    # Unique within the case.
    name: str
    # Whatever decides how it runs and is not in the files that it reads. A change reruns it.
    definition: Any = None
    # Other names that select it, such as its file's path from the project's root.
    aliases: Sequence[str] = ()
    # The names of the tests that must run in the same call, such as its fixtures. It depends on what they
    # read too.
    needs: Sequence[str] = ()
    # How its own process starts, if it has one. A change reruns it.
    command: Sequence[str] = ()
    cwd: str = ""
    env: Mapping[str, str] = {}
    # Further names under which the runner's hooks mark accesses that it depends on, such as lit's configs.
    markers: Sequence[str] = ()
    # Any other data that the kind needs to run it. A change reruns nothing.
    handle: Any = None

    @property
    def names(self) -> tuple[str, ...]:
        """Its name and its aliases."""
        return self.name, *self.aliases


class Verdict(NamedTuple):
    """The result of one inner test."""

    name: str
    status: TestStatus
    # What to show of a failure, or of a flaky test's failed try. For a skip or an xfail, the reason.
    output: str = ""
    # It failed before it got as far as a check, so `xfail` does not excuse it.
    broken: bool = False
    # Files that the kind itself read or found missing, which the observer does not see.
    discovered: Sequence[str | Path] = ()
    # The signal that it died of, if that is to make the case `crashed`.
    signal: int = 0
    # How long it took. The harness fills this in for a test that has a call to itself.
    seconds: float = 0.0

    @property
    def is_cacheable(self) -> bool:
        """Whether a later run may reuse this result."""
        return self.status not in ("failed", "flaky")


class Launch(NamedTuple):
    """A program for `harness exec` to start. `cwd` defaults to the case's, and `env` adds to the case's."""

    arguments: Sequence[str]
    cwd: str = ""
    env: Mapping[str, str] = {}


class RunnerError(Exception):
    """Raised when the test runner itself goes wrong. The case fails, and no test of that call is cached.

    The message's first line is shown beside the case's id. With a `signal`, the case is `crashed`.
    """

    def __init__(self, message: str, signal: int = 0) -> None:
        super().__init__(message)
        self.signal = signal


def to_items(listed: Iterable[Item | str]) -> list[Item]:
    """Return what `Runner.list_tests` gave as `Item`s, each with its indirect needs listed too."""
    tests = [Item(each) if isinstance(each, str) else each for each in listed]
    needs = {test.name: test.needs for test in tests}
    for test in tests:
        for need in test.needs:
            if need not in needs:
                raise RunnerError(
                    f"the test '{test.name}' needs '{need}', which is not among the listed tests"
                )

    def with_indirect_needs(test: Item) -> Item:
        indirect = reachable(test.needs, needs.__getitem__) - {test.name, *test.needs}
        return test._replace(needs=[*test.needs, *sorted(indirect)]) if indirect else test

    return [with_indirect_needs(test) if test.needs else test for test in tests]


def match_tests(tests: Sequence[Item], name: str) -> list[Item]:
    """Return the tests that a name from the command line selects.

    The first of these rules that matches any test decides: an exact name, an alias, a directory above a name
    or an alias, and a pattern in which `*` stands for any text.
    """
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
    """Return whether `path` is `directory` or lies below it. Only the texts are compared."""
    return directory == "." or f"{path}/".startswith(f"{directory}/")


def group_by_needs(tests: Sequence[Item]) -> list[list[Item]]:
    """Split the tests into the groups that `needs` connects. Each group must run in one call.

    The groups and their members keep the order of `tests`. A need that is not among them is ignored.
    """
    # Union-find: following `leaders` from any test ends at the one that stands for its group.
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
