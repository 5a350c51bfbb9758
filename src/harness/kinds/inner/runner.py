"""The base class of a kind whose cases hold tests. Every run imports this module, so it stays light."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from harness.errors import HarnessError, choices
from harness.model import Case, Context, Outcome, TestStatus

if TYPE_CHECKING:
    from harness.process.job import JobContext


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


class Runner:
    """A kind that lists its tests and runs them, with `list_tests` and one of `run_test` and `run_tests`.

    The harness chooses the tests, spreads them over its workers and shards, and remembers each on its own.
    """

    # What to check if it lists no tests.
    advice = ""

    def list_tests(self, case: Case, context: Context) -> Iterable[Item | str]:
        raise NotImplementedError

    def run_test(self, case: Case, context: Context, test: Item) -> Verdict:
        """Calls come from several threads at once."""
        raise NotImplementedError

    def run_tests(self, case: Case, context: Context, tests: Sequence[Item]) -> Iterable[Verdict]:
        """For a runner that takes many tests in one call. It may run `context.jobs` of them at once."""
        return (self.run_test(case, context, test) for test in tests)

    def runs_batches(self, case: Case) -> bool:
        return type(self).run_tests is not Runner.run_tests

    def may_hold(self, case: Case, path: str, root: Path) -> bool:
        """Whether the case may have tests in a file or directory, given from the project's root."""
        return False

    def launch_test(self, case: Case, context: Context, name: str, wrapper: Sequence[str]) -> Launch:
        """For `harness exec`: return how to start one test by itself, behind a debugger or the like."""
        test = self.find_test(case, context, name)
        if not test.command:
            raise HarnessError(
                f"the kind '{case.kind}' cannot start one test by itself. Leave out '::{name}'."
            )
        if test.needs:
            print(f"note: {', '.join(test.needs)} would run with it, and will not here", file=sys.stderr)
        return Launch([*wrapper, *test.command], test.cwd, test.env)

    def find_test(self, case: Case, context: Context, name: str) -> Item:
        tests = to_items(self.list_tests(case, context))
        found = match_tests(tests, name)
        if len(found) != 1:
            what = f"has {len(found)} tests in '{name}'" if found else f"has no test '{name}'"
            raise HarnessError(f"{case.id} {what}.{choices(name, (test.name for test in found or tests))}")
        return found[0]

    def run(self, case: Case, context: Context) -> Outcome:
        if context.build_only:
            return Outcome(True)
        from harness.kinds.inner.running import run_inner_tests

        return run_inner_tests(self, case, cast("JobContext", context))


def to_items(listed: Iterable[Item | str]) -> list[Item]:
    return [Item(each) if isinstance(each, str) else each for each in listed]


def match_tests(tests: Sequence[Item], name: str) -> list[Item]:
    """Return the test of that name, or else those with that alias, below that path or of that pattern."""
    return (
        [test for test in tests if test.name == name]
        or [test for test in tests if name in test.aliases]
        or [test for test in tests if any(is_within(each, name) for each in test.names)]
        or [
            test
            for test in tests
            if "*" in name and re.fullmatch(".*".join(map(re.escape, name.split("*"))), test.name)
        ]
    )


def is_within(path: str, directory: str) -> bool:
    return directory == "." or f"{path}/".startswith(f"{directory}/")
