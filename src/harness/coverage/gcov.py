"""Turns gcc's counters into the coverage of C and C++ files, by running gcov.

gcov is run on each object with the current notes and the summed counters, and prints JSON. A source that no
object covers has its lines estimated from its text, so that it counts as 0% and is not left out.
"""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

from harness.coverage.gcda import gcc_release, sum_counters
from harness.coverage.model import CoverageError, FileCoverage, Function
from harness.coverage.scope import CoverageScope
from harness.layout import relative
from harness.temporary import TemporaryDirectory

_MARKER = re.compile(r"\b(?:LCOV|GCOVR?)_EXCL_(LINE|START|STOP)\b")
# Comments, string and character literals, and preprocessor lines.
_NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'|^[ \t]*#(?:\\\n|[^\n])*""",
    re.DOTALL | re.MULTILINE,
)
# The `) {` that opens a body, a brace, a semicolon, or a keyword that branches.
_TOKEN = re.compile(r"\)[\s\w]*(?:->[^;{}]*)?\{|[{};]|\b(?:if|for|while|switch)\b")


def native_coverage(
    scope: CoverageScope, sources: Sequence[str], counters: Mapping[str, Sequence[bytes]], jobs: int
) -> dict[str, FileCoverage]:
    """Return the coverage of `sources`, and of every other included file that went into an object.

    `counters` maps each .gcno file to the contents of its .gcda files, which are none if the object never
    ran. Raises `CoverageError` if there is no gcov that can read them.
    """
    files: dict[str, FileCoverage] = {}
    with ThreadPoolExecutor(jobs) as pool:
        for entries in pool.map(partial(_read_object, scope), sorted(counters.items())):
            for path, entry in entries:
                _add_entry(files.setdefault(path, FileCoverage("gcov")), entry)
    for path in {*sources, *files}:
        text = Path(scope.root, path).read_text(errors="replace")
        if path not in files:
            files[path] = FileCoverage("estimate", dict.fromkeys(estimate_executable_lines(text), 0))
        _drop_lines(files[path], _excluded_lines(text))
    return files


def _read_object(scope: CoverageScope, item: tuple[str, Sequence[bytes]]) -> list[tuple[str, Any]]:
    """Return gcov's entry for each included source of one object, given its notes' path and its counters.

    An object that a test built for itself is gone by now, and has no entries.
    """
    notes = Path(scope.root, item[0])
    found = []
    for report in _run_gcov(notes, sum_counters(item[1])) if notes.is_file() else ():
        for entry in report["files"]:
            absolute = os.path.join(report.get("current_working_directory", scope.root), entry["file"])
            path = relative(scope.root, os.path.normpath(absolute))
            if scope.includes(path) and os.path.isfile(absolute):
                found.append((path, entry))
    return found


def _run_gcov(notes: Path, sums: Sequence[bytes]) -> Iterator[Any]:
    """Yield gcov's JSON report for each sum of counters, or one with zero counts if there is no sum."""
    content = notes.read_bytes()
    program = _find_gcov(gcc_release(content))
    for counts in sums or [b""]:
        with TemporaryDirectory() as directory:
            Path(directory, "object.gcno").write_bytes(content)
            if counts:
                Path(directory, "object.gcda").write_bytes(counts)
            command = [program, "--branch-probabilities", "--json-format", "--stdout", "object.gcno"]
            ended = subprocess.run(command, cwd=directory, capture_output=True, check=False)
        stderr = ended.stderr.decode(errors="replace").strip()
        # gcov only warns, with "prefer", of files from another version of gcc. Its counts may then be wrong.
        if not ended.stdout.startswith(b"{") or ", prefer version" in stderr or "prefer '" in stderr:
            advice = "Coverage needs gcc 9 or newer. Name its gcov in GCOV."
            raise CoverageError(f"{program} cannot read {notes}: {stderr}\n{advice}")
        yield json.loads(ended.stdout.decode(errors="surrogateescape"), strict=False)


@cache
def _find_gcov(release: int) -> str:
    """Return the gcov that GCOV names, or else that of a major version of gcc, or else the plain one."""
    names = [os.environ["GCOV"]] if os.environ.get("GCOV") else [f"gcov-{release}", "gcov"]
    if found := next(filter(None, map(shutil.which, names)), None):
        return os.path.abspath(found)
    raise CoverageError(f"{names[-1]} was not found. Install gcc's gcov, or name it in GCOV.")


def _add_entry(file: FileCoverage, entry: Any) -> None:
    """Add gcov's entry for a source file to its coverage, without the branches that exceptions take.

    gcov lists a line once for each instance of its template, and the counts are summed.
    """
    for line in entry["lines"]:
        number, taken = line["line_number"], [max(branch["count"], 0) for branch in line["branches"]]
        throws = [branch["throw"] for branch in line["branches"]]
        # After a call that may throw, gcov lists the plain return and then the throw. Drop both.
        branches = [count for n, count in enumerate(taken) if not any(throws[n : n + 2])]
        file.add(
            FileCoverage("gcov", {number: max(line["count"], 0)}, {number: branches} if branches else {})
        )
    functions = {
        each["name"]: Function(each["demangled_name"], each["start_line"], each["execution_count"])
        for each in entry["functions"]
    }
    file.add(FileCoverage("gcov", functions=functions))


def _drop_lines(file: FileCoverage, lines: set[int]) -> None:
    for number in lines:
        file.lines.pop(number, None)
        file.branches.pop(number, None)
    file.functions = {key: function for key, function in file.functions.items() if function.line not in lines}


def _excluded_lines(text: str) -> set[int]:
    """Return the numbers of the lines that lcov's or gcovr's exclusion markers leave out."""
    found, is_excluded = set(), False
    for number, line in enumerate(text.split("\n"), 1) if "_EXCL_" in text else ():
        markers = _MARKER.findall(line)
        is_excluded = "START" in markers or (is_excluded and "STOP" not in markers)
        if is_excluded or "LINE" in markers:
            found.add(number)
    return found


def estimate_executable_lines(text: str) -> list[int]:
    """Guess which lines of a file that was never compiled hold code, so that they can count as not run.

    They are the lines where a function opens and, inside one, those with a branch or the end of a statement.
    """
    code = _NOT_CODE.sub(lambda found: "\n" * found[0].count("\n"), text)
    lines: dict[int, None] = {}
    depth, number, position = 0, 1, 0
    for token in _TOKEN.finditer(code):
        number, position = number + code.count("\n", position, token.start()), token.start()
        # Outside a function, a plain brace opens a type, a namespace or an initialiser, and is not counted.
        if token[0].startswith(")") or (token[0] == "{" and depth):
            depth += 1
        elif token[0] == "}":
            depth = max(depth - 1, 0)
        if depth and token[0] not in "{}":
            lines[number] = None
    return list(lines)
