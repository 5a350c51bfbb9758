"""Makes index.html: the template `page.html` with a run's results embedded as JSON, which its script shows.

A run with nothing to do writes the page too, and has no time to import a template engine.

The <script> element `run` holds the object that `page_html` builds. The element `details-N` holds the details
of row N: a list of `[label, path, text]` for the task's attachments and its log.

Details are stored when a task runs, so that later runs can copy them for a cache hit. They lie in
`build/harness/details/ID.details`, as that JSON in a `storage` file of `_DETAILS_VERSION`. If the file is
missing, damaged or of another version, the row shows only the path of its log.
"""

import os
import time
from collections.abc import Iterator, Sequence

from harness.layout import COVERAGE_PAGE, REPORTS
from harness.model import Ended, Result, Status
from harness.reports.details import load_details, script_json
from harness.reports.text import printable

_DATA_PLACEHOLDER = b"<!-- data -->"
# Past this total, a row has only the path of its log. Failures come first, so they are the last to be cut.
_MAX_DETAIL_BYTES = 32 << 20
# The order of the rows: the causes of a failed run come before their consequences.
_ORDER = (
    *(Status.FAILED, Status.CRASHED, Status.TIMEOUT, Status.XPASSED, Status.BLOCKED, Status.NOT_RUN),
    *(Status.FLAKY, Status.XFAILED, Status.SKIPPED, Status.PASSED),
)
_RANKS = {status: rank for rank, status in enumerate(_ORDER)}


def page_html(root: str, results: Sequence[Result], ended: Ended) -> bytes:
    """Return the page for these results, of both cases and builds, with the failures first."""
    ordered = sorted(results, key=lambda result: _RANKS[result.status])
    coverage = ended.coverage and [printable(ended.coverage.totals), os.path.relpath(COVERAGE_PAGE, REPORTS)]
    run = {
        "project": printable(os.path.basename(root)),
        "ended": time.strftime("%Y-%m-%d %H:%M:%S %Z"),
        "seconds": round(ended.seconds, 2),
        "statuses": [[status, status.fails_run] for status in _ORDER],
        "coverage": coverage,
        "problems": list(map(printable, ended.problems)),
        "rows": list(map(_row, ordered)),
    }
    with open(f"{os.path.dirname(__file__)}/page.html", "rb") as file:
        before, _, after = file.read().partition(_DATA_PLACEHOLDER)
    return b"".join(
        [before, _script_element(b"run", script_json(run)), *_detail_elements(root, ordered), after]
    )


def _row(result: Result) -> list[object]:
    """Return the fields of a row, in the order in which `page.html` unpacks them."""
    texts = map(printable, (result.case.id, result.status, result.reason, result.message, result.log))
    tests = [(printable(name), status) for name, status in result.tests]
    return [*texts, round(result.seconds, 2), result.cached, result.case.is_build, tests]


def _script_element(name: bytes, data: bytes) -> bytes:
    return b'<script type="application/json" id="%s">%s</script>\n' % (name, data)


def _detail_elements(root: str, results: Sequence[Result]) -> Iterator[bytes]:
    """Yield a <script> element for each result that has details, until the limit is reached."""
    budget = _MAX_DETAIL_BYTES
    for number, result in enumerate(results):
        if budget > 0 and result.details and (data := load_details(root, result)):
            budget -= len(data)
            yield _script_element(b"details-%d" % number, data)
