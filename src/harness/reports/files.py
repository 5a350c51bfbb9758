"""Writes `build/reports/`: results.json, junit.xml, index.html and the logs of what failed."""

import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from harness.cache.storage import remove_tree, write_atomically
from harness.layout import COVERAGE_REPORTS, REPORTS, SHARD_FILE, STATE
from harness.model import Ended, Event, Result
from harness.reports.junit import junit_xml
from harness.reports.page import page_html
from harness.reports.text import printable

_RESULTS_VERSION = 1


def remove_reports(root: str) -> None:
    for name in ("results.json", "junit.xml", "index.html", "logs", SHARD_FILE):
        remove_tree(f"{root}/{REPORTS}/{name}")


def remove_coverage_reports(root: str) -> None:
    for path in COVERAGE_REPORTS:
        remove_tree(f"{root}/{path}")


class ReportFiles:
    """`order` lists the ids that the reports are to hold, as they are to list them."""

    def __init__(self, root: str, order: Iterable[str]) -> None:
        self._root = root
        self._results: dict[str, Result | None] = dict.fromkeys(order)
        # If this run is killed, the last one's reports must not pass for its own.
        remove_reports(root)
        # Now, or a test that lists `build/` would find it changed by the next run.
        os.makedirs(f"{root}/{REPORTS}", exist_ok=True)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Result) and event.case.id in self._results:
            self._results[event.case.id] = event
        elif isinstance(event, Ended):
            self._write([result for result in self._results.values() if result], event)

    def _write(self, results: list[Result], ended: Ended) -> None:
        folder = f"{self._root}/{REPORTS}"
        cases = [result for result in results if not result.case.is_build]
        document = {"version": _RESULTS_VERSION, "cases": list(map(_entry, cases))}
        write_atomically(f"{folder}/results.json", json.dumps(document).encode() + b"\n")
        write_atomically(f"{folder}/junit.xml", junit_xml(self._root, cases))
        write_atomically(f"{folder}/index.html", page_html(self._root, results, ended))
        for log in {result.log for result in results if result.status.fails_run and result.log}:
            copy = folder + log.removeprefix(STATE)
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{self._root}/{log}", copy)


def _entry(result: Result) -> dict[str, Any]:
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
