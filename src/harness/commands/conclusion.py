"""Judges a run as a whole."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

from harness.commands.exits import FAILURE, INTERRUPTED, SUCCESS
from harness.model import CoverageSummary, Ended, Result, Status


class RunResult(NamedTuple):
    """How a run ended: its exit status, its tasks' results, and the last event for the reporters."""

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
    """Print the `problems`, and return the run's exit status and its last event.

    The event also lists the problems that the terminal has shown in its own way, but that no case would show
    in the report files: a failed build, an interrupt, or a coverage failure.
    """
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
    """Return the reasons to fail a run that did not test what was asked: nothing matched, or all was skipped.

    `arguments` are those after `--`.
    """
    if unmatched := _unmatched(results, arguments):
        return [f"'{unmatched[0]}' selects no test"]
    judged = [result for result in results if not result.case.is_build] or results
    if not may_all_skip and all(result.status is Status.SKIPPED for result in judged):
        return ["Everything that was selected was skipped"]
    return []


def _unmatched(results: Sequence[Result], arguments: Sequence[str]) -> list[str]:
    """Return the test names, and the runners' arguments, that select no test in any case."""
    missed = {name for result in results for name in result.unmatched}
    # A name that one case lacks is fine if another case has it.
    for result in results if missed else ():
        asked = [*result.case.tests, " ".join(arguments)] if result.tests else result.case.tests
        missed -= set(asked).difference(result.unmatched)
    return sorted(missed)
