"""Selects a case's inner tests, collects their verdicts, and turns those into the case's outcome."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from harness.errors import suggestion
from harness.kinds.inner.items import Item, RunnerError, Verdict, group_by_needs, match_tests
from harness.model import Case, InnerTest, Outcome, TestStatus
from harness.process.job import JobContext, signal_name
from harness.process.launcher import Aborted
from harness_hooks.channel import shard_number

_MAX_FAILURES_SHOWN = 10
_MAX_OUTPUT_LINES = 60
_MAX_REASON_LENGTH = 500
# From the best to the worst.
_SEVERITY = ("skipped", "passed", "xfailed", "flaky", "failed")


class VerdictCollector:
    """The verdicts of one run of a case, both cached and new.

    The code that runs the tests adds verdicts, sets the public attributes, and finally calls `outcome`.
    `advice` tells the user what to check if the runner has no tests at all.
    """

    def __init__(self, case: Case, context: JobContext, advice: str = "") -> None:
        self._case, self._advice = case, advice
        # What the command line added to the runner's arguments. These may deselect any test.
        self._arguments = tuple(context.arguments)
        self.verdicts: dict[str, Verdict] = {}
        # The names of the cache entries that were reused.
        self.cache_hits: set[str] = set()
        # Whether any test really ran. If none did, a pass is reported as cached.
        self.has_run = False
        # Every test has a verdict, under a name that selects it.
        self.is_complete = True
        # A case fails if all its tests have one of these statuses.
        self.inconclusive: tuple[TestStatus, ...] = ("skipped",)
        self.error: RunnerError | None = None
        # The entries of `Case.tests` that selected no test.
        self.unmatched: list[str] = []
        # Lines that follow the failures in the message.
        self.notes: list[str] = []
        # In a case that is not observed: the files that the kind read for its tests. The whole case depends
        # on them.
        self.discovered: list[str | Path] = []
        # For a suggestion if a name matches nothing.
        self._all_names: list[str] = []
        self._reused: set[str] = set()

    def select(self, tests: Sequence[Item], keywords: Sequence[str] = ()) -> list[Item]:
        """Return the tests that were asked for, are in this shard, and have every keyword in their names."""
        case, selected = self._case, tests
        self._all_names = [test.name for test in tests]
        if case.tests:
            found = {name: match_tests(tests, name) for name in case.tests}
            self.unmatched = [name for name, matches in found.items() if not matches]
            wanted = {test.name for matches in found.values() for test in matches}
            selected = [test for test in tests if test.name in wanted]
        if case.shard:
            # Tests that must run together go to the shard of the first of them.
            leaders = {test.name: group[0].name for group in group_by_needs(tests) for test in group}
            number, count = case.shard
            selected = [
                test for test in selected if shard_number(f"{case.id}::{leaders[test.name]}", count) == number
            ]
        return [test for test in selected if all(word.lower() in test.name.lower() for word in keywords)]

    def add(self, verdict: Verdict) -> None:
        """Record a verdict. Of several on one test, the worst stands."""
        earlier = self.verdicts.get(verdict.name)
        if earlier is None or _SEVERITY.index(verdict.status) > _SEVERITY.index(earlier.status):
            self.verdicts[verdict.name] = verdict

    def reuse(self, name: str, status: TestStatus, reason: str, seconds: float) -> None:
        """Record a cached verdict, given what `cached_fields` returned for it."""
        self._reused.add(name)
        self.add(Verdict(name, status, reason, seconds=seconds))

    def reorder(self, names: Iterable[str]) -> None:
        """Put the verdicts in the order of `names`. Any others follow."""
        self.verdicts = {name: self.verdicts[name] for name in names if name in self.verdicts} | self.verdicts

    @contextmanager
    def catching_errors(self) -> Iterator[None]:
        """Catch a `RunnerError` in the block, and keep the first as `error`.

        A time-out or an interrupt is raised again, with the verdicts so far attached for the reports.
        """
        try:
            yield
        except RunnerError as error:
            self.error = self.error or error
        except Aborted as aborted:
            aborted.tests = self._inner_tests()
            raise

    def outcome(self) -> Outcome:
        """Return the case's outcome.

        It passes if nothing failed and at least one test was not skipped. If no test ran, it fails, unless
        only some tests were selected: then it is skipped.
        """
        return replace(self._make_outcome(), cache_hits=self.cache_hits, discovered=self.discovered)

    def _make_outcome(self) -> Outcome:
        tests, verdicts = self._inner_tests(), self.verdicts.values()
        failures = [verdict for verdict in verdicts if verdict.status == "failed"]
        if failures or self.error:
            signal = next((each.signal for each in (*failures, self.error) if each and each.signal), 0)
            return Outcome(
                False,
                "\n".join(self._failure_message(failures, signal)),
                tests=tests,
                broken=bool(self.error) or any(each.broken for each in failures),
                explained=bool(failures) or "\n" in str(self.error),
                signal=signal,
                is_complete=self.is_complete and not self.error,
                unmatched=self.unmatched,
            )
        unmatched = self.unmatched
        if not unmatched and self._arguments and not tests:
            unmatched = [" ".join(self._arguments)]
        if any(test.status not in self.inconclusive for test in tests):
            return Outcome(True, tests=tests, reused=not self.has_run, unmatched=unmatched)
        why = (
            f"every test was {' or '.join(sorted({test.status for test in tests}))}"
            if tests
            else f"none was selected. {self._advice}".rstrip(". ")
        )
        if not (self._case.test_subset or self._arguments):
            return Outcome(False, f"(no test ran: {why})", tests=tests, broken=True)
        if self.unmatched and not tests:
            why = f"it has no test '{self.unmatched[0]}'.{suggestion(self.unmatched[0], self._all_names)}"
        elif not tests:
            why = "none of its tests is selected"
        return Outcome(True, why, tests=tests, skipped=True, is_complete=True, unmatched=unmatched)

    def _inner_tests(self) -> list[InnerTest]:
        return [
            InnerTest(name, each.status, round(each.seconds, 4), _message(each), name in self._reused)
            for name, each in self.verdicts.items()
        ]

    def _failure_message(self, failures: Sequence[Verdict], signal: int) -> Iterator[str]:
        """Yield the lines of the message: a headline, then the first failures, with crashes first."""
        problem, _, details = str(self.error or "").partition("\n")
        counts = f"{len(failures)} of {len(self.verdicts)} tests failed" if failures else ""
        headline = filter(None, (signal_name(signal) if signal else "", problem, counts))
        yield f"({'; '.join(headline)})"
        yield from _truncated_lines(details)
        for verdict in sorted(failures, key=lambda each: not each.signal)[:_MAX_FAILURES_SHOWN]:
            yield verdict.name
            yield from (f"  {line}" for line in _truncated_lines(verdict.output))
        if len(failures) > _MAX_FAILURES_SHOWN:
            yield f"{len(failures) - _MAX_FAILURES_SHOWN} more failed. See the log."
        yield from self.notes


def cached_fields(verdict: Verdict) -> tuple[str, TestStatus, str, float]:
    """Return what is cached of a verdict: the arguments of `VerdictCollector.reuse`."""
    return verdict.name, verdict.status, _message(verdict), verdict.seconds


def _message(verdict: Verdict) -> str:
    """Return what the reports keep of a test's output: all of a failure's, and the start of a reason."""
    output = "" if verdict.status == "passed" else verdict.output.strip()
    return output[:_MAX_REASON_LENGTH] if verdict.is_cacheable else output


def _truncated_lines(output: str) -> list[str]:
    """Return the lines of the output, without the middle ones if there are too many."""
    lines, half = output.strip().splitlines(), _MAX_OUTPUT_LINES // 2
    if len(lines) > _MAX_OUTPUT_LINES:
        lines[half:-half] = [f"[{len(lines) - _MAX_OUTPUT_LINES} lines left out. See the log.]"]
    return lines
