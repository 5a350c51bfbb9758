"""Defines `Interval`: for each element of a value, the results that a correct target may give.

It differs from a textbook interval in the ways that floats need. The zeros are distinct, with -0 below +0,
and a separate flag says that NaN is possible too.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from kernels.check.reference.exact import signed_extreme
from kernels.check.reference.rounding import as_bits
from kernels.ir.constants import Array
from kernels.ir.dtypes import DType


@dataclass(frozen=True)
class Interval:
    """An array of closed intervals. Each element lies from `low` to `high`, or is NaN if `nan` allows it.

    Both ends are NaN where nothing but NaN is possible. The ends are held in the type that the value's dtype
    computes in. A *point* interval, which has no uncertainty, uses one array for both.
    """

    low: Array
    high: Array
    nan: Array

    @staticmethod
    def point(array: Array) -> Interval:
        """Return the interval that holds only `array`."""
        return Interval(array, array, np.isnan(array))

    @property
    def is_point(self) -> bool:
        """Whether both ends are the same array. `simplified` makes them so wherever it can."""
        return self.low is self.high

    @property
    def has_width(self) -> Array:
        """A mask of the elements for which more than one number is possible."""
        # Comparing bits tells the zeros apart, and `low == low` is false for NaN.
        return np.asarray((as_bits(self.low) != as_bits(self.high)) & (self.low == self.low))

    @property
    def is_uncertain(self) -> Array:
        """A mask of the elements for which more than one result is possible, counting NaN."""
        return np.asarray(self.has_width | (self.nan & (self.low == self.low)))

    def map(self, function: Callable[[Array], Array]) -> Interval:
        """Apply a function that only rearranges elements to both ends and to the NaN flags."""
        low = function(self.low)
        return Interval(low, low if self.is_point else function(self.high), function(self.nan))

    def simplified(self) -> Interval:
        """Return an equal interval, which is a point if no element is uncertain."""
        interval = Interval(np.asarray(self.low), np.asarray(self.high), np.asarray(self.nan))
        return interval if interval.is_uncertain.any() else Interval(interval.low, interval.low, interval.nan)

    def including(self, where: Array, low: Array | float, high: Array | float, nan: bool = False) -> Interval:
        """Return this interval extended to `low` and `high`, and to NaN if `nan`, at the elements `where`."""
        if not np.any(where):
            return self
        ends = (np.asarray(end).astype(self.low.dtype) for end in (low, high))
        both = hull([self, Interval(next(ends), next(ends), self.nan)])
        stretched = np.where(where, both.low, self.low), np.where(where, both.high, self.high)
        return Interval(*stretched, self.nan | (where & nan))

    def unbounded_where(self, where: Array, dtype: DType) -> Interval:
        """Return this interval extended to every value of `dtype` at the elements `where`."""
        return self.including(where, dtype.lowest, dtype.highest, dtype.is_float)


def hull(intervals: Iterable[Interval]) -> Interval:
    """Return the smallest interval that contains all of `intervals`."""
    return functools.reduce(_join, intervals)


def _join(a: Interval, b: Interval) -> Interval:
    low = signed_extreme(np.fmin, np.bitwise_or, a.low, b.low)
    return Interval(low, signed_extreme(np.fmax, np.bitwise_and, a.high, b.high), a.nan | b.nan)
