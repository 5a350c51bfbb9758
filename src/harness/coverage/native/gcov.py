"""Reads the counters of an object that gcc compiled, through the JSON that gcov prints."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from functools import cache
from typing import Any

from harness.coverage.model import CoverageError, FileCoverage, Function


def read_with_gcov(notes: str, release: int) -> Iterator[tuple[str, str, FileCoverage]]:
    """Yield the compiler's working directory, and the name and coverage of each source of one object.

    `notes` is the path of its .gcno file, beside which any counters lie. `release` is gcc's major version.
    Raises `CoverageError` if there is no gcov that can read them.
    """
    command = [program := _find_gcov(release), "--branch-probabilities", "--json-format", "--stdout", notes]
    ended = subprocess.run(command, cwd=os.path.dirname(notes), capture_output=True, check=False)
    stderr = ended.stderr.decode(errors="replace").strip()
    # gcov only warns, with "prefer", of files from another version of gcc. Its counts may then be wrong.
    if not ended.stdout.startswith(b"{") or ", prefer version" in stderr or "prefer '" in stderr:
        raise CoverageError(
            f"{program} says: {stderr}\nCoverage needs gcc 9 or newer. Name its gcov in GCOV."
        )
    report = json.loads(ended.stdout.decode(errors="surrogateescape"), strict=False)
    for entry in report["files"]:
        yield report.get("current_working_directory", ""), entry["file"], _file_coverage(entry)


@cache
def _find_gcov(release: int) -> str:
    """Return the gcov that GCOV names, or else that of a major version of gcc, or else the plain one."""
    names = [os.environ["GCOV"]] if os.environ.get("GCOV") else [f"gcov-{release}", "gcov"]
    if found := next(filter(None, map(shutil.which, names)), None):
        return os.path.abspath(found)
    raise CoverageError(f"{names[-1]} was not found. Install gcc's gcov, or name it in GCOV.")


def _file_coverage(entry: Any) -> FileCoverage:
    """Return the coverage in gcov's entry for a source file, without the branches that exceptions take.

    gcov lists a line once for each instance of its template, and the counts are summed.
    """
    file = FileCoverage("gcov")
    functions = {
        each["name"]: Function(
            each["demangled_name"], each["start_line"], each["end_line"], each["execution_count"]
        )
        for each in entry["functions"]
    }
    # Inner functions come later, and so take their lines over.
    nested = sorted(functions.values(), key=lambda each: (each.line, -each.end))
    innermost = {number: each for each in nested for number in range(each.line, each.end + 1)}
    for line in entry["lines"]:
        number, count = line["line_number"], max(line["count"], 0)
        taken = [max(branch["count"], 0) for branch in line["branches"]]
        throws = [branch["throw"] for branch in line["branches"]]
        # After a call that may throw, gcov lists the plain return and then the throw. Drop both.
        branches = [times for n, times in enumerate(taken) if not any(throws[n : n + 2])]
        file.add(FileCoverage("gcov", {number: count}, {number: branches} if branches else {}))
        # gcov's name for a line tells instances of a template apart, but is wrong or absent after a lambda.
        named = functions.get(line.get("function_name"))
        if owner := named if named and named.line <= number <= named.end else innermost.get(number):
            owner.lines[number] = count if owner.calls else 0
    for function in functions.values():  # A lambda on its first line may have taken all that it has.
        function.lines = function.lines or {function.line: function.calls}
    file.add(FileCoverage("gcov", functions=functions))
    return file
