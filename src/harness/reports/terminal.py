"""Reports a run to a person: a progress bar on a terminal, plain lines elsewhere, and a closing summary."""

import os
import re
import sys
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from harness.events import CoverageSummary, Event, RerunCommand, Result, RunEnded, TaskStarted
from harness.layout import COVERAGE_PAGE
from harness.model import Status
from harness.text import printable, read_log

if TYPE_CHECKING:
    from harness.reports.progress import ProgressBar

# The bar appears after this delay. A shorter run would be over before rich had been imported.
_BAR_DELAY_SECONDS = 0.3
# These are not printed as they arrive, but grouped at the end: one cause often hits many tasks.
_GROUPED_STATUSES = (Status.BLOCKED, Status.NOT_RUN, Status.SKIPPED)
_MAX_FILES_LISTED = 30


class TerminalReporter:
    """The reporter that prints to standard output. Close it even if the run ends in an exception.

    `total` is the number of tasks.
    """

    def __init__(self, root: str, total: int, verbose: bool, rerun: RerunCommand) -> None:
        self._root = root
        self._total = total
        self._verbose = verbose
        self._rerun = rerun
        self._is_terminal = sys.stdout.isatty()
        self._results: list[Result] = []
        self._running: dict[str, None] = {}
        self._failures = 0
        # The timer starts the bar on a thread of its own.
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._bar: ProgressBar | None = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, RunEnded):
            self.close()
            self._print(
                [
                    *self._grouped_lines(),
                    *_coverage_lines(event.coverage),
                    summary_line(self._results, event.seconds),
                ]
            )
            return
        if isinstance(event, Result) and event.cached and not (event.reason or self._verbose or self._timer):
            self._results.append(event)  # There is nothing to print, and no bar to move.
            return
        with self._lock:
            if isinstance(event, TaskStarted):
                self._running[event.case.id] = None
                if self._is_terminal and self._timer is None:
                    self._timer = threading.Timer(_BAR_DELAY_SECONDS, self._show_bar)
                    self._timer.start()
            else:
                self._running.pop(event.case.id, None)
                self._results.append(event)
                self._failures += event.status.fails_run
                self._print(self._describe(event))
            self._update_bar()

    def close(self) -> None:
        """Remove the progress bar, or keep it from appearing."""
        if self._timer:
            self._timer.cancel()
            self._timer.join()
        if self._bar:
            self._bar.close()
            self._bar = None

    def _show_bar(self) -> None:
        from harness.reports.progress import ProgressBar

        with self._lock:
            self._bar = ProgressBar(self._total)
            self._update_bar()

    def _update_bar(self) -> None:
        if self._bar:
            self._bar.update(len(self._results), self._failures, list(self._running))

    def _print(self, lines: Sequence[str]) -> None:
        if lines and self._bar:
            self._bar.print(_safe_text(lines))
        elif lines:
            print_lines(lines)

    def _describe(self, result: Result) -> list[str]:
        """Return the lines to print for a result as it arrives.

        A pass is shown only with -v, or if it ran and the output is no terminal.
        """
        if result.status in _GROUPED_STATUSES:
            return []
        if result.status is Status.PASSED and not self._verbose and (result.cached or self._is_terminal):
            return []
        title = f"{result.status.upper()} {result.case.id}"
        output = read_log(self._root, result.log) if self._verbose and result.reason else result.excerpt
        shown = [f"  | {line}" for line in output.splitlines()]
        if result.status is Status.PASSED:
            return [f"{title}  ({'cached' if result.cached else f'{result.seconds:.2f} s'})", *shown]
        if result.status is Status.XFAILED:
            return [f"{title}  ({result.case.xfail})", *shown]

        lines = result.message.splitlines()
        if lines and lines[0].startswith("("):
            title += f"  {lines.pop(0)}"
        lines += [f"{label}: {path}" for label, path in result.attachments if path not in result.message]
        return [
            title,
            *(f"  {line}" for line in lines),
            *shown,
            f"  rerun:  {self._rerun.for_result(result)}",
        ]

    def _grouped_lines(self) -> list[str]:
        """Return one line for all the blocked, skipped or cut-off tasks that have the same message."""
        groups: dict[tuple[Status, str], list[Result]] = {}
        for result in self._results:
            # The reason for skipping a configured build shows in the cases that need it.
            if result.status in _GROUPED_STATUSES and not (
                result.case.is_configured and result.status is Status.SKIPPED
            ):
                groups.setdefault((result.status, result.message), []).append(result)
        lines = []
        for (status, message), results in groups.items():
            named = [result for result in results if not result.case.is_build] or results
            who = f"{len(named)} {'builds' if named[0].case.is_build else 'cases'}"
            lines.append(f"{status.upper()} {named[0].case.id if len(named) == 1 else who}: {message}")
        return lines


def summary_line(results: Sequence[Result], seconds: float) -> str:
    """Return the last line, which counts the cases and the inner tests by status.

    Builds are counted only if they fail the run, or if there are no cases.
    """
    cases = [result for result in results if not result.case.is_build]
    counts = Counter(result.status for result in cases)
    words = [f"{counts[status]} {status.replace('_', ' ')}" for status in Status if counts[status]]
    if cached := sum(result.cached for result in cases):
        words[0] += f" ({cached} cached)"
    builds = Counter(
        "up to date" if result.cached else result.status.replace("_", " ")
        for result in results
        if result.case.is_build and (result.status.fails_run or not cases)
    )
    words += [f"{count} {'builds' if count > 1 else 'build'} {state}" for state, count in builds.items()]
    tests = Counter(test.status for result in cases for test in result.tests)
    inner = ", ".join(f"{count} {status}" for status, count in tests.most_common())
    line = f"{', '.join(words) or 'no case'} in {seconds:.2f} s"
    return f"{line}; inner tests: {inner}" if tests else line


def print_lines(lines: Iterable[str]) -> None:
    """Print lines that may hold a test's output."""
    sys.stdout.write(_safe_text(lines) + "\n")
    sys.stdout.flush()


def _safe_text(lines: Iterable[str]) -> str:
    return without_commands(printable("\n".join(lines)))


def is_github_actions() -> bool:
    """Return whether this process runs in a job of GitHub Actions."""
    return os.environ.get("GITHUB_ACTIONS") == "true"


def without_commands(text: str) -> str:
    """Return a text in which the runner of GitHub Actions finds no command, if that is what reads it.

    It takes any line that starts with `::`, or holds `##[`, for one. A test could so fake an annotation.
    """
    if not is_github_actions():
        return text
    return re.sub(r"(?:^|(?<=[\r\n]))([^\S\r\n]*)::", r"\1| ::", text).replace("##[", "## [")


def _coverage_lines(summary: CoverageSummary | None) -> Iterator[str]:
    if summary is None:
        return
    yield from (f"warning: coverage: {warning}" for warning in summary.warnings)
    if summary.totals:
        yield f"coverage: {summary.totals}, in {COVERAGE_PAGE}"
    if summary.changed:
        yield f"coverage: {summary.changed}"
    for path, ranges in summary.missed[:_MAX_FILES_LISTED]:
        numbers = (f"{first}-{last}" if last > first else str(first) for first, last in ranges)
        yield f"  {path} did not run {', '.join(numbers)}"
    if len(summary.missed) > _MAX_FILES_LISTED:
        yield f"  and {len(summary.missed) - _MAX_FILES_LISTED} more files"
    if summary.failure:
        yield f"FAILED coverage: {summary.failure}"
