"""Keeps each test's recent verdicts and times, and finds those that are slow, flaky or slower than before.

A test is an inner test, or a case that has none with a time of its own. Only real runs count, not cache hits.
Runs with --cov or on a --target are kept apart, as their passes are.

`build/harness/history` is a `storage` file of `_VERSION`. It maps each cache id to the fields of `_Case`. If
it is lost or damaged, the history starts again. A verdict is a letter: `p` passed, `f` failed, `r` passed on
a retry. It is a capital if the test's inputs were known to be the same as in its run before.
"""

import heapq
import marshal
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any, NamedTuple

from harness import storage
from harness.events import Result
from harness.layout import STATE
from harness.model import Case, Status
from harness.text import printable

_VERSION = "1"
_PATH = f"{STATE}/history"
MAX_RUNS = 30
# Beyond this many, the cases that ran longest ago are dropped.
_MAX_TESTS = 200_000
_MAX_LISTED = 20
# A test's usual time is the median of this many of its latest passes.
_RECENT_PASSES = 5
# To count as slower, each of a test's latest passes must exceed the earlier median by both of these.
_SLOWER_FACTOR, _SLOWER_SECONDS = 1.5, 0.1

_LETTERS: Mapping[str, str] = {"passed": "p", "flaky": "r", "failed": "f", "crashed": "f", "timeout": "f"}
_SAME_INPUTS = re.compile("[pfr]?[PFR]*")


class TestSummary(NamedTuple):
    """What the history says of one test."""

    # As a selector: `CASE` or `CASE::TEST`.
    name: str
    # The verdicts, the oldest first, in small letters.
    verdicts: str
    # Its usual time: that of its latest passes, or of its latest run if none passed.
    seconds: float
    # How many runs passed only on a retry, or failed on inputs on which it also passed.
    flakes: int
    # Its earlier time, if it has become slower. Otherwise None.
    earlier_seconds: float | None


class Findings(NamedTuple):
    """The tests that are worth a look, the worst first."""

    slowest: list[TestSummary]
    flaky: list[TestSummary]
    slower: list[TestSummary]


class _Case(NamedTuple):
    """The history of one case. It is stored as a plain tuple, which loads faster."""

    ended_ns: int = 0
    # Goes up whenever the case runs on inputs that may have changed.
    generation: int = 0
    test_count: int = 0
    # By `marshal`: for each test's name, or "" for the case itself, its last generation, verdicts and times.
    runs: bytes = marshal.dumps({})
    # The fields of each `TestSummary` that could be among the findings.
    notable: Sequence[tuple[Any, ...]] = ()


class History:
    """The history of one project. Anyone may read it, but only the holder of the project's lock may write."""

    def __init__(self, root: str) -> None:
        self._path = f"{root}/{_PATH}"
        self._cases: dict[str, tuple[Any, ...]] = storage.load(self._path, _VERSION) or {}

    def record(self, results: Iterable[Result]) -> None:
        """Add the results of the cases that ran. One that has been added before is skipped."""
        has_changed = False
        for result in results:
            if result.ended_ns and not (result.cached or result.case.is_build):
                cache_id = result.case.cache_id
                old = _Case(*self._cases.get(cache_id, ()))
                if result.ended_ns != old.ended_ns:
                    self._cases[cache_id], has_changed = tuple(_updated(old, result)), True
        if has_changed:
            self._save()

    def keep_only(self, cache_ids: Container[str]) -> None:
        """Drop the history of all other cases."""
        kept = {cache_id: case for cache_id, case in self._cases.items() if cache_id in cache_ids}
        if len(kept) < len(self._cases):
            self._cases = kept
            self._save()

    def findings(self, cases: Iterable[Case]) -> Findings:
        """Return the slowest tests of these cases, the flaky ones, and those that have become slower."""
        known = self._cases
        rows = [row for case in cases if (own := known.get(case.cache_id)) for row in own[-1]]
        slowest = heapq.nlargest(_MAX_LISTED, rows, key=itemgetter(2))
        odd = [TestSummary(*row) for row in rows if row[3] or row[4] is not None]
        flaky = [test for test in odd if test.flakes]
        slower = [test for test in odd if test.earlier_seconds is not None]
        return Findings(
            [TestSummary(*row) for row in slowest],
            sorted(flaky, key=lambda test: -test.flakes / len(test.verdicts)),
            sorted(slower, key=lambda test: (test.earlier_seconds or 0) - test.seconds),
        )

    def _save(self) -> None:
        excess = sum(map(itemgetter(2), self._cases.values())) - _MAX_TESTS
        for cache_id in sorted(self._cases, key=lambda each: self._cases[each][0])[:-1] if excess > 0 else ():
            if excess > 0:
                excess -= _Case(*self._cases.pop(cache_id)).test_count
        with suppress(OSError):  # No verdict depends on it.
            storage.save(self._path, _VERSION, self._cases)


def _updated(old: _Case, result: Result) -> _Case:
    """Return a case's history with one more result."""
    generation = old.generation + (not result.repeats_failed_inputs)
    runs = marshal.loads(old.runs)
    if result.tests and not result.case.test_subset and (result.is_complete or not result.status.fails_run):
        present = {"", *(test.name for test in result.tests)}
        runs = {name: own for name, own in runs.items() if name in present}
    for name, letter, seconds in _new_runs(result, "" in runs):
        last_generation, verdicts, times = runs.get(name, (-1, "", []))
        # Under --repeat, every run but the last has passed.
        letters = "p" * min(result.runs - 1, MAX_RUNS) + letter
        letters = (letters[0].upper() if last_generation == generation else letters[0]) + letters[1:].upper()
        runs[name] = (
            generation,
            (verdicts + letters)[-MAX_RUNS:],
            (times + [seconds] * len(letters))[-MAX_RUNS:],
        )
    tests = [_summary(result.case.id, name, verdicts, times) for name, (_, verdicts, times) in runs.items()]
    tests.sort(key=lambda test: -test.seconds)
    notable = [
        tuple(test)
        for rank, test in enumerate(tests)
        if rank < _MAX_LISTED or test.flakes or test.earlier_seconds is not None
    ]
    return _Case(result.ended_ns, generation, len(runs), marshal.dumps(runs), notable)


def _new_runs(result: Result, has_own_history: bool) -> Iterator[tuple[str, str, float]]:
    """Yield the name, the verdict and the time of each test that ran in a result."""
    for test in result.tests if result.status is not Status.XFAILED else ():
        if test.status in _LETTERS and not test.cached:
            yield test.name, _LETTERS[test.status], test.seconds
    if (letter := _LETTERS.get(result.status)) and not any(
        test.seconds or test.cached for test in result.tests
    ):
        yield "", letter, result.seconds / result.runs
    elif letter:
        # The time of a case depends on how many of its tests were cached, so only its own failures count.
        is_own = letter != "p" and all(test.status not in ("failed", "flaky") for test in result.tests)
        if is_own or has_own_history:
            yield "", letter if is_own else "p", 0.0


def _summary(case_id: str, name: str, verdicts: str, times: Sequence[float]) -> TestSummary:
    passes = [seconds for letter, seconds in zip(verdicts, times, strict=True) if letter in "pP"]
    flakes = 0
    if len(passes) < len(times):
        stretches = map(str.lower, _SAME_INPUTS.findall(verdicts))
        flakes = sum(each.count("r") + (each.count("f") if each.strip("f") else 0) for each in stretches)
    earlier, passes = _split_at_slowdown(passes)
    seconds = _median(passes[-_RECENT_PASSES:]) if passes else times[-1]
    return TestSummary(
        printable(f"{case_id}::{name}" if name else case_id),
        verdicts.lower(),
        round(seconds, 3),
        flakes,
        earlier,
    )


def _split_at_slowdown(times: list[float]) -> tuple[float | None, list[float]]:
    """Return the median time before a test became slower, and the times since. Otherwise None, and them all.

    One slow pass is enough, since a test that has passed is cached and may not run again for a long time.
    """
    if times and times[-1] > _SLOWER_SECONDS + min(times):
        for start in range(1, len(times)):
            earlier = _median(times[:start])
            if min(times[start:]) > max(earlier * _SLOWER_FACTOR, earlier + _SLOWER_SECONDS):
                return round(earlier, 3), times[start:]
    return None, times


def _median(times: Sequence[float]) -> float:
    ordered = sorted(times)  # Importing `statistics` would cost more than the rest of this module.
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
