"""Judges a run as a whole."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

from harness.commands.exits import FAILURE, INTERRUPTED, SUCCESS
from harness.model import CoverageSummary, Ended, Result, Status


class RunResult(NamedTuple):
    status: int
    results: Sequence[Result] = ()
    ended: Ended = Ended(0.0)


def judge_run(
    results: Sequence[Result],
    seconds: float,
    coverage: CoverageSummary | None,
    problems: Sequence[str],
    is_interrupted: bool,
) -> RunResult:
    """Print the `problems`, and add those that the terminal has shown in its own way."""
    for problem in problems:
        print(f"{problem}, so the run fails.", file=sys.stderr)
    failed = [result for result in results if result.status.fails_run]
    problems = list(problems)
    if all(result.case.is_build for result in failed):
        problems += [f"{result.case.id} is {result.status}: {result.message}" for result in failed]
        if is_interrupted:
            problems.append("The run was interrupted")
    if coverage and coverage.objection:
        problems.append(f"Coverage: {coverage.objection}")
    status = FAILURE if failed or problems else SUCCESS
    return RunResult(INTERRUPTED if is_interrupted else status, results, Ended(seconds, coverage, problems))


def selection_problems(results: Sequence[Result], arguments: Sequence[str], may_all_skip: bool) -> list[str]:
    """Say what was asked for and did not run. `arguments` are those after `--`."""
    if unmatched := _unmatched(results, arguments):
        return [f"'{unmatched[0]}' selects no test"]
    judged = [result for result in results if not result.case.is_build] or results
    if not may_all_skip and all(result.status is Status.SKIPPED for result in judged):
        return ["Everything that was selected was skipped"]
    return []


def _unmatched(results: Sequence[Result], arguments: Sequence[str]) -> list[str]:
    """Return the names that were asked for, and the runners' arguments, that select no test of any case."""
    missed = {name for result in results for name in result.unmatched}
    for result in results if missed else ():
        asked = [*result.case.tests, " ".join(arguments)] if result.tests else result.case.tests
        missed -= set(asked).difference(result.unmatched)
    return sorted(missed)
