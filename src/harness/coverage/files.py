"""The coverage of one source file, in any language, and the totals over many."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple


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

    lines: dict[int, int] = field(default_factory=dict)
    branches: dict[int, list[int]] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)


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
        return f"{self.hit} of {self.total}" + f" ({percent:.1f}%)" * bool(self.total)
