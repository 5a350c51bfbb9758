"""The coverage of one source file, in any language, and the totals over many."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import starmap, zip_longest
from operator import add
from typing import Literal, NamedTuple


class CoverageError(Exception):
    """No true report can be made. The message says why, and what to do."""


@dataclass
class Function:
    # As a person would write it. A C++ function's key is its mangled name, which holds no comma.
    name: str
    line: int
    calls: int = 0


@dataclass
class FileCoverage:
    """By line number: how often the line ran, and how often each way out of it was taken."""

    # coverage.py says only whether something ran. An estimate is for C that was never compiled.
    source: Literal["coverage.py", "gcov", "estimate"]
    lines: dict[int, int] = field(default_factory=dict)
    branches: dict[int, list[int]] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)

    def add(self, other: "FileCoverage") -> None:
        """Takes in the counts of another object or another shard."""
        join: Callable[[int, int], int] = add if self.source == "gcov" else max
        for number, count in other.lines.items():
            self.lines[number] = join(self.lines.get(number, 0), count)
        for number, counts in other.branches.items():
            pairs = zip_longest(self.branches.get(number, ()), counts, fillvalue=0)
            self.branches[number] = list(starmap(join, pairs))
        if other.functions:
            self._add_functions(other, join)

    def _add_functions(self, other: "FileCoverage", join: Callable[[int, int], int]) -> None:
        """A constructor or a destructor has several symbols, but is one function to its reader."""
        known = {(function.name, function.line): function for function in self.functions.values()}
        for key, function in other.functions.items():
            identity = function.name, function.line
            if identity not in known:
                known[identity] = self.functions.setdefault(key, Function(*identity))
            known[identity].calls = join(known[identity].calls, function.calls)


class Ratio(NamedTuple):
    hit: int
    total: int

    @staticmethod
    def of(counts: Iterable[int]) -> "Ratio":
        hits = [count > 0 for count in counts]
        return Ratio(sum(hits), len(hits))

    def __str__(self) -> str:
        # As gcovr rounds: only all is 100%.
        percent = min(100 * self.hit / max(self.total, 1), 100 if self.hit == self.total else 99.9)
        counts = f"{self.hit} of {self.total}"
        return f"{counts} ({percent:.1f}%)" if self.total else counts
