"""Defines the coverage of one source file, in any language, from which every report is made.

A shard's report stores `FileCoverage` and `Function` as rows, so the order of their fields is part of that
format.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import starmap, zip_longest
from operator import add
from typing import Literal, NamedTuple


class CoverageError(Exception):
    """No correct report can be made. The message says why, and what to do."""


@dataclass
class Function:
    """A function's name, its first line, and how often it was called."""

    # Demangled, as a person would write it.
    name: str
    line: int
    calls: int = 0


@dataclass
class FileCoverage:
    """The counts of the lines, branches and functions of one source file."""

    # coverage.py says only whether something ran. An estimate is for C that was never compiled.
    source: Literal["coverage.py", "gcov", "estimate"]
    # By line number: how often the line ran.
    lines: dict[int, int] = field(default_factory=dict)
    # By line number: how often each branch out of the line was taken.
    branches: dict[int, list[int]] = field(default_factory=dict)
    # A C++ function's key is its mangled name, which holds no comma and so is safe in LCOV.
    functions: dict[str, Function] = field(default_factory=dict)

    def add(self, other: "FileCoverage") -> None:
        """Merge in the counts of the same file from another object file or another shard.

        gcov's counts are summed. coverage.py's are only 0 or 1, and stay so.
        """
        join: Callable[[int, int], int] = add if self.source == "gcov" else max
        for number, count in other.lines.items():
            self.lines[number] = join(self.lines.get(number, 0), count)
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
                known[identity] = self.functions.setdefault(key, Function(*identity))
            known[identity].calls = join(known[identity].calls, function.calls)


class Ratio(NamedTuple):
    """How many lines, branches or functions ran, of how many."""

    hit: int
    total: int

    @staticmethod
    def of(counts: Iterable[int]) -> "Ratio":
        """Return how many of the counts are above zero, of how many."""
        hits = [count > 0 for count in counts]
        return Ratio(sum(hits), len(hits))

    def __str__(self) -> str:
        # Like gcovr, never round up to 100%.
        percent = min(100 * self.hit / max(self.total, 1), 100 if self.hit == self.total else 99.9)
        counts = f"{self.hit} of {self.total}"
        return f"{counts} ({percent:.1f}%)" if self.total else counts
