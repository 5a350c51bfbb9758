"""Merges the counters of all objects into the coverage of C and C++ files.

A source that no object covers has its lines estimated from its text, so that it counts as 0% and is not left
out. Counts that belong to no line of any file become a warning.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from harness.coverage.model import Coverage, CoverageError, FileCoverage
from harness.coverage.native import gcda
from harness.coverage.native.gcov import read_with_gcov
from harness.coverage.native.llvm_cov import find_llvm_cov, read_with_llvm_cov
from harness.coverage.native.placement import SourceFinder
from harness.coverage.native.source_text import conditional_lines, estimate_executable_lines, excluded_lines
from harness.coverage.scope import CoverageScope
from harness.layout import STATE
from harness.temporary import TemporaryDirectory

_NO_NOTES = "The counts for {} are left out: the file is gone, so they cannot be tied to lines."
_OTHER_BUILD = "Counts for {} are left out: a program that ran is from another build of that object."
_NO_SOURCE = (
    "The counts of {} are left out: no one file fits that name. Check `-ffile-prefix-map` and `#line`."
)


class ObjectFile(NamedTuple):
    """One compiled object, by the path of its notes."""

    notes: str
    # The notes as they were, if a case compiled the object itself. Otherwise the present ones are read.
    saved_notes: bytes = b""


def native_coverage(
    scope: CoverageScope,
    sources: Sequence[str],
    counters: Mapping[ObjectFile, Sequence[bytes]],
    used_files: Callable[[], Iterable[str]],
    jobs: int,
) -> Coverage:
    """Return the coverage of `sources`, and of every other included file that went into an object.

    `counters` are the contents of each object's .gcda files, which are none if it never ran. `used_files`
    lists what the builds used. Raises `CoverageError` if there is no tool that can read the counters.
    """
    reader, files = _ObjectReader(scope, used_files), dict[str, FileCoverage]()
    with ThreadPoolExecutor(jobs) as pool:
        for entries in pool.map(lambda each: list(reader.read(each, counters[each])), sorted(counters)):
            for path, file in entries:
                files.setdefault(path, FileCoverage("gcov")).add(file)
    for path in {*sources, *files}:
        text = _read_text(scope.root, path)
        if path not in files:
            files[path] = FileCoverage("estimate", dict.fromkeys(estimate_executable_lines(text), 0))
        _reconcile_branches(files[path], text)
        _drop_lines(files[path], excluded_lines(text))
    lost = ((message, sorted(names)) for message, names in reader.lost.items() if names)
    warnings = [
        message.format(names[0] + (f" and {len(names) - 1} more" if names[1:] else ""))
        for message, names in lost
    ]
    return Coverage(files, warnings)


class _ObjectReader:
    """Reads objects, on several threads at once."""

    def __init__(self, scope: CoverageScope, used_files: Callable[[], Iterable[str]]) -> None:
        self._scope, self._finder = scope, SourceFinder(scope.root)
        self._llvm_cov = cache(lambda: find_llvm_cov(used_files()))
        self._conditional_lines = cache(lambda path: conditional_lines(_read_text(scope.root, path)))
        # For each warning, the files that it is about.
        self.lost: dict[str, set[str]] = {message: set() for message in (_NO_NOTES, _OTHER_BUILD, _NO_SOURCE)}

    def read(self, each: ObjectFile, counters: Sequence[bytes]) -> Iterator[tuple[str, FileCoverage]]:
        """Yield the path and the coverage of each included source of an object."""
        notes_path = os.path.join(self._scope.root, each.notes)
        try:
            notes = each.saved_notes or Path(notes_path).read_bytes()
        except FileNotFoundError:
            self.lost[_NO_NOTES].update([each.notes] if counters else [])
            return
        sums = gcda.sum_counters(counters)
        if len(matching := [total for total in sums if gcda.belongs_to(total, notes)]) < len(sums):
            self.lost[_OTHER_BUILD].add(each.notes)
        # clang does not mark the branches that exceptions take, of which C has none.
        functions = gcda.function_lines(notes) if gcda.is_from_clang(notes) else {}
        has_unmarked_throws = any(name.startswith("_Z") for name in functions)
        for directory, name, file in self._run_tool(each.notes, notes, matching):
            if (source := self._finder.find(notes_path, directory, name, file)) is None:
                # A source that a case generated in a directory of its own is no file of the project.
                is_generated = each.saved_notes and each.notes.startswith(("/", f"{STATE}/"))
                if any(file.lines.values()) and not is_generated:
                    self.lost[_NO_SOURCE].add(name)
            elif path := self._scope.included_name(source):
                if has_unmarked_throws:
                    kept = file.branches.keys() & self._conditional_lines(path)
                    file.branches = {number: file.branches[number] for number in kept}
                yield path, file

    def _run_tool(
        self, name: str, notes: bytes, sums: Sequence[bytes]
    ) -> Iterator[tuple[str, str, FileCoverage]]:
        """Yield what the compiler's tool reads from each sum of counters, or zero counts if there is none."""
        for counts in (sums or [b""]) if gcda.function_ids(notes) else ():
            with TemporaryDirectory() as directory:
                (copy := Path(directory, "object.gcno")).write_bytes(notes)
                if counts:
                    copy.with_suffix(".gcda").write_bytes(counts)
                try:
                    if gcda.is_from_clang(notes):
                        yield from read_with_llvm_cov(str(copy), self._llvm_cov())
                    else:
                        yield from read_with_gcov(str(copy), gcda.gcc_release(notes))
                except CoverageError as error:
                    raise CoverageError(f"cannot read {name}: {error}") from None


def _read_text(root: str, path: str) -> str:
    return Path(root, path).read_text(errors="replace")


def _reconcile_branches(file: FileCoverage, text: str) -> None:
    """Make the branches of each line agree with its count.

    An optimiser may leave a line only its branch. And a line without a condition may run and take none of its
    branches, which then belong to code that the compiler added, such as a second form of a destructor.
    """
    for number, counts in file.branches.items():
        file.lines[number] = file.lines.get(number) or sum(counts)
    if untaken := {
        number for number, counts in file.branches.items() if file.lines[number] and not any(counts)
    }:
        for number in untaken - conditional_lines(text):
            del file.branches[number]


def _drop_lines(file: FileCoverage, lines: set[int]) -> None:
    file.functions = {key: function for key, function in file.functions.items() if function.line not in lines}
    by_line: list[dict[int, Any]] = [file.lines, file.branches]
    for counts in by_line + [function.lines for function in file.functions.values()]:
        for number in lines.intersection(counts):
            del counts[number]
