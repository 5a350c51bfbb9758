"""Reads the counters of an object that clang compiled, through `llvm-cov gcov`.

Its "intermediate format" is used, since its usual one needs the sources, and it has no JSON. That has a
`file:NAME` line for each source, and then these:

    function:LINE,CALLS,NAME
    lcount:LINE,COUNT
    branch:LINE,taken            or `nottaken` or `notexec`, so a branch's count is only 0 or 1
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness.coverage.model import CoverageError, FileCoverage, Function
from harness.coverage.native.gcda import function_lines

_CLANG = re.compile(r"clang(?:\+\+)?(-\d+)?")


def find_llvm_cov(used_files: Iterable[str]) -> str:
    """Return the llvm-cov that LLVM_COV names, or else the one beside clang, or else the one on PATH.

    `used_files` are those that the builds used, among which clang is looked for. Raises `CoverageError`.
    """
    names = [os.environ.get("LLVM_COV", "")]
    if not names[0]:
        paths = sorted(path for path in set(used_files) if _CLANG.fullmatch(os.path.basename(path)))
        real = map(os.path.realpath, filter(None, [*paths, shutil.which("clang")]))
        names = [*(f"{os.path.dirname(path)}/llvm-cov" for path in real), "llvm-cov"]
    if found := next(filter(None, map(shutil.which, names)), None):
        return os.path.abspath(found)
    raise CoverageError(f"{names[-1]} was not found. Install clang's llvm-cov, or name it in LLVM_COV.")


def read_with_llvm_cov(notes: str, program: str) -> Iterator[tuple[str, str, FileCoverage]]:
    """Work as `read_with_gcov` does. clang does not record its working directory, so that is empty."""
    own_lines = function_lines(Path(notes).read_bytes())
    mangled = _run(program, notes)
    demangled = _run(program, notes, "-m") if any(name.startswith("_Z") for name in own_lines) else mangled
    sources: list[tuple[str, FileCoverage, dict[str, Function]]] = []
    for line, readable in zip(mangled, demangled, strict=True):
        tag, _, rest = line.partition(":")
        fields = rest.split(",", 2)
        if tag == "file":
            sources.append((rest, FileCoverage("gcov"), {}))
        elif tag == "function":
            start = int(fields[0])
            end = max([start, *own_lines[fields[2]]])
            sources[-1][2][fields[2]] = Function(readable.split(",", 2)[2], start, end, int(fields[1]))
        elif tag == "lcount":
            sources[-1][1].lines[int(fields[0])] = int(fields[1])
        elif tag == "branch":
            sources[-1][1].branches.setdefault(int(fields[0]), []).append(int(fields[1] == "taken"))
    for name, file, functions in sources:
        for key, function in functions.items():
            numbers = own_lines[key] & file.lines.keys()
            function.lines = {number: file.lines[number] if function.calls else 0 for number in numbers}
        # One with no lines is the compiler's own, such as an implicit destructor.
        file.add(FileCoverage("gcov", functions={key: each for key, each in functions.items() if each.lines}))
        yield "", name, file


def _run(program: str, notes: str, *options: str) -> list[str]:
    """Return the lines of llvm-cov's report, which it writes into its working directory."""
    command, report = [program, "gcov", "-b", "-i", *options, notes], Path(f"{notes}.gcov")
    ended = subprocess.run(command, cwd=report.parent, capture_output=True, check=False)
    if ended.returncode or ended.stderr or not report.exists():
        advice = "Name the llvm-cov of your clang in LLVM_COV."
        raise CoverageError(f"{program} says: {ended.stderr.decode(errors='replace').strip()}\n{advice}")
    return os.fsdecode(report.read_bytes()).split("\n")
