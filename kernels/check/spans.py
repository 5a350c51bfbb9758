"""The set of results that a correct target may give for each element of a value."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from kernels.check.exact import signed_extreme
from kernels.check.rounding import as_bits
from kernels.ir.binding import Array
from kernels.ir.dtypes import DType


@dataclass(frozen=True)
class Interval:
    """Each element lies from `low` to `high`, with -0 below +0, or is NaN where `nan` says that it may be.

    Both ends are NaN where nothing else is possible. They are held in the type that the value's dtype
    computes in. A value with no doubt in it has one array for both.
    """

    low: Array
    high: Array
    nan: Array

    @staticmethod
    def point(array: Array) -> Interval:
        return Interval(array, array, np.isnan(array))

    @property
    def is_point(self) -> bool:
        return self.low is self.high

    @property
    def has_width(self) -> Array:
        """Where more than one number is possible."""
        return np.asarray((as_bits(self.low) != as_bits(self.high)) & (self.low == self.low))

    @property
    def is_uncertain(self) -> Array:
        """Where more than one result is possible."""
        return np.asarray(self.has_width | (self.nan & (self.low == self.low)))

    def map(self, function: Callable[[Array], Array]) -> Interval:
        """Rearranges the elements."""
        low = function(self.low)
        return Interval(low, low if self.is_point else function(self.high), function(self.nan))

    def simplified(self) -> Interval:
        """The same span, as a point if it is one."""
        interval = Interval(np.asarray(self.low), np.asarray(self.high), np.asarray(self.nan))
        return interval if interval.is_uncertain.any() else Interval(interval.low, interval.low, interval.nan)

    def including(self, where: Array, low: Array | float, high: Array | float, nan: bool = False) -> Interval:
        """This span, stretched to take in `low` and `high` in some places."""
        if not np.any(where):
            return self
        ends = (np.asarray(end).astype(self.low.dtype) for end in (low, high))
        both = hull([self, Interval(next(ends), next(ends), self.nan)])
        stretched = np.where(where, both.low, self.low), np.where(where, both.high, self.high)
        return Interval(*stretched, self.nan | (where & nan))

    def unbounded_where(self, where: Array, dtype: DType) -> Interval:
        return self.including(where, dtype.lowest, dtype.highest, dtype.is_float)


def hull(intervals: Iterable[Interval]) -> Interval:
    """The least span that holds them all."""
    return functools.reduce(_join, intervals)


def _join(a: Interval, b: Interval) -> Interval:
    low = signed_extreme(np.fmin, np.bitwise_or, a.low, b.low)
    return Interval(low, signed_extreme(np.fmax, np.bitwise_and, a.high, b.high), a.nan | b.nan)
