"""Makes index.html: the template `page.html` with a run's results embedded as JSON, which its script shows.

A run with nothing to do writes the page too, and has no time to import a template engine.

The <script> element `run` holds the object that `page_html` builds. The element `details-N` holds the details
of row N: a list of `[label, path, text]` for the task's attachments and its log.

Details are stored when a task runs, so that later runs can copy them for a cache hit. They lie in
`build/harness/details/ID.details`, as that JSON in a `storage` file of `_DETAILS_VERSION`. If the file is
missing, damaged or of another version, the row shows only the path of its log.
"""

import json
import os
import time
from collections.abc import Iterator, Sequence
from typing import Any

from harness import storage
from harness.layout import COVERAGE_PAGE, REPORTS, STATE, id_to_path
from harness.masking import Masks
from harness.model import Result, RunEnded, Status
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

_DETAILS_VERSION = "1"
_MAX_FILE_BYTES = 64 << 10


def page_html(root: str, results: Sequence[Result], ended: RunEnded) -> bytes:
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
        [before, _script_element(b"run", _script_json(run)), *_detail_elements(root, ordered), after]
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


def _script_json(value: Any) -> bytes:
    """Return JSON that is safe inside a <script> element, whatever its strings hold."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c").encode()


def save_details(root: str, result: Result, masks: Masks) -> str:
    """Read a result's attachments and log, and store them as its details, with secrets masked.

    Return the path of the details, or "" if there are no attachments and the log is empty.
    """
    files = [*result.attachments, ("log", result.log)]
    sections = [
        (printable(label), printable(path), masks.masked(_read_head_and_tail(os.path.join(root, path))))
        for label, path in files
    ]
    if not result.attachments and not sections[-1][-1]:
        return ""
    return write_details(root, result.case.cache_id, sections)


def write_details(root: str, cache_id: str, sections: Any) -> str:
    """Store sections of `[label, path, text]` as the details of a task, and return their path."""
    path = f"{STATE}/details/{id_to_path(cache_id)}.details"
    storage.save(f"{root}/{path}", _DETAILS_VERSION, _script_json(sections))
    return path


def load_details(root: str, result: Result) -> bytes:
    """Return a result's details as JSON for the page. They are empty if it has none, or they are lost."""
    if not result.details:
        return b""
    return storage.load(f"{root}/{result.details}", _DETAILS_VERSION) or b""


def _read_head_and_tail(path: str) -> str:
    """Return a file's text, without the middle if it is long. A directory or a missing file gives ""."""
    try:
        with open(path, "rb") as file:
            content = file.read(_MAX_FILE_BYTES // 2)
            left_out = max(0, os.fstat(file.fileno()).st_size - _MAX_FILE_BYTES)
            file.seek(left_out, os.SEEK_CUR)
            if left_out:
                content += b"\n[%d bytes left out]\n" % left_out
            content += file.read(_MAX_FILE_BYTES // 2)
    except OSError:
        return ""
    return printable(content.decode(errors="surrogateescape"))
