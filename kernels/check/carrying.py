"""Propagates intervals through reductions, pools and matrix products.

A target may add the terms of a float sum in any order, so its interval must hold the worst one. That is the
classic forward error bound of about n·u·M, for n terms, the accumulator's unit roundoff u, and the largest
possible partial sum M. The bound is zero where no partial sum can need rounding, which the data for long sums
is chosen to achieve.

Uncertain operands are handled in midpoint-radius form, in which a matrix product of intervals takes just a
few ordinary matrix products.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from kernels.check.products import PRODUCTS, accumulator_dtype, contract, contraction_length
from kernels.check.reductions import as_rows, reduce_rows, segment_sum
from kernels.check.rounding import as_bits, cast, widen
from kernels.check.spans import Interval
from kernels.check.sums import _product_interval, _sum_interval
from kernels.ir.binding import Array
from kernels.ir.dtypes import DType
from kernels.ir.graph import Instruction
from kernels.ir.ops import AVERAGE_POOLS

# The ops whose float results depend on the order of their terms, which a target is free to choose.
ANY_ORDER = ("sum", "mean", "prod", "segment_sum", *AVERAGE_POOLS, *PRODUCTS)


def reduction_interval(instruction: Instruction, operands: Sequence[Interval], value: Array) -> Interval:
    """Return the interval of a reduction, a pool or a product, whose reference result is `value`."""
    dtype = instruction.result.dtype
    if instruction.op in PRODUCTS:
        count = contraction_length(instruction, operands[0].low, operands[1].low)
        return _accumulation_interval(
            functools.partial(contract, instruction), operands, count, instruction, value
        )
    if instruction.op == "segment_sum":
        ids = instruction.attributes["ids"]
        count = int(np.bincount(ids).max()) if ids else 0
        return _accumulation_interval(
            functools.partial(segment_sum, instruction), operands, count, instruction, value
        )
    x, source = operands[0], instruction.operands[0].dtype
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
        case "prod" if dtype.is_float:
            return _cast_interval(_product_interval(rows, dtype.wide), dtype.wide, dtype)
        case "prod":
            return Interval.point(value).unbounded_where(np.asarray(rows.has_width.any(-1)), dtype)
        case "argmax" | "argmin":
            return _arg_extreme_interval(name, rows)
        case "any" | "all":
            surely = (rows.low > 0) | (rows.high < 0) | np.isnan(rows.low)
            rows = Interval(surely, (rows.low != 0) | (rows.high != 0) | rows.nan, np.zeros_like(rows.nan))
    # What is left (max, min, any, all) is monotonic, so the ends map to the ends.
    first, last = (reduce_rows(name, end, source) for end in (rows.low, rows.high))
    return Interval(first, last, np.asarray(rows.nan.any(-1)))


def _row_sums(rows: Array) -> Array:
    return np.asarray(rows.sum(-1, initial=0))


def _accumulation_interval(
    total: Callable[..., Array],
    operands: Sequence[Interval],
    count: int,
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
