"""Turns the arcs that ran into the coverage of Python files, with coverage.py."""

import os
import tempfile
import warnings
from collections.abc import Sequence

from coverage import Coverage
from coverage.exceptions import NoDataError

from harness.coverage.files import FileCoverage, Function
from harness.coverage.tracing import Arcs
from harness.layout import relative


def python_coverage(root: str, sources: Sequence[str], arcs: Arcs) -> dict[str, FileCoverage]:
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
