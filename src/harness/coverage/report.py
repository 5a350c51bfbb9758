"""Merges the measurements of a run's cases into its coverage reports, and checks `fail_under`.

`compute_coverage` and `report_coverage` are apart because `harness merge` calls only the second, on the files
that the shards computed. Python's share of the first is here, and that of C and C++ is in `gcov.py`.
"""

import math
import os
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence

from coverage import Coverage
from coverage.exceptions import NoDataError

from harness.coverage.formats import write_formats
from harness.coverage.gcov import native_coverage
from harness.coverage.instrumentation import Arcs
from harness.coverage.model import CoverageError, FileCoverage, Function, Ratio
from harness.coverage.scope import CoverageScope
from harness.coverage.store import Measurement
from harness.layout import relative
from harness.model import CoverageSummary


def compute_coverage(
    scope: CoverageScope, measurements: Iterable[Measurement], notes: Iterable[str], jobs: int
) -> dict[str, FileCoverage]:
    """Merge measurements into the coverage of each file in the scope, including files that never ran.

    `notes` are the .gcno files of the run's builds. Raises `CoverageError`.
    """
    arcs: Arcs = {}
    counters: dict[str, list[bytes]] = {path: [] for path in notes}
    for measurement in measurements:
        for path, file_arcs in measurement.arcs.items():
            arcs.setdefault(path, set()).update(file_arcs)
        for path, content in measurement.counters.items():
            counters.setdefault(path.removesuffix(".gcda") + ".gcno", []).append(content)
    sources = scope.sources()
    # A script that ran need not end in .py.
    scripts = sorted({*(path for path in sources if path.endswith(".py")), *arcs})
    native = [path for path in sources if not path.endswith(".py")]
    return _python_coverage(scope.root, scripts, arcs) | native_coverage(scope, native, counters, jobs)


def report_coverage(
    root: str, files: Mapping[str, FileCoverage], fail_under: float | None, is_whole: bool = True
) -> CoverageSummary:
    """Write the reports, and return their totals and any reason why they fail the run.

    `fail_under` is None if this run is not judged by it. A shard's report is not `is_whole`: it may be empty
    or low, and fails only if it cannot be written.
    """
    files = {path: file for path, file in files.items() if file.lines}
    if not files:
        empty = "the report is empty: no file of `coverage.include` holds Python, C or C++ code."
        return CoverageSummary("", empty if is_whole else "")
    try:
        write_formats(root, files)
    except CoverageError as error:
        return CoverageSummary("", str(error))
    lines = Ratio.of(count for file in files.values() for count in file.lines.values())
    branches = Ratio.of(
        count for file in files.values() for counts in file.branches.values() for count in counts
    )
    reason = _failure_reason(lines, fail_under) if is_whole else ""
    return CoverageSummary(f"lines {lines}, branches {branches}", reason)


def _failure_reason(lines: Ratio, fail_under: float | None) -> str:
    """Return why this line coverage fails the run, or an empty string if it does not."""
    if not lines.hit:
        return "the report is empty: no line ran. Check `coverage.include`, and use ${{ coverage_flags }}."
    if fail_under is not None and 100 * lines.hit < fail_under * lines.total:
        needed = math.ceil(fail_under * lines.total / 100)
        return f"lines {lines} is under `fail_under`, which is {fail_under:g}%: {needed} must run."
    return ""


def _python_coverage(root: str, sources: Sequence[str], arcs: Arcs) -> dict[str, FileCoverage]:
    """Return the coverage of Python files, which coverage.py works out from the arcs that ran.

    A file that has no arcs counts as not run. One that does not parse is left out.
    """
    if not sources:
        return {}
    paths = {os.path.join(root, source): arcs.get(source, ()) for source in sources}
    analyser = Coverage(data_file=None, config_file=False, branch=True)
    data = analyser.get_data()
    data.add_arcs(paths)
    with (
        tempfile.NamedTemporaryFile("r", encoding="utf-8") as report,
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            analyser.lcov_report(list(paths), report.name, ignore_errors=True)
        except NoDataError:
            return {}
        finally:
            data.close(force=True)
        return _read_lcov(root, report.read())


def _read_lcov(root: str, text: str) -> dict[str, FileCoverage]:
    """Parse coverage.py's LCOV report, which gives lines, branches and functions through its public API."""
    files: dict[str, FileCoverage] = {}
    file = FileCoverage("coverage.py")
    for line in text.splitlines():
        tag, _, rest = line.partition(":")
        fields = rest.split(",")
        if tag == "SF":
            file = files.setdefault(relative(root, os.path.abspath(rest)), FileCoverage("coverage.py"))
        elif tag == "DA":
            file.lines[int(fields[0])] = int(fields[1])
        elif tag == "BRDA":  # The count is a dash if the line never ran.
            file.branches.setdefault(int(fields[0]), []).append(int(fields[-1].replace("-", "0")))
        elif tag == "FN":
            file.functions[fields[-1]] = Function(fields[-1], int(fields[0]))
        elif tag == "FNDA":
            file.functions[fields[-1]].calls = int(fields[0])
    return files
