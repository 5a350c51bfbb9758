"""Writes merged coverage as LCOV, as Cobertura and as HTML, all from the same figures.

LCOV is written here, as geninfo(1) describes it. lcov-cobertura converts that to Cobertura, and gcovr renders
the HTML. The files go to `cov/`, and the harness never reads them back.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lcov_cobertura import LcovCobertura

from harness.cache.report_directory import ReportDirectory
from harness.coverage.model import CoverageError, FileCoverage, Ratio
from harness.layout import COBERTURA, COVERAGE_PAGE, COVERAGE_PAGES, LCOV
from harness.temporary import TemporaryDirectory

Files = Mapping[str, FileCoverage]

# gcovr reads only the version of its JSON format that it writes itself. This is the one of gcovr 8.9.
_GCOVR_FORMAT = "0.15"
_GCOVR_FORMAT_KEY = "gcovr/format_version"


def write_formats(root: str, files: Files) -> None:
    """Write all three reports. Raises `CoverageError` if gcovr fails."""
    lcov = "".join(
        f"{line}\n" for path in sorted(files) for line in _lcov_record(os.path.join(root, path), files[path])
    )
    converter = LcovCobertura(lcov, base_dir=root)
    # This is the converter's hook for demangling. The names are known already, so c++filt is not needed.
    converter.format = {
        key: function.name for file in files.values() for key, function in file.functions.items()
    }.get
    with ReportDirectory(root, COVERAGE_PAGES) as folder:
        folder.write(LCOV, os.fsencode(lcov))
        folder.write(COBERTURA, converter.convert().encode(errors="backslashreplace"))
        for name, content in _html_pages(root, files):
            folder.write(f"{COVERAGE_PAGES}/{name}", content)


def _lcov_record(path: str, file: FileCoverage) -> Iterator[str]:
    """Yield the lines of one file's LCOV record.

    It has the form that lcov 1 and 2 both read: no end line for a function, and numbers for branches.
    """
    functions = sorted(file.functions.items(), key=lambda item: (item[1].line, item[0]))
    yield from ("TN:", f"SF:{path}")
    yield from (f"FN:{function.line},{key}" for key, function in functions)
    yield from (f"FNDA:{function.calls},{key}" for key, function in functions)
    yield from _lcov_totals("FN", Ratio.of(function.calls for _, function in functions))
    for number, counts in sorted(file.branches.items()):
        for branch, count in enumerate(counts):
            # A dash says that the line itself never ran.
            yield f"BRDA:{number},0,{branch},{count if file.lines.get(number) or count else '-'}"
    yield from _lcov_totals("BR", Ratio.of(count for counts in file.branches.values() for count in counts))
    yield from (f"DA:{number},{count}" for number, count in sorted(file.lines.items()))
    yield from _lcov_totals("L", Ratio.of(file.lines.values()))
    yield "end_of_record"


def _lcov_totals(prefix: str, ratio: Ratio) -> tuple[str, str]:
    """Return the "found" and "hit" lines for functions, branches or lines."""
    return f"{prefix}F:{ratio.total}", f"{prefix}H:{ratio.hit}"


def _html_pages(root: str, files: Files) -> Iterator[tuple[str, bytes]]:
    """Run gcovr, and yield the name and content of each file of its HTML report.

    gcovr is given the figures in its JSON format. It also reads Cobertura, which needs no version, but takes
    neither functions nor the counts of branches from that.
    """
    entries = [_gcovr_entry(path, file) for path, file in files.items()]
    with TemporaryDirectory() as directory:
        page = Path(directory, "pages", os.path.basename(COVERAGE_PAGE))
        page.parent.mkdir()

        def render(version: str) -> subprocess.CompletedProcess[bytes]:
            Path(directory, "coverage.json").write_text(
                json.dumps({_GCOVR_FORMAT_KEY: version, "files": entries})
            )
            return _run_gcovr(
                directory,
                *("--root", root, "--filter", ".*"),
                *("--json-add-tracefile", "coverage.json", "--merge-mode-functions=separate"),
                *("--html-details", str(page), "--html-title", f"Coverage of {os.path.basename(root)}"),
                *("--no-html-syntax-highlighting", "--source-encoding", "utf-8"),
            )

        ended = render(_GCOVR_FORMAT)
        # Starting gcovr takes 0.2 s, so it is asked for its version only after it has rejected the usual one.
        if ended.returncode and (version := _query_gcovr_format(directory)) != _GCOVR_FORMAT:
            ended = render(version)
        if ended.returncode or not page.exists():
            raise CoverageError(
                f"gcovr could not write the HTML report:\n{ended.stderr.decode(errors='replace')}"
            )
        yield from ((path.name, path.read_bytes()) for path in page.parent.iterdir())


def _query_gcovr_format(directory: str) -> str:
    """Return the version of the installed gcovr's JSON format, or the usual one if gcovr does not run.

    `directory` must hold no coverage data. gcovr then prints an empty report, which carries the version.
    """
    try:
        return str(json.loads(_run_gcovr(directory, "--json", "-").stdout)[_GCOVR_FORMAT_KEY])
    except (ValueError, KeyError):
        return _GCOVR_FORMAT


def _run_gcovr(directory: str, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    # A project's own gcovr.cfg could filter the report, so that it would disagree with the other formats.
    command = [sys.executable, "-P", "-m", "gcovr", "--config", os.devnull, *arguments]
    return subprocess.run(command, cwd=directory, capture_output=True, check=False)


def _gcovr_entry(path: str, file: FileCoverage) -> dict[str, Any]:
    """Return one file's coverage in gcovr's JSON format."""

    def branches(number: int) -> list[dict[str, Any]]:
        counts = enumerate(file.branches.get(number, ()))
        return [
            {"branchno": branch, "count": count, "fallthrough": False, "throw": False}
            for branch, count in counts
        ]

    lines = [
        {"line_number": n, "count": count, "branches": branches(n)} for n, count in sorted(file.lines.items())
    ]
    functions = [
        {"name": key, "lineno": function.line, "execution_count": function.calls}
        | ({"demangled_name": function.name} if function.name != key else {})
        for key, function in file.functions.items()
    ]
    return {"file": path, "lines": lines, "functions": functions}
