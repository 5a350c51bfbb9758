"""Carries spans through the ops that move elements or reduce many to one."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from kernels.check import reductions
from kernels.check.movement import move
from kernels.check.products import PRODUCTS, accumulator_of, contract, depth_of
from kernels.check.rounding import bits_of, cast, widen
from kernels.check.spans import Span, hull
from kernels.check.sums import product_span, sum_span
from kernels.ir.binding import Array, Sizes
from kernels.ir.dtypes import DType
from kernels.ir.graph import Instruction
from kernels.ir.ops import AVERAGE_POOLS

ANY_ORDER = ("sum", "mean", "prod", "segment_sum", *AVERAGE_POOLS, *PRODUCTS)


def moved(instruction: Instruction, operands: Sequence[Span], sizes: Sizes) -> Span:
    if instruction.op != "gather":
        return _moved(instruction, operands, [], sizes)
    x, indices = operands
    extent = x.low.shape[instruction.attributes["axis"]]
    low, high = (
        np.clip(end.astype(np.float64), -extent, extent - 1).astype(np.intp)
        for end in (indices.low, indices.high)
    )
    offsets = range(int((high - low).max(initial=0)) + 1)
    return hull(_moved(instruction, [x], [np.asarray(np.minimum(low + at, high))], sizes) for at in offsets)


def _moved(instruction: Instruction, operands: Sequence[Span], indices: list[Array], sizes: Sizes) -> Span:
    low = move(instruction, [span.low for span in operands] + indices, sizes)
    high = move(instruction, [span.high for span in operands] + indices, sizes)
    # The marks travel as NaNs, so that a pad's value marks its places rightly.
    marks = move(instruction, [np.where(span.nan, np.nan, 0.0) for span in operands] + indices, sizes)
    return Span(low, high, np.isnan(marks))


def reduced(instruction: Instruction, operands: Sequence[Span], value: Array) -> Span:
    """The span of a reduction, a pool or a matrix product, whose reference result is `value`."""
    dtype = instruction.result.dtype
    if instruction.op in PRODUCTS:
        count = depth_of(instruction, operands[0].low, operands[1].low)
        return _added(functools.partial(contract, instruction), operands, count, instruction, value)
    if instruction.op == "segment_sum":
        ids = instruction.attributes["ids"]
        count = int(np.bincount(ids).max()) if ids else 0
        return _added(
            functools.partial(reductions.segment_sum, instruction), operands, count, instruction, value
        )
    x, source = operands[0], instruction.operands[0].dtype
    name, low = reductions.as_rows(instruction, x.low)
    if x.is_point:
        rows = Span.point(low)
    else:
        marks = reductions.as_rows(instruction, np.where(x.nan, np.nan, 0.0))[1]
        rows = Span(low, reductions.as_rows(instruction, x.high)[1], np.isnan(marks))
    match name:
        case "sum":
            return _added(_row_sums, [rows], low.shape[-1], instruction, value)
        case "mean":
            total, count = (
                sum_span(_row_sums, [rows], low.shape[-1], dtype.wide),
                low.dtype.type(low.shape[-1]),
            )
            mean = Span(total.low / count, total.high / count, total.nan | (count == 0))
            return _converted(mean, dtype.wide, dtype)
        case "prod" if dtype.is_float:
            return _converted(product_span(rows, dtype.wide), dtype.wide, dtype)
        case "prod":
            return Span.point(value).or_anything(np.asarray(rows.wide.any(-1)), dtype)
        case "argmax" | "argmin":
            return _positions(name, rows)
        case "any" | "all":
            surely = (rows.low > 0) | (rows.high < 0) | np.isnan(rows.low)
            rows = Span(surely, (rows.low != 0) | (rows.high != 0) | rows.nan, np.zeros_like(rows.nan))
    first, last = (reductions.reduce_rows(name, end, source) for end in (rows.low, rows.high))
    return Span(first, last, np.asarray(rows.nan.any(-1)))


def _row_sums(rows: Array) -> Array:
    return np.asarray(rows.sum(-1, initial=0))


def _added(
    total: Callable[..., Array], operands: Sequence[Span], count: int, instruction: Instruction, value: Array
) -> Span:
    dtype = instruction.result.dtype
    if dtype.is_float:
        accumulator = accumulator_of(instruction)
        return _converted(sum_span(total, operands, count, accumulator), accumulator, dtype)
    # Wrapping keeps differences, so integers stay within the operands' doubt of the reference.
    widths = [bits_of(np.asarray(span.high - span.low)).astype(np.float64) for span in operands]
    if len(operands) == 1:
        reach = total(widths[0])
    else:
        sizes = [
            np.abs(span.low.astype(np.float64)) + width for span, width in zip(operands, widths, strict=True)
        ]
        reach = total(widths[0], sizes[1]) + total(sizes[0], widths[1])
    centre = value.astype(np.float64)
    fits = (centre - reach >= max(dtype.lowest, -(2**52))) & (centre + reach <= min(dtype.highest, 2**52))
    span = Span.point(value).including(fits, centre - reach, centre + reach)
    return span.or_anything((reach > 0) & ~fits, dtype)


def _converted(span: Span, source: DType, target: DType) -> Span:
    low, high = (widen(cast(np.asarray(end), source, target), target) for end in (span.low, span.high))
    return Span(low, high, span.nan)


def _positions(name: str, rows: Span) -> Span:
    """From the first to the last position that could hold the first extreme, or the first NaN."""
    worst, best = (rows.low, rows.high) if name == "argmax" else (rows.high, rows.low)
    beats = np.greater if name == "argmax" else np.less
    leader = (worst.argmax(-1) if name == "argmax" else worst.argmin(-1))[..., None]
    mark, position = np.take_along_axis(worst, leader, -1), np.arange(worst.shape[-1])
    earlier = (position < leader) & (beats(best, mark) | (best == mark) | rows.nan)
    later = (position > leader) & (beats(best, mark) | (rows.nan & ~np.isnan(mark)))
    possible = earlier | later | (position == leader)
    first, last = possible.argmax(-1), position[-1] - possible[..., ::-1].argmax(-1)
    return Span(np.asarray(first), np.asarray(last), np.zeros(np.shape(first), bool))
