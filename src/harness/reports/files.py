"""Writes `build/reports/`: results.json, junit.xml, index.html, and in `logs/` the logs of what failed.

results.json is a promised format, which the harness itself never reads. It is one object:

- `version` is 1.
- `cases` has an object for each case, cached ones included, and none for builds. Its keys are `id`, `status`,
  `cached`, `reason` (why it ran), `seconds`, `message`, `log` (a path from the project's root) and `tests`
  (the `name` and `status` of each inner test).
- `problems` lists the reasons for the run to fail that no case shows. It is absent if there are none.

Each file is written atomically, at the end of the run. The last run's files are removed at the start, so a
run that is killed leaves none for CI to publish.
"""

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from harness.cache.report_directory import ReportDirectory
from harness.layout import (
    COBERTURA,
    COVERAGE_PAGE,
    COVERAGE_PAGES,
    LCOV,
    REPORTS,
    SHARD_FILE,
    STATE,
)
from harness.model import Event, Result, RunEnded
from harness.reports.junit import junit_xml
from harness.reports.page import page_html
from harness.reports.text import printable
from harness.storage import write_atomically

_RESULTS_VERSION = 1
_MAX_BACKUP_BYTES = 16 << 20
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

    def __init__(self, root: str, order: Iterable[str]) -> None:
        self._root = root
        self._results: dict[str, Result | None] = dict.fromkeys(order)
        # The logs and details of the first failures, by path, in case a later task removes `build/`.
        self._backups: dict[str, bytes] = {}
        self._backup_budget = _MAX_BACKUP_BYTES
        remove_reports(root)
        # Create it now, or a test that lists `build/` would find that changed in the next run.
        os.makedirs(f"{root}/{REPORTS}", exist_ok=True)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Result) and event.case.id in self._results:
            self._results[event.case.id] = event
            if event.status.fails_run:
                for path in filter(None, (event.log, event.details)):
                    self._back_up(path)
        elif isinstance(event, RunEnded):
            for path, content in self._backups.items():
                if not os.path.exists(f"{self._root}/{path}"):
                    write_atomically(f"{self._root}/{path}", content)
            write_reports(self._root, [result for result in self._results.values() if result], event)

    def _back_up(self, path: str) -> None:
        if self._backup_budget > 0 and path not in self._backups:
            with suppress(OSError), open(f"{self._root}/{path}", "rb") as file:
                self._backups[path] = content = file.read()
                self._backup_budget -= len(content)


def write_reports(root: str, results: Sequence[Result], ended: RunEnded) -> None:
    """Write the three reports, and copy the logs of the failures beside them."""
    cases = [result for result in results if not result.case.is_build]
    document = {"version": _RESULTS_VERSION, "cases": list(map(_json_entry, cases))}
    if ended.problems:
        document["problems"] = list(map(printable, ended.problems))
    with ReportDirectory(root, REPORTS) as directory:
        directory.write(f"{REPORTS}/results.json", json.dumps(document).encode() + b"\n")
        directory.write(f"{REPORTS}/junit.xml", junit_xml(root, cases, ended.problems))
        directory.write(f"{REPORTS}/index.html", page_html(root, results, ended))
        for log in {result.log for result in results if result.status.fails_run and result.log}:
            with suppress(FileNotFoundError), open(f"{root}/{log}", "rb") as file:
                directory.write(REPORTS + log.removeprefix(STATE), file.read())


def _json_entry(result: Result) -> dict[str, Any]:
    """Return a case's object for results.json."""
    return {
        "id": result.case.id,
        "status": result.status,
        "cached": result.cached,
        "reason": printable(result.reason),
        "seconds": round(result.seconds, 3),
        "message": printable(result.message),
        "log": result.log,
        "tests": [{"name": printable(name), "status": status} for name, status in result.tests],
    }
