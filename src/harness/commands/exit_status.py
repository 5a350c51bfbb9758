"""Decides how a command ends: turns errors, signals and a run's results into an exit status."""

import errno
import io
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from harness.errors import HarnessError
from harness.events import CoverageSummary, RerunCommand, Result, RunEnded
from harness.model import Status

# docs/commands.md promises these.
SUCCESS = 0
FAILURE = 1
BAD_USAGE = 2
INTERRUPTED = 130


def run_reporting_errors(command: Callable[[], int]) -> int:
    """Call a command and return its exit status, with a message and no traceback for an expected error.

    This is the one place where a `HarnessError`, an `OSError` or Ctrl-C becomes a message.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = command()
        sys.stdout.flush()
    except HarnessError as error:
        print(error, file=sys.stderr)
        return BAD_USAGE
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output again as it exits, which would fail the same way.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILURE
    except UnicodeEncodeError as error:
        print(f"{error.object!a} cannot be a path in this locale. Set PYTHONUTF8=1.", file=sys.stderr)
        return BAD_USAGE
    except OSError as error:
        with suppress(OSError):  # Standard error may itself be on the full disk.
            print(_describe_os_error(error), file=sys.stderr)
        return FAILURE
    return status


def _describe_os_error(error: OSError) -> str:
    if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"the harness cannot go on: {error}"
    what = f"cannot write {error.filename or 'its output'}: {error.strerror}"
    return f"the disk is full, so the harness {what}. Free some space, and run again."


@contextmanager
def stop_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` on the first Ctrl-C, SIGTERM or SIGHUP, so that the reports can still be written.

    A second signal has its usual effect.
    """
    previous = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    if previous[signal.SIGHUP] == signal.SIG_IGN:  # Under nohup.
        del previous[signal.SIGHUP]

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def handle(*_: object) -> None:
        restore()
        stop()

    for number in previous:
        signal.signal(number, handle)
    try:
        yield
    finally:
        restore()


class RunResult(NamedTuple):
    """How a run ended: its exit status, its tasks' results, and the last event for the reporters."""

    status: int
    results: Sequence[Result] = ()
    ended: RunEnded = RunEnded(0.0)
    rerun: RerunCommand = RerunCommand()


def judge_run(
    results: Sequence[Result],
    seconds: float,
    coverage: CoverageSummary | None,
    problems: Sequence[str],
    is_interrupted: bool,
) -> RunResult:
    """Print the `problems`, and return the run's exit status and its last event.

    The event also lists the problems that the terminal has shown in its own way, but that no task would show
    in the report files: an interrupt, or a coverage failure.
    """
    for problem in problems:
        print(f"{problem}, so the run fails.", file=sys.stderr)
    failed = any(result.status.fails_run for result in results)
    problems = list(problems)
    if is_interrupted and not any(result.status.fails_run and not result.case.is_build for result in results):
        problems.append("The run was interrupted")
    if coverage and coverage.failure:
        problems.append(f"Coverage: {coverage.failure}")
    status = FAILURE if failed or problems else SUCCESS
    return RunResult(
        INTERRUPTED if is_interrupted else status, results, RunEnded(seconds, coverage, problems)
    )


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
