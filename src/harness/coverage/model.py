"""Defines the coverage of source files, in any language, from which every report is made.

A shard's report stores `FileCoverage` and `Function` as rows, so the order of their fields is part of that
format.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import groupby, starmap, zip_longest
from operator import add
from typing import Literal, NamedTuple


class CoverageError(Exception):
    """No correct report can be made. The message says why, and what to do."""


@dataclass
class Function:
    """A function's name, its first and last line, and what of it ran."""

    # Demangled, as a person would write it.
    name: str
    line: int
    end: int
    calls: int = 0
    # The counts of its own lines, without those of the functions inside it. Another function may run the
    # same lines, as another instance of its template does. If this one was never called, they are all 0.
    lines: dict[int, int] = field(default_factory=dict)


@dataclass
class FileCoverage:
    """The counts of the lines, branches and functions of one source file."""

    # coverage.py says only whether something ran. An estimate is for C that was never compiled.
    source: Literal["coverage.py", "gcov", "estimate"]
    # By line number: how often the line ran.
    lines: dict[int, int] = field(default_factory=dict)
    # By line number: how often each branch out of the line was taken.
    branches: dict[int, list[int]] = field(default_factory=dict)
    # By the name that LCOV gives it, which for C++ is the mangled one.
    functions: dict[str, Function] = field(default_factory=dict)

    def add(self, other: "FileCoverage") -> None:
        """Merge in the counts of the same file from another object file or another shard.

        gcov's counts are summed. coverage.py's are only 0 or 1, and stay so.
        """
        join: Callable[[int, int], int] = add if self.source == "gcov" else max
        _add_counts(self.lines, other.lines, join)
        for number, counts in other.branches.items():
            pairs = zip_longest(self.branches.get(number, ()), counts, fillvalue=0)
            self.branches[number] = list(starmap(join, pairs))
        if other.functions:
            self._add_functions(other, join)

    def _add_functions(self, other: "FileCoverage", join: Callable[[int, int], int]) -> None:
        """Merge functions by name and line, since a constructor has several symbols but is one function."""
        known = {(function.name, function.line): function for function in self.functions.values()}
        for key, function in other.functions.items():
            identity = function.name, function.line
            if identity not in known:
                known[identity] = self.functions.setdefault(key, Function(*identity, function.end))
            known[identity].calls = join(known[identity].calls, function.calls)
            _add_counts(known[identity].lines, function.lines, join)


def _add_counts(totals: dict[int, int], counts: Mapping[int, int], join: Callable[[int, int], int]) -> None:
    for number, count in counts.items():
        totals[number] = join(totals.get(number, 0), count)


class Coverage(NamedTuple):
    """The coverage of each file, by its path from the project's root."""

    files: dict[str, FileCoverage]
    # Each says which counts are missing from the figures, and why.
    warnings: list[str]


class Ratio(NamedTuple):
    """How many lines, branches or functions ran, of how many."""

    hit: int
    total: int

    @staticmethod
    def of(counts: Iterable[int]) -> "Ratio":
        """Return how many of the counts are above zero, of how many."""
        hits = [count > 0 for count in counts]
        return Ratio(sum(hits), len(hits))

    @property
    def percent(self) -> str:
        """The share that ran, as in `85.7%`, or an empty text for 0 of 0. It is never rounded up to 100%."""
        limit = 100 if self.hit == self.total else 99.9
        return f"{min(100 * self.hit / self.total, limit):.1f}%" if self.total else ""

    def __str__(self) -> str:
        return f"{self.hit} of {self.total}" + (f" ({self.percent})" if self.total else "")


class Totals(NamedTuple):
    """What ran of some files together."""

    lines: Ratio
    branches: Ratio
    functions: Ratio

    @staticmethod
    def of(files: Collection[FileCoverage]) -> "Totals":
        return Totals(
            Ratio.of(count for file in files for count in file.lines.values()),
            Ratio.of(count for file in files for counts in file.branches.values() for count in counts),
            Ratio.of(function.calls for file in files for function in file.functions.values()),
        )


def missed_ranges(lines: Mapping[int, int]) -> list[tuple[int, int]]:
    """Return the first and last number of each stretch of lines in which none ran."""
    stretches = (list(own) for ran, own in groupby(sorted(lines), lambda n: lines[n] > 0) if not ran)
    return [(numbers[0], numbers[-1]) for numbers in stretches]
