"""The set of results that a correct target may give for each element of a value."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from kernels.check.exact import extreme
from kernels.check.rounding import bits_of
from kernels.ir.binding import Array
from kernels.ir.dtypes import DType


@dataclass(frozen=True)
class Span:
    """Each element lies from `low` to `high`, with -0 below +0, or is NaN where `nan` says that it may be.

    Both ends are NaN where nothing else is possible. They are held in the type that the value's dtype
    computes in. A value with no doubt in it has one array for both.
    """

    low: Array
    high: Array
    nan: Array

    @staticmethod
    def point(array: Array) -> Span:
        return Span(array, array, np.isnan(array))

    @property
    def is_point(self) -> bool:
        return self.low is self.high

    @property
    def wide(self) -> Array:
        """Where more than one number is possible."""
        return np.asarray((bits_of(self.low) != bits_of(self.high)) & (self.low == self.low))

    @property
    def doubtful(self) -> Array:
        """Where more than one result is possible."""
        return np.asarray(self.wide | (self.nan & (self.low == self.low)))

    def map(self, function: Callable[[Array], Array]) -> Span:
        """Rearranges the elements."""
        low = function(self.low)
        return Span(low, low if self.is_point else function(self.high), function(self.nan))

    def settled(self) -> Span:
        """The same span, as a point if it is one."""
        span = Span(np.asarray(self.low), np.asarray(self.high), np.asarray(self.nan))
        return span if span.doubtful.any() else Span(span.low, span.low, span.nan)

    def including(self, where: Array, low: Array | float, high: Array | float, nan: bool = False) -> Span:
        """This span, stretched to take in `low` and `high` in some places."""
        if not np.any(where):
            return self
        ends = (np.asarray(end).astype(self.low.dtype) for end in (low, high))
        both = hull([self, Span(next(ends), next(ends), self.nan)])
        stretched = np.where(where, both.low, self.low), np.where(where, both.high, self.high)
        return Span(*stretched, self.nan | (where & nan))

    def or_anything(self, where: Array, dtype: DType) -> Span:
        return self.including(where, dtype.lowest, dtype.highest, dtype.is_float)


def hull(spans: Iterable[Span]) -> Span:
    """The least span that holds them all."""
    return functools.reduce(_join, spans)


def _join(a: Span, b: Span) -> Span:
    low = extreme(np.fmin, np.bitwise_or, a.low, b.low)
    return Span(low, extreme(np.fmax, np.bitwise_and, a.high, b.high), a.nan | b.nan)
