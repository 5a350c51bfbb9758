"""Writes coverage as HTML: an index, a list of functions, and a page for each source file.

The pages need no script, and link to the test report in `build/reports/`. gcovr's would not do: it gives a
lambda the lines of the function around it, and cannot mark changed lines.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

from harness.coverage.changes import Changes
from harness.coverage.model import FileCoverage, Ratio, Totals, missed_ranges
from harness.events import CoverageSummary
from harness.layout import COVERAGE_PAGES, REPORT_PAGE
from harness.templates import STYLE, read_template, render, source_lines, source_page_name


def html_pages(
    root: str, files: Mapping[str, FileCoverage], summary: CoverageSummary, changes: Changes | None
) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the content of each file of the HTML report."""
    page = partial(
        render,
        project=os.path.basename(root),
        report=os.path.relpath(REPORT_PAGE, COVERAGE_PAGES),
        ratio_of=Ratio.of,
        totals_of=Totals.of,
    )
    files = dict(sorted(files.items()))
    directories: dict[str, dict[str, FileCoverage]] = defaultdict(dict)
    for path, file in files.items():
        directories[os.path.dirname(path) or "."][path] = file
    yield STYLE, read_template(STYLE)
    yield "index.html", page("coverage.html", files=files, directories=directories, summary=summary)
    yield "functions.html", page("functions.html", files=files)
    for path, file in files.items():
        content = page(
            "coverage_source.html",
            path=path,
            file=file,
            lines=source_lines(os.path.join(root, path)),
            missed=missed_ranges(file.lines),
            ref=changes and changes.ref,
            changed=set(changes.lines.get(path, ())) if changes else (),
        )
        yield source_page_name(path), content
