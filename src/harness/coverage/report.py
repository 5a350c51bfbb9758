"""Merges the measurements of a run's cases into its coverage reports, and checks `fail_under`.

`compute_coverage` and `report_coverage` are apart because `harness merge` calls only the second, on what the
shards computed.
"""

import math
from collections.abc import Callable, Iterable, Mapping

from harness.cache.report_directory import ReportDirectory
from harness.coverage.changes import Changes
from harness.coverage.formats import cobertura_xml, lcov_text
from harness.coverage.instrumentation import Arcs
from harness.coverage.model import Coverage, FileCoverage, Ratio, Totals, missed_ranges
from harness.coverage.native.merging import ObjectFile, native_coverage
from harness.coverage.pages import html_pages
from harness.coverage.python import python_coverage
from harness.coverage.scope import CoverageScope
from harness.coverage.store import Measurement, notes_path
from harness.events import CoverageSummary
from harness.layout import COBERTURA, COVERAGE_PAGES, LCOV

_MAX_WARNINGS = 10


def compute_coverage(
    scope: CoverageScope,
    measurements: Iterable[tuple[str, Measurement]],
    notes: Iterable[str],
    used_files: Callable[[], Iterable[str]],
    jobs: int,
) -> Coverage:
    """Merge measurements into the coverage of each file in the scope, including files that never ran.

    Each measurement comes with the id of its case. `notes` are the .gcno files of the run's builds, and
    `used_files` lists what those builds used. Raises `CoverageError`.
    """
    arcs: Arcs = {}
    counters: dict[ObjectFile, list[bytes]] = {ObjectFile(path): [] for path in notes}
    warnings = []
    for case_id, measurement in measurements:
        warnings += [f"{case_id}: {warning}" for warning in measurement.warnings]
        for path, file_arcs in measurement.arcs.items():
            arcs.setdefault(path, set()).update(file_arcs)
        for path, content in measurement.counters.items():
            counters.setdefault(ObjectFile(notes_path(path), measurement.notes.get(path, b"")), []).append(
                content
            )
    sources = scope.sources()
    # A script that ran need not end in .py.
    python = python_coverage(
        scope.root, sorted({*(path for path in sources if path.endswith(".py")), *arcs}), arcs
    )
    others = [path for path in sources if not path.endswith(".py")]
    native = native_coverage(scope, others, counters, used_files, jobs)
    return Coverage(python.files | native.files, [*python.warnings, *native.warnings, *warnings])


def report_coverage(
    root: str, coverage: Coverage, fail_under: float | None, changes: Changes | None, is_whole: bool = True
) -> CoverageSummary:
    """Write the reports, and return their totals and any reason why they fail the run.

    `fail_under` is None if this run is not judged by it. A shard's report is not `is_whole`: it may be empty
    or low, and does not fail for that.
    """
    files = {path: file for path, file in coverage.files.items() if file.lines}
    warnings = list(dict.fromkeys(coverage.warnings))
    if len(warnings) > _MAX_WARNINGS:
        warnings[_MAX_WARNINGS:] = [f"There are {len(warnings) - _MAX_WARNINGS} more warnings."]
    if not files:
        empty = "the report is empty: no file of `coverage.include` holds Python, C or C++ code."
        return CoverageSummary("", empty if is_whole else "", warnings)
    lines, branches, _ = Totals.of(files.values())
    failures = [
        _shortfall("lines", lines, "fail_under", fail_under)
        if lines.hit
        else "the report is empty: no line ran. Check `coverage.include`, and use ${{ coverage_flags }}."
    ]
    summary = CoverageSummary(f"lines {lines}, branches {branches}", "", warnings)
    if changes:
        counts = _counts_of_changes(files, changes)
        changed = Ratio.of(count for own in counts.values() for count in own.values())
        failures.append(_shortfall("changed lines", changed, "diff.fail_under", changes.fail_under))
        missed = [(path, ranges) for path, own in counts.items() if (ranges := missed_ranges(own))]
        summary = summary._replace(changed=f"lines changed since {changes.ref}: {changed}", missed=missed)
    if is_whole:
        summary = summary._replace(failure=" ".join(filter(None, failures)))
    with ReportDirectory(root, COVERAGE_PAGES) as directory:
        directory.write(LCOV, lcov_text(root, files))
        directory.write(COBERTURA, cobertura_xml(root, files))
        for name, content in html_pages(root, files, summary, changes):
            directory.write(f"{COVERAGE_PAGES}/{name}", content)
    return summary


def _counts_of_changes(files: Mapping[str, FileCoverage], changes: Changes) -> dict[str, dict[int, int]]:
    """Return how often each changed line that holds code ran, by file."""
    return {
        path: {number: files[path].lines[number] for number in numbers if number in files[path].lines}
        for path, numbers in sorted(changes.lines.items())
        if path in files
    }


def _shortfall(what: str, ratio: Ratio, key: str, percent: float | None) -> str:
    """Return a sentence that says that too few lines ran, or an empty text if enough did."""
    if percent is None or 100 * ratio.hit >= percent * ratio.total:
        return ""
    needed = math.ceil(percent * ratio.total / 100)
    return f"{what} {ratio} is under `{key}`, which is {percent:g}%: {needed} must run."
