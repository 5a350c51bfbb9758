"""Defines axes, and the affine expressions over them that address tensors and buffers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kernels.ir.sizes import ONE, ZERO, Size

# An axis of this extent counts as long, and so does one whose extent is symbolic.
_LONG_EXTENT = 16


class Axis(NamedTuple):
    """A named iteration range, from 0 up to `extent`.

    The pieces of a concat have axes of the same name and different extents. A schedule treats those alike.
    """

    name: str
    extent: Size


@dataclass(frozen=True)
class Affine:
    """A position: `offset` plus a stride times each axis.

    The terms are sorted by name and none has a zero stride, so equal positions compare equal.
    """

    terms: tuple[tuple[Axis, Size], ...] = ()
    offset: Size = ZERO

    @staticmethod
    def of(axis: Axis) -> Affine:
        """Return the position that is just this axis."""
        return Affine(((axis, ONE),))

    @staticmethod
    def build(terms: Iterable[tuple[Axis, Size]], offset: Size = ZERO) -> Affine:
        """Return the sum of the terms and the offset, with like terms combined."""
        total: dict[Axis, Size] = {}
        for axis, stride in terms:
            total[axis] = total[axis] + stride if axis in total else stride
        kept = [term for term in total.items() if term[1] != ZERO]
        return Affine(tuple(sorted(kept, key=lambda term: term[0].name)), offset)

    def __add__(self, other: Affine | Size | int) -> Affine:
        if isinstance(other, Affine):
            return Affine.build(self.terms + other.terms, self.offset + other.offset)
        return Affine(self.terms, self.offset + other)

    def __mul__(self, factor: Size | int) -> Affine:
        return Affine.build(((axis, stride * factor) for axis, stride in self.terms), self.offset * factor)

    @property
    def axes(self) -> frozenset[Axis]:
        return frozenset(axis for axis, _ in self.terms)

    def stride(self, axis: Axis) -> Size:
        """Return the coefficient of an axis, which is zero if the position does not depend on it."""
        return next((stride for other, stride in self.terms if other == axis), ZERO)


@dataclass(frozen=True)
class Bound:
    """The condition 0 <= position < limit."""

    position: Affine
    limit: Size


def longest_axes(axes: Sequence[Axis], count: int = 1) -> list[Axis]:
    """Return the `count` axes that are likely to be longest.

    All long axes tie, and the later one in `axes`, which is the inner one, wins a tie.
    """
    return sorted(axes, key=lambda axis: min(axis.extent.constant or _LONG_EXTENT, _LONG_EXTENT))[::-1][
        :count
    ]
