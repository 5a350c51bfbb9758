"""Writes `build/reports/`: results.json, junit.xml, index.html, and in `logs/` the evidence of failures.

results.json is a promised format, which the harness itself never reads. It is one object:

- `version` is 1.
- `cases` has an object for each case, cached ones included. Its keys are `id`, `status`, `cached`, `reason`
  (why it ran), `seconds`, `message`, `log` (a path from the project's root) and `tests` (the `name`,
  `status`, `seconds` and `message` of each inner test).
- `builds` has the same for each build. It is absent if there are none.
- `problems` lists the reasons for the run to fail that no case shows. It is absent if there are none.

Each file is written atomically, at the end of the run. The last run's files are removed at the start, so a
run that is killed leaves none for CI to publish.
"""

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

from harness.cache.report_directory import ReportDirectory
from harness.events import Event, RerunCommand, Result, RunEnded
from harness.layout import (
    COBERTURA,
    COVERAGE_PAGE,
    COVERAGE_PAGES,
    LCOV,
    REPORT_PAGE,
    REPORTS,
    SHARD_FILE,
    published_path,
)
from harness.model import Status
from harness.reports.history import History
from harness.reports.junit import junit_xml
from harness.reports.page import page_html
from harness.storage import read_blocks, write_atomically
from harness.text import printable

_RESULTS_VERSION = 1
_MAX_FILES_HELD = 100
_REPORT_NAMES = ("results.json", "junit.xml", "index.html")


def remove_reports(root: str, *, whole: bool = True) -> None:
    """Remove an earlier run's reports. Unless `whole`, its logs and a shard's report stay.

    A file there that the harness did not write is never deleted. If it has a report's name, it is set aside.
    """
    with ReportDirectory(root, REPORTS) as directory:
        names = list(_REPORT_NAMES)
        if whole:
            directory.clear()
            names.append(SHARD_FILE)
        directory.vacate(f"{REPORTS}/{name}" for name in names)


def remove_coverage_reports(root: str) -> None:
    """Remove an earlier run's coverage reports, with the same care as `remove_reports`."""
    with ReportDirectory(root, COVERAGE_PAGES) as directory:
        directory.clear()
        directory.vacate([LCOV, COBERTURA, COVERAGE_PAGE])


class FileReporter:
    """The reporter that writes the files when the run ends. Creating it removes the last run's.

    `order` lists the ids of the tasks to report, in the order in which to list them.
    """

    def __init__(self, root: str, order: Iterable[str], rerun: RerunCommand) -> None:
        self._root, self._rerun = root, rerun
        self._results: dict[str, Result | None] = dict.fromkeys(order)
        # The first failures' files are held open, so that they outlast a later task that removes `build/`.
        self._held: dict[str, BinaryIO] = {}
        remove_reports(root)
        # Create it now, or a test that lists `build/` would find that changed in the next run.
        os.makedirs(f"{root}/{REPORTS}", exist_ok=True)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Result) and event.case.id in self._results:
            self._results[event.case.id] = event
            for path in (*_published_files(event), event.details) if event.causes else ():
                if path and path not in self._held and len(self._held) < _MAX_FILES_HELD:
                    with suppress(OSError):
                        self._held[path] = open(f"{self._root}/{path}", "rb")  # noqa: SIM115
        elif isinstance(event, RunEnded):
            for path, file in self._held.items():
                with file:
                    if not os.path.exists(f"{self._root}/{path}"):
                        write_atomically(f"{self._root}/{path}", read_blocks(file))
            results = [result for result in self._results.values() if result]
            write_reports(self._root, results, event, self._rerun)


def write_reports(root: str, results: Sequence[Result], ended: RunEnded, rerun: RerunCommand) -> None:
    """Add the results to the history, write the three reports, and copy the evidence beside them."""
    history = History(root)
    history.record(results)
    with ReportDirectory(root, REPORTS) as directory:
        published = set()
        for path in {
            path
            for result in results
            if result.status is not Status.PASSED
            for path in _published_files(result)
        }:
            with suppress(FileNotFoundError), open(f"{root}/{path}", "rb") as file:
                directory.write(f"{REPORTS}/{published_path(path)}", read_blocks(file))
                published.update([path] if file.tell() else [])
        findings = history.findings(result.case for result in results)
        directory.write(f"{REPORTS}/results.json", _results_json(results, ended))
        directory.write(f"{REPORTS}/junit.xml", junit_xml(root, results, ended.problems))
        directory.write(REPORT_PAGE, page_html(root, results, ended, rerun, published, findings))


def _published_files(result: Result) -> list[str]:
    """Return the paths of the log and the evidence of a task that failed or was flaky."""
    paths = [result.log, *(each.copy for each in result.evidence)]
    return list(filter(None, paths)) if result.causes or result.status.fails_run else []


def _results_json(results: Sequence[Result], ended: RunEnded) -> bytes:
    cases = [result for result in results if not result.case.is_build]
    builds = [result for result in results if result.case.is_build]
    document = {"version": _RESULTS_VERSION, "cases": list(map(_json_entry, cases))}
    problems = list(ended.problems)
    if not any(result.status.fails_run for result in cases):
        problems += [
            f"{each.case.id} is {each.status}: {each.message}" for each in builds if each.status.fails_run
        ]
    if builds:
        document["builds"] = list(map(_json_entry, builds))
    if problems:
        document["problems"] = list(map(printable, problems))
    return json.dumps(document, check_circular=False).encode() + b"\n"


def _json_entry(result: Result) -> dict[str, Any]:
    """Return a task's object for results.json."""
    return {
        "id": result.case.id,
        "status": result.status,
        "cached": result.cached,
        "reason": printable(result.reason),
        "seconds": round(result.seconds, 3),
        "message": printable(result.message),
        "log": result.log,
        "tests": [
            {"name": printable(name), "status": status, "seconds": seconds, "message": printable(message)}
            for name, status, seconds, message, _ in result.tests
        ],
    }
