"""The base class of a kind whose cases hold inner tests. Every run imports this module, so it stays light."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from harness.errors import HarnessError, suggestion_or_list
from harness.kinds.inner.items import Item, Launch, Verdict, match_tests, to_items
from harness.model import Case, Context, Outcome

if TYPE_CHECKING:
    from harness.process.job import JobContext


class Runner:
    """A kind that lists its inner tests and runs them.

    A subclass gives `schema`, `requirements`, `list_tests`, and one of `run_test` and `run_tests`. The
    harness selects the tests, spreads them over its workers and shards, and caches each pass on its own.
    """

    # What the message tells the user to check if the case has no tests.
    advice = ""

    def list_tests(self, case: Case, context: Context) -> Iterable[Item | str]:
        """Return the case's tests, as `Item`s or as bare names.

        If it starts a program, the list is cached by what that program read. Otherwise it is asked for on
        every run.
        """
        raise NotImplementedError

    def run_test(self, case: Case, context: Context, test: Item) -> Verdict:
        """Run one test and return its verdict. Calls come from several threads at once."""
        raise NotImplementedError

    def run_tests(self, case: Case, context: Context, tests: Sequence[Item]) -> Iterable[Verdict]:
        """Run many tests in one call, and yield their verdicts. `context.jobs` of them may run at once.

        Override it in the place of `run_test` if the runner takes batches. Each test then depends on all that
        the call read, unless the accesses can be told apart. A test with no verdict fails.
        """
        return (self.run_test(case, context, test) for test in tests)

    def runs_batches(self, case: Case) -> bool:
        """Return whether tests go to `run_tests` in batches, as they do if a subclass overrides it."""
        return type(self).run_tests is not Runner.run_tests

    def may_hold(self, case: Case, path: str, root: Path) -> bool:
        """Return whether the case may have tests in a file or directory, given from the project's root.

        `harness run PATH` looks for tests with that name or alias only in such cases.
        """
        return False

    def launch_test(self, case: Case, context: Context, name: str, wrapper: Sequence[str]) -> Launch:
        """Return how `harness exec` starts one test by itself, behind `wrapper`, such as a debugger."""
        test = self.find_test(case, context, name)
        if not test.command:
            raise HarnessError(
                f"the kind '{case.kind}' cannot start one test by itself. Leave out '::{name}'."
            )
        if test.needs:
            print(f"note: {', '.join(test.needs)} would run with it, and will not here", file=sys.stderr)
        return Launch([*wrapper, *test.command], test.cwd, test.env)

    def find_test(self, case: Case, context: Context, name: str) -> Item:
        """Return the one test that `name` selects. Raise `HarnessError` if there are none or several."""
        tests = to_items(self.list_tests(case, context))
        found = match_tests(tests, name)
        if len(found) != 1:
            what = f"has {len(found)} tests in '{name}'" if found else f"has no test '{name}'"
            raise HarnessError(
                f"{case.id} {what}.{suggestion_or_list(name, (test.name for test in found or tests))}"
            )
        return found[0]

    def run(self, case: Case, context: Context) -> Outcome:
        """Run the selected tests that are stale, and judge the case by all the selected tests."""
        if context.build_only:
            return Outcome(True)
        from harness.kinds.inner.incremental import run_inner_tests

        return run_inner_tests(self, case, cast("JobContext", context))
