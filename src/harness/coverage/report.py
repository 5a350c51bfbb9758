"""Merges the measurements of a run's cases into its coverage reports, and judges them."""

import math
from collections.abc import Iterable

from harness.coverage.files import CoverageError, Ratio
from harness.coverage.formats import write_reports
from harness.coverage.native import native_coverage
from harness.coverage.python import python_coverage
from harness.coverage.scope import Scope
from harness.coverage.store import Measurement
from harness.coverage.tracing import Arcs
from harness.model import CoverageSummary


def report(
    scope: Scope, measurements: Iterable[Measurement], notes: Iterable[str], least: float | None, jobs: int
) -> CoverageSummary:
    """`notes` are the .gcno files of the run's builds, and `least` is `fail_under` if it is judged."""
    arcs: Arcs = {}
    counters: dict[str, list[bytes]] = {path: [] for path in notes}
    for measurement in measurements:
        for path, own in measurement.arcs.items():
            arcs.setdefault(path, set()).update(own)
        for path, content in measurement.counters.items():
            counters.setdefault(path.removesuffix(".gcda") + ".gcno", []).append(content)
    sources = scope.sources()
    try:
        # A script that ran need not end in .py.
        files = python_coverage(
            scope.root, sorted({*(path for path in sources if path.endswith(".py")), *arcs}), arcs
        )
        files |= native_coverage(
            scope, [path for path in sources if not path.endswith(".py")], counters, jobs
        )
        files = {path: file for path, file in files.items() if file.lines}
        if not files:
            raise CoverageError(
                "the report is empty: no file of `coverage.include` holds Python, C or C++ code."
            )
        write_reports(scope.root, files)
    except CoverageError as error:
        return CoverageSummary("", str(error))
    lines = Ratio.of(count for file in files.values() for count in file.lines.values())
    branches = Ratio.of(count for file in files.values() for own in file.branches.values() for count in own)
    return CoverageSummary(f"lines {lines}, branches {branches}", _objection(lines, least))


def _objection(lines: Ratio, least: float | None) -> str:
    if not lines.hit:
        return "the report is empty: no line ran. Check `coverage.include`, and use ${{ coverage_flags }}."
    if least is not None and 100 * lines.hit < least * lines.total:
        needed = math.ceil(least * lines.total / 100)
        return f"lines {lines} is under `fail_under`, which is {least:g}%: {needed} must run."
    return ""
