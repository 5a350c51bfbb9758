"""Reports failures to GitHub Actions: as annotations, and in the step's summary.

An annotation is a workflow command on standard output. The summary is Markdown in the file that
GITHUB_STEP_SUMMARY names.
"""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress

from harness.events import Cause, Event, RerunCommand, Result, RunEnded
from harness.model import Status
from harness.reports.causes import causes_of
from harness.reports.terminal import summary_line, without_commands
from harness.text import printable

# GitHub shows only some of the annotations, and drops a summary of over 1 MiB.
_MAX_FAILURES, _MAX_TEXT_LENGTH = 50, 2000


class GitHubReporter:
    """The reporter that annotates each failure and flaky test, and appends to the summary, as a run ends.

    `earlier` are results that the same command has reported already.
    """

    def __init__(self, root: str, rerun: RerunCommand, earlier: Sequence[Result] = ()) -> None:
        self._root, self._rerun = root, rerun
        self._reported = {result.case.id for result in earlier}
        self._results: list[Result] = []

    def __call__(self, event: Event) -> None:
        if isinstance(event, Result):
            self._results.append(event)
        elif isinstance(event, RunEnded):
            failures = list(self._failures())
            for result, cause in failures[:_MAX_FAILURES]:
                text = (
                    cause.text
                    if cause.summary in " ".join(cause.text.split())
                    else f"{cause.summary}\n{cause.text}"
                )
                level = "warning" if _is_flaky(result, cause) else "error"
                _annotate(level, text, title=_title(result, cause), **self._place(cause))
            for problem in event.problems:
                _annotate("error", problem, title="The run failed")
            for warning in event.coverage.warnings if event.coverage else ():
                _annotate("warning", warning, title="Coverage")
            if path := os.environ.get("GITHUB_STEP_SUMMARY"):
                with suppress(OSError), open(path, "a", encoding="utf-8") as file:
                    file.writelines(f"{block}\n\n" for block in self._summary(failures, event))

    def _failures(self) -> Iterator[tuple[Result, Cause]]:
        """Yield what failed, then what was flaky, and last one task for each reason why tasks did not run."""
        results = [result for result in self._results if result.case.id not in self._reported]
        causes = [(result, cause) for result in results for cause in result.causes]
        yield from sorted(causes, key=lambda pair: _is_flaky(*pair))
        others = {result.message: result for result in reversed(results) if not result.causes}
        yield from ((result, cause) for result in reversed(others.values()) for cause in causes_of(result))

    def _place(self, cause: Cause) -> dict[str, str]:
        """Return an annotation's `file` and `line`. The path starts at the repository, not at the project."""
        workspace = os.path.realpath(os.environ.get("GITHUB_WORKSPACE") or self._root)
        path = os.path.join(self._root, cause.file).removeprefix(f"{workspace}/")
        return (
            {"file": cause.file if os.path.isabs(path) else path, "line": str(cause.line)}
            if cause.file
            else {}
        )

    def _summary(self, failures: Sequence[tuple[Result, Cause]], ended: RunEnded) -> Iterator[str]:
        """Yield the blocks of the summary. Each is one line of HTML, in which Markdown means nothing."""
        has_failed = ended.problems or any(result.status.fails_run for result in self._results)
        yield f"<h3>{_html(os.path.basename(self._root))}: {'failed' if has_failed else 'passed'}</h3>"
        lines = [summary_line(self._results, ended.seconds)] if self._results else []
        if coverage := ended.coverage:
            lines += [f"Coverage: {each}" for each in (coverage.totals, coverage.changed) if each]
        yield from (f"<p>{_html(line)}</p>" for line in (*lines, *ended.problems))
        for result, cause in failures[:_MAX_FAILURES]:
            place = f"{cause.file}:{cause.line}\n" if cause.file else ""
            heading = f"<code>{_html(_title(result, cause))}</code>: {_html(cause.summary)}"
            blocks = (
                f"<pre>{_html(each)}</pre>" for each in (place + cause.text, self._rerun.for_result(result))
            )
            yield f"<details><summary>{heading}</summary>{''.join(blocks)}</details>"
        if len(failures) > _MAX_FAILURES:
            yield f"<p>{len(failures) - _MAX_FAILURES} more are in the test report.</p>"


def _is_flaky(result: Result, cause: Cause) -> bool:
    statuses = (test.status for test in result.tests if test.name == cause.test)
    return result.status is Status.FLAKY or "flaky" in statuses


def _title(result: Result, cause: Cause) -> str:
    status = (
        "flaky" if _is_flaky(result, cause) else "failed" if cause.test else result.status.replace("_", " ")
    )
    return f"{result.case.id}{cause.test and '::'}{cause.test} {status}"


def _annotate(level: str, message: str, **properties: str) -> None:
    def escaped(text: str, special: str) -> str:
        text = without_commands(printable(text)[:_MAX_TEXT_LENGTH])
        return re.sub(f"[%\r\n{special}]", lambda found: f"%{ord(found[0]):02X}", text)

    listed = ",".join(f"{name}={escaped(value, ':,')}" for name, value in properties.items())
    sys.stdout.write(f"::{level} {listed}::{escaped(message, '')}\n")


def _html(text: str) -> str:
    from html import escape

    return escape(printable(text)[:_MAX_TEXT_LENGTH]).replace("\r", "").replace("\n", "&#10;")
