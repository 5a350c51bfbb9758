"""The base class of a kind whose cases hold tests. Every run imports this module, so it stays light."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from harness.errors import HarnessError, choices
from harness.kinds.inner.runner import Item, Launch, Verdict, match_tests, to_items
from harness.model import Case, Context, Outcome

if TYPE_CHECKING:
    from harness.process.job import JobContext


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
