"""Propagates intervals through reductions, pools and matrix products.

A target may add the terms of a float sum in any order, so its interval must hold the worst one. That is the
classic forward error bound of about n·u·M, for n terms, the accumulator's unit roundoff u, and the largest
possible partial sum M. The bound is zero where no partial sum can need rounding, which the data for long sums
is chosen to achieve.

Uncertain operands are handled in midpoint-radius form, in which a matrix product of intervals takes just a
few ordinary matrix products.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from kernels.check.bounds.interval import Interval
from kernels.check.reference.reductions import (
    PRODUCTS,
    Fold,
    accumulator_dtype,
    as_rows,
    contract,
    contraction_length,
    reduce_rows,
)
from kernels.check.reference.rounding import as_bits, cast, extended_dtype, float_info, widen
from kernels.check.reference.sums import largest_nearby, partial_sums
from kernels.ir.binding import Sizes
from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.dtypes import F64, DType
from kernels.ir.graph import Instruction
from kernels.ir.ops import AVERAGE_POOLS

# The ops whose float results depend on the order of their terms, which a target is free to choose. So do
# the partial sums.
ORDER_DEPENDENT_OPS = ("sum", "mean", "prod", "cumprod", *AVERAGE_POOLS, *PRODUCTS)


def reduction_interval(instruction: Instruction, operands: Sequence[Interval], value: Array) -> Interval:
    """Return the interval of a reduction, a pool or a product, whose reference result is `value`."""
    dtype = instruction.result.dtype
    if instruction.op in PRODUCTS:
        count = contraction_length(instruction, operands[0].low, operands[1].low)
        return _accumulation_interval(
            functools.partial(contract, instruction), operands, count, instruction, value
        )
    x, source = operands[0], instruction.operands[0].dtype
    if instruction.op == "cumprod":
        axis = instruction.attributes["axis"]
        return _multiplied(x, value, dtype, lambda function, each: function.accumulate(each, axis))
    name, low = as_rows(instruction, x.low)
    if x.is_point:
        rows = Interval.point(low)
    else:
        marks = as_rows(instruction, np.where(x.nan, np.nan, 0.0))[1]
        rows = Interval(low, as_rows(instruction, x.high)[1], np.isnan(marks))
    match name:
        case "sum":
            return _accumulation_interval(_row_sums, [rows], low.shape[-1], instruction, value)
        case "mean":
            total = _sum_interval(_row_sums, [rows], low.shape[-1], dtype.wide)
            count = low.dtype.type(low.shape[-1])
            mean = Interval(total.low / count, total.high / count, total.nan | (count == 0))
            return _cast_interval(mean, dtype.wide, dtype)
        case "prod":
            return _multiplied(rows, value, dtype, lambda function, each: function.reduce(each, -1))
        case "argmax" | "argmin":
            return _arg_extreme_interval(name, rows)
        case "any" | "all":
            surely = (rows.low > 0) | (rows.high < 0) | np.isnan(rows.low)
            rows = Interval(surely, (rows.low != 0) | (rows.high != 0) | rows.nan, np.zeros_like(rows.nan))
    # What is left (max, min, any, all) is monotonic, so the ends map to the ends.
    first, last = (reduce_rows(name, end, source) for end in (rows.low, rows.high))
    return Interval(first, last, np.asarray(rows.nan.any(-1)))


def partial_sum_interval(
    instruction: Instruction, operands: Sequence[Interval], value: Array, sizes: Sizes
) -> Interval:
    """Return the interval of an op that `is_partial_sum`, whose indices, if it has any, are certain."""

    def terms(part: Callable[[Interval], Array]) -> Array:
        arrays = [each.low if position == 1 else part(each) for position, each in enumerate(operands)]
        return partial_sums(instruction, arrays, sizes).terms

    low, total, count = partial_sums(instruction, [each.low for each in operands], sizes)
    is_point = all(each.is_point for each in operands)
    x = Interval(low, low if is_point else terms(lambda each: each.high), terms(lambda each: each.nan))
    if instruction.op == "resize":
        return _interpolation_interval(instruction, total, x, sizes)
    interval = _accumulation_interval(total, [x], count, instruction, value)
    # Unlike a reduction, these need not start from +0.
    is_signless = instruction.op != "segment_sum" and instruction.result.dtype.is_float
    return interval.including(is_signless & ((interval.low == 0) | (interval.high == 0)), -0.0, 0.0)


def _interpolation_interval(
    instruction: Instruction, total: Callable[[Array], Array], x: Interval, sizes: Sizes
) -> Interval:
    """Return the interval of a linear `resize`. Each axis costs four roundings.

    A result beside an infinity or a NaN is unbounded, since its weight may be 0.
    """
    dtype = instruction.result.dtype
    low, high = (end.astype(extended_dtype(dtype)) for end in (x.low, x.high))
    limits, size = (
        float_info(dtype.wide),
        largest_nearby(instruction, np.fmax(np.abs(low), np.abs(high)), sizes, 1),
    )
    axes = sum(old != new for old, new in zip(low.shape, size.shape, strict=True))
    error = 4 * axes * (size * float(limits.eps) / 2 + float(limits.smallest_subnormal))
    interval = Interval(total(low) - error, total(high) + error, np.zeros(size.shape, bool))
    is_open = np.isnan(total(np.where(x.nan, np.nan, 0.0))) | ~(size + error < limits.max)
    return _cast_interval(interval, F64, dtype).unbounded_where(is_open, dtype)


def _row_sums(rows: Array) -> Array:
    return np.asarray(rows.sum(-1, initial=0))


def _accumulation_interval(
    total: Callable[..., Array],
    operands: Sequence[Interval],
    count: int | Array,
    instruction: Instruction,
    value: Array,
) -> Interval:
    """Return the interval of a float or integer sum. `total` and `count` are as for `_sum_interval`."""
    dtype = instruction.result.dtype
    if dtype.is_float:
        accumulator = accumulator_dtype(instruction)
        return _cast_interval(_sum_interval(total, operands, count, accumulator), accumulator, dtype)
    # Wrap-around preserves differences, so an integer sum is no further from the reference than its operands'
    # widths allow.
    widths = [as_bits(np.asarray(interval.high - interval.low)).astype(np.float64) for interval in operands]
    if len(operands) == 1:
        radius = total(widths[0])
    else:
        sizes = [
            np.abs(interval.low.astype(np.float64)) + width
            for interval, width in zip(operands, widths, strict=True)
        ]
        radius = total(widths[0], sizes[1]) + total(sizes[0], widths[1])
    centre = value.astype(np.float64)
    fits = (centre - radius >= max(dtype.lowest, -(2**52))) & (centre + radius <= min(dtype.highest, 2**52))
    interval = Interval.point(value).including(fits, centre - radius, centre + radius)
    return interval.unbounded_where((radius > 0) & ~fits, dtype)


def _cast_interval(interval: Interval, source: DType, target: DType) -> Interval:
    low, high = (
        widen(cast(np.asarray(end), source, target), target) for end in (interval.low, interval.high)
    )
    return Interval(low, high, interval.nan)


def _arg_extreme_interval(name: str, rows: Interval) -> Interval:
    """Return the interval of `argmax` or `argmin`.

    It runs from the first to the last position that could hold the first extreme, or the first NaN.
    """
    worst, best = (rows.low, rows.high) if name == "argmax" else (rows.high, rows.low)
    beats = np.greater if name == "argmax" else np.less
    # The leader has the best worst case. An earlier position wins if it can tie with that, and a later one
    # only if it can beat it.
    leader = (worst.argmax(-1) if name == "argmax" else worst.argmin(-1))[..., None]
    mark, position = np.take_along_axis(worst, leader, -1), np.arange(worst.shape[-1])
    earlier = (position < leader) & (beats(best, mark) | (best == mark) | rows.nan)
    later = (position > leader) & (beats(best, mark) | (rows.nan & ~np.isnan(mark)))
    possible = earlier | later | (position == leader)
    first, last = possible.argmax(-1), position[-1] - possible[..., ::-1].argmax(-1)
    return Interval(np.asarray(first), np.asarray(last), np.zeros(np.shape(first), bool))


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
    total: Callable[..., Array], operands: Sequence[Interval], count: int | Array, accumulator: DType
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
    steps = np.maximum(count - 1, 0) + 2 * (len(terms) - 1)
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


def _multiplied(factors: Interval, value: Array, dtype: DType, fold: Fold) -> Interval:
    """Return the interval of `prod` or `cumprod`, whose reference result is `value`."""
    if dtype.is_float:
        return _cast_interval(_product_interval(factors, dtype.wide, fold), dtype.wide, dtype)
    return Interval.point(value).unbounded_where(np.asarray(fold(np.logical_or, factors.has_width)), dtype)


def _product_interval(rows: Interval, dtype: DType, fold: Fold) -> Interval:
    """Return the interval of a product over all orders, computed in `dtype`."""
    limits, count = np.finfo(numpy_dtype(dtype)), fold(np.add, np.ones(rows.low.shape))
    product, some = functools.partial(fold, np.multiply), functools.partial(fold, np.logical_or)
    low, high = rows.low.astype(extended_dtype(dtype)), rows.high.astype(extended_dtype(dtype))
    crossing = np.signbit(low) != np.signbit(high)
    smallest = np.where(crossing, 0, np.minimum(np.abs(low), np.abs(high)))
    largest = np.maximum(np.abs(low), np.abs(high))
    # No order rounds if the product of the factors' odd parts fits the significand.
    digits = product(np.where((largest > 0) & np.isfinite(largest), largest / _lowest_bits(largest), 1))
    exact = ~some(rows.has_width) & (digits <= 2.0**dtype.precision)
    error = np.where(exact, 0, np.expm1(count * (float(limits.eps) / 2 + np.finfo(low.dtype).eps)))
    # Some order takes all the large factors first, and some order all the small ones.
    peak, trough = (
        product(np.maximum(largest, 1)) * (1 + error),
        product(np.minimum(smallest, 1)) * (1 - error),
    )
    over, under = peak > limits.max, trough < limits.smallest_normal
    lost = np.where(under & ~some(largest == 0), peak * count * limits.smallest_subnormal, 0)
    inner = widen(np.fmax(product(smallest) * (1 - error) - lost, 0), dtype)
    outer = widen(np.where(over, np.inf, product(largest) * (1 + error) + lost), dtype)
    negative, either = fold(np.logical_xor, np.signbit(low)), some(crossing)
    ends = np.where(negative | either, -outer, inner), np.where(negative & ~either, -inner, outer)
    first, last = (np.where(some(np.isnan(low)), np.nan, end) for end in ends)
    return Interval(first, last, some(rows.nan) | (over & under))
