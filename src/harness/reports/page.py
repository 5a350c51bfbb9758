"""Makes index.html: the page's template, styles and script in one file, with a run's results as JSON.

A run with nothing to do writes the page too, and has no time to import a template engine.

The <script> element `run` holds the object that `page_html` builds, and `details-N` the details of row N. A
link is relative to the page, and leads only to a file that is published with it.
"""

import os
import time
from collections.abc import Container, Iterator, Sequence
from typing import Any
from urllib.parse import quote

from harness.events import CoverageSummary, RerunCommand, Result, RunEnded
from harness.layout import COVERAGE_PAGE, COVERAGE_PAGES, REPORTS, published_path
from harness.model import Status
from harness.reports.details import load_details, script_json
from harness.reports.history import MAX_RUNS, Findings
from harness.templates import STYLE, read_template, source_page_name
from harness.text import printable

# Past this total, a row has no details. Failures come first, so they are the last to be cut.
_MAX_DETAIL_BYTES = 32 << 20
# The order of the rows: the causes of a failed run come before their consequences.
_ORDER = (
    *(Status.FAILED, Status.CRASHED, Status.TIMEOUT, Status.XPASSED, Status.BLOCKED, Status.NOT_RUN),
    *(Status.FLAKY, Status.XFAILED, Status.SKIPPED, Status.PASSED),
)
_RANKS = {status: rank for rank, status in enumerate(_ORDER)}


def page_html(
    root: str,
    results: Sequence[Result],
    ended: RunEnded,
    rerun: RerunCommand,
    published: Container[str],
    findings: Findings,
) -> list[bytes]:
    """Return the parts of the page for these results, of both cases and builds, with the failures first.

    `published` are the logs and the evidence that lie beside the page, and are not empty.
    """
    ordered = sorted(results, key=lambda result: _RANKS[result.status])
    run = {
        "project": printable(os.path.basename(root)),
        "ended": time.strftime("%Y-%m-%d %H:%M:%S %Z"),
        "seconds": round(ended.seconds, 2),
        "statuses": [[status, status.fails_run] for status in _ORDER],
        "coverage": ended.coverage and _coverage(ended.coverage),
        "problems": list(map(printable, ended.problems)),
        "rerun": {name: list(map(printable, words)) for name, words in rerun._asdict().items()},
        "history": findings._asdict() | {"runs": MAX_RUNS},
        "rows": [_row(result, published) for result in ordered],
    }
    before, _, after = _read("page.html").partition(b"<!-- content -->")
    return [
        before.replace(b"/* styles */", read_template(STYLE) + _read("page.css")),
        _script_element(b"run", script_json(run)),
        *_detail_elements(root, ordered),
        b"<script>\n%s</script>" % _read("page.js"),
        after,
    ]


def _read(name: str) -> bytes:
    with open(f"{os.path.dirname(__file__)}/{name}", "rb") as file:
        return file.read()


def _coverage(summary: CoverageSummary) -> dict[str, Any]:
    pages = os.path.relpath(COVERAGE_PAGES, REPORTS)
    return {
        "totals": summary.totals,
        "link": os.path.relpath(COVERAGE_PAGE, REPORTS),
        "warnings": list(map(printable, summary.warnings)),
        "changed": printable(summary.changed),
        "missed": [
            (printable(path), f"{pages}/{source_page_name(path)}", own) for path, own in summary.missed
        ],
    }


def _row(result: Result, published: Container[str]) -> list[object]:
    """Return the fields of a row, in the order in which `page.js` unpacks them. The last holds rare ones."""
    case = result.case
    more: dict[str, object] = {}
    if case.is_build:
        more |= {"isBuild": True, "isConfigured": case.is_configured}
    if result.tests:
        more["tests"] = [
            (printable(each.name), each.status, each.seconds, printable(each.message))
            for each in result.tests
        ]
    if result.status is not Status.PASSED:
        files = [("log", result.log, result.log)] if result.log in published else []
        files += result.evidence
        more |= {
            "message": printable(result.message),
            "xfail": printable(case.xfail),
            "isComplete": result.is_complete,
            "causes": [
                (printable(each.test), *each[1:3], printable(f"{each.file}:{each.line}"))
                for each in result.causes
            ],
            "files": [
                (
                    printable(label),
                    printable(original),
                    quote(os.fsencode(published_path(copy))) if copy in published else "",
                )
                for label, original, copy in files
            ],
        }
    return [
        printable(case.id),
        result.status,
        round(result.seconds, 2),
        result.cached,
        printable(result.reason),
        more,
    ]


def _script_element(name: bytes, data: bytes) -> bytes:
    return b'<script type="application/json" id="%s">%s</script>\n' % (name, data)


def _detail_elements(root: str, results: Sequence[Result]) -> Iterator[bytes]:
    """Yield a <script> element for each result that has details, until the limit is reached."""
    budget = _MAX_DETAIL_BYTES
    for number, result in enumerate(results):
        if budget > 0 and result.details and (data := load_details(root, result)):
            budget -= len(data)
            yield _script_element(b"details-%d" % number, data)
