"""Bounds float sums, sums of products and products, over every order in which they may be taken."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from kernels.check.rounding import extended_dtype, widen
from kernels.check.spans import Interval
from kernels.ir.binding import Array, numpy_dtype
from kernels.ir.dtypes import DType


@dataclass(frozen=True)
class _Terms:
    """An operand of a sum in midpoint-radius form, with its non-finite elements taken as zero.

    `radius` is None for an exact operand. `size` bounds each magnitude, and `finite` says that no element had
    to be replaced.
    """

    centre: Array
    radius: Array | None
    size: Array
    finite: bool

    @staticmethod
    def of(interval: Interval, accumulator: DType) -> "_Terms":
        finite = np.isfinite(interval.low) & np.isfinite(interval.high)
        all_finite = bool(finite.all())

        def cleaned(end: Array) -> Array:
            return (end if all_finite else np.where(finite, end, 0)).astype(extended_dtype(accumulator))

        low = cleaned(interval.low)
        if interval.is_point:
            return _Terms(low, None, np.abs(low), all_finite)
        radius = (cleaned(interval.high) - low) / 2
        return _Terms(low + radius, radius, np.abs(low + radius) + radius, all_finite)


def _sum_interval(
    total: Callable[..., Array], operands: Sequence[Interval], count: int, accumulator: DType
) -> Interval:
    """Return the interval of a float sum over all orders, in the accumulator's dtype.

    `total` computes the sum from plain arrays. It adds up at most `count` elements of one operand, or
    products of the elements of two.
    """
    limits = np.finfo(numpy_dtype(accumulator))
    terms = [_Terms.of(interval, accumulator) for interval in operands]
    centre, size = total(*(term.centre for term in terms)), total(*(term.size for term in terms))
    radius = np.zeros_like(size)
    for position, term in enumerate(terms):
        if term.radius is not None:
            before = [np.abs(other.centre) for other in terms[:position]]
            radius = radius + total(*before, term.radius, *(other.size for other in terms[position + 1 :]))
    # No partial sum exceeds the total of the positive terms (`rise`) or of the negative ones (`fall`), and
    # each addition rounds a partial sum. Rounding the products costs as much as two more additions.
    rise, fall = (size + radius + centre) / 2, (size + radius - centre) / 2
    steps = max(count - 1, 0) + 2 * (len(terms) - 1)
    error = np.maximum(rise, fall) * np.expm1(steps * float(limits.eps) / 2)
    # Add the rounding error of this very calculation, and then what products lose by underflow.
    error = error + size * (count + 2) * np.finfo(size.dtype).eps
    error = error + (size > 0) * (len(terms) - 1) * count * size.dtype.type(limits.smallest_subnormal)
    error = np.where((radius == 0) & _never_rounds(terms, np.maximum(rise, fall), accumulator), 0, error)
    low, high = widen(centre - radius - error, accumulator), widen(centre + radius + error, accumulator)
    up, down = ~(rise + error <= limits.max), ~(fall + error <= limits.max)
    interval = Interval(np.where(down, -np.inf, low), np.where(up, np.inf, high), up & down)
    if all(term.finite for term in terms) and not any(operand.nan.any() for operand in operands):
        return interval
    return _with_non_finite(total, operands, interval, up, down, accumulator)


def _with_non_finite(
    total: Callable[..., Array],
    operands: Sequence[Interval],
    interval: Interval,
    up: Array,
    down: Array,
    dtype: DType,
) -> Interval:
    """Correct a sum's interval for its infinite and NaN terms, which `interval` counted as zero.

    `up` and `down` mark where the finite terms may overflow in that direction.
    """

    def reached(marks: Iterable[Array]) -> Array:
        # NaN survives a zero partner, such as a convolution's padding, where a count would not.
        return np.isnan(total(*(np.where(mark, np.nan, 0.0) for mark in marks)))

    forced = widen(total(*(operand.low.astype(extended_dtype(dtype)) for operand in operands)), dtype)
    infinite = [np.isinf(operand.low) | np.isinf(operand.high) for operand in operands]
    unsure = reached(mark & operand.has_width for mark, operand in zip(infinite, operands, strict=True))
    if len(operands) == 2:
        # Infinity times a number of unknown sign could be anything.
        signless = [each.has_width & (each.low <= 0) & (each.high >= 0) for each in operands]
        for a, b in ((infinite[0], signless[1]), (signless[0], infinite[1])):
            unsure = unsure | (total(a.astype(np.float64), b.astype(np.float64)) > 0)
    decided = reached(~np.isfinite(operand.low) for operand in operands)
    clash = np.isnan(forced) | (up & (forced == -np.inf)) | (down & (forced == np.inf))
    nan = interval.nan | reached(operand.nan for operand in operands) | (decided & clash)
    interval = Interval(
        np.where(decided, forced, interval.low), np.where(decided, forced, interval.high), nan
    )
    return interval.unbounded_where(unsure, dtype)


def _lowest_bits(x: Array) -> Array:
    """Return the largest power of two that divides each element, or inf for a zero."""
    fraction, exponent = np.frexp(x.astype(np.float64))
    digits = np.ldexp(fraction, 53).astype(np.int64)
    return np.where(x == 0, np.inf, np.ldexp((digits & -digits).astype(np.float64), exponent - 53))


def _never_rounds(terms: Sequence[_Terms], reach: Array, accumulator: DType) -> Array:
    """Return where a sum is exact in any order.

    It is if all its terms are multiples of one power of two, and `reach`, the largest partial sum, is a small
    enough multiple for the accumulator to hold.
    """
    smallest = np.finfo(numpy_dtype(accumulator)).smallest_subnormal
    exact = np.zeros(reach.shape, bool)
    # Checking a few elements first rules most data out, and saves a pass over all of it.
    for stop in (64, None):
        grains = [_lowest_bits(term.centre.ravel()[:stop]).min(initial=np.inf) for term in terms]
        grain = np.prod(grains, dtype=reach.dtype)
        exact = (reach <= grain * 2.0**accumulator.precision) & (grain >= smallest)
        if not exact.any():
            break
    return exact


def _product_interval(rows: Interval, dtype: DType) -> Interval:
    """Return the interval of the product of the last axis over all orders, computed in `dtype`."""
    limits, count = np.finfo(numpy_dtype(dtype)), rows.low.shape[-1]
    low, high = rows.low.astype(extended_dtype(dtype)), rows.high.astype(extended_dtype(dtype))
    crossing = np.signbit(low) != np.signbit(high)
    smallest = np.where(crossing, 0, np.minimum(np.abs(low), np.abs(high)))
    largest = np.maximum(np.abs(low), np.abs(high))
    # No order rounds if the product of the factors' odd parts fits the significand.
    digits = np.where((largest > 0) & np.isfinite(largest), largest / _lowest_bits(largest), 1).prod(-1)
    exact = ~rows.has_width.any(-1) & (digits <= 2.0**dtype.precision)
    error = np.where(exact, 0, np.expm1(count * (float(limits.eps) / 2 + np.finfo(low.dtype).eps)))
    # Some order takes all the large factors first, and some order all the small ones.
    peak, trough = (
        np.maximum(largest, 1).prod(-1) * (1 + error),
        np.minimum(smallest, 1).prod(-1) * (1 - error),
    )
    over, under = peak > limits.max, trough < limits.smallest_normal
    lost = np.where(under & (largest != 0).all(-1), peak * count * limits.smallest_subnormal, 0)
    inner = widen(np.fmax(smallest.prod(-1) * (1 - error) - lost, 0), dtype)
    outer = widen(np.where(over, np.inf, largest.prod(-1) * (1 + error) + lost), dtype)
    negative, either = np.signbit(low).sum(-1) % 2 == 1, crossing.any(-1)
    ends = np.where(negative | either, -outer, inner), np.where(negative & ~either, -inner, outer)
    only_nan = np.isnan(low).any(-1)
    first, last = (np.where(only_nan, np.nan, end) for end in ends)
    return Interval(first, last, rows.nan.any(-1) | (over & under))
