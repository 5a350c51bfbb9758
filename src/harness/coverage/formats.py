"""Writes merged coverage as LCOV, as Cobertura and as HTML, all from the same figures."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from runpy import run_path
from typing import Any

from lcov_cobertura import LcovCobertura

from harness.cache.report_folder import ReportFolder
from harness.coverage.files import CoverageError, FileCoverage, Ratio
from harness.layout import COBERTURA, COVERAGE_PAGE, COVERAGE_PAGES, LCOV
from harness.temporary import TemporaryFolder

Files = Mapping[str, FileCoverage]


def write_formats(root: str, files: Files) -> None:
    lcov = "".join(
        f"{line}\n" for path in sorted(files) for line in _lcov_record(os.path.join(root, path), files[path])
    )
    converter = LcovCobertura(lcov, base_dir=root)
    converter.format = {
        key: function.name for file in files.values() for key, function in file.functions.items()
    }.get
    with ReportFolder(root, COVERAGE_PAGES) as folder:
        folder.write(LCOV, os.fsencode(lcov))
        folder.write(COBERTURA, converter.convert().encode(errors="backslashreplace"))
        for name, content in _html_pages(root, files):
            folder.write(f"{COVERAGE_PAGES}/{name}", content)


def _lcov_record(path: str, file: FileCoverage) -> Iterator[str]:
    """In the form that lcov 1 and 2 both read: no end line for a function, and numbers for branches."""
    functions = sorted(file.functions.items(), key=lambda item: (item[1].line, item[0]))
    yield from ("TN:", f"SF:{path}")
    yield from (f"FN:{function.line},{key}" for key, function in functions)
    yield from (f"FNDA:{function.calls},{key}" for key, function in functions)
    yield from _lcov_totals("FN", Ratio.of(function.calls for _, function in functions))
    for number, counts in sorted(file.branches.items()):
        for branch, count in enumerate(counts):
            yield f"BRDA:{number},0,{branch},{count if file.lines.get(number) or count else '-'}"
    yield from _lcov_totals("BR", Ratio.of(count for counts in file.branches.values() for count in counts))
    yield from (f"DA:{number},{count}" for number, count in sorted(file.lines.items()))
    yield from _lcov_totals("L", Ratio.of(file.lines.values()))
    yield "end_of_record"


def _lcov_totals(prefix: str, ratio: Ratio) -> tuple[str, str]:
    return f"{prefix}F:{ratio.total}", f"{prefix}H:{ratio.hit}"


def _html_pages(root: str, files: Files) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each file of the HTML report."""
    document = {
        "gcovr/format_version": _gcovr_format(),
        "files": [_gcovr_entry(*item) for item in files.items()],
    }
    with TemporaryFolder() as folder:
        Path(folder, "coverage.json").write_text(json.dumps(document))
        page = Path(folder, "pages", os.path.basename(COVERAGE_PAGE))
        page.parent.mkdir()
        command = [
            *(sys.executable, "-P", "-m", "gcovr", "--config", os.devnull, "--root", root, "--filter", ".*"),
            *("--json-add-tracefile", "coverage.json", "--merge-mode-functions=separate"),
            *("--html-details", str(page), "--html-title", f"Coverage of {os.path.basename(root)}"),
            *("--no-html-syntax-highlighting", "--source-encoding", "utf-8"),
        ]
        ended = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        if ended.returncode or not page.exists():
            raise CoverageError(
                f"gcovr could not write the HTML report:\n{ended.stderr.decode(errors='replace')}"
            )
        yield from ((path.name, path.read_bytes()) for path in page.parent.iterdir())


def _gcovr_format() -> str:
    """Read from its file, since importing gcovr takes a third of a second."""
    spec = find_spec("gcovr")
    assert spec and spec.origin
    return str(run_path(f"{os.path.dirname(spec.origin)}/data_model/version.py")["FORMAT_VERSION"])


def _gcovr_entry(path: str, file: FileCoverage) -> dict[str, Any]:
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
