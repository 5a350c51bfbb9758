"""Finds the rows of an input, and the patterns of row that expose faults in reductions.

A *row* is a set of an input's elements that its first reduction takes together: the axis of a softmax, or an
image of a convolution. Many wrong reductions are correct on random rows. A maximum that starts at 0 fails
only if a whole row is negative, and a one-pass variance only if the mean dwarfs the spread. Each *pattern*
turns ordinary rows into rows of one such kind.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kernels.check.inputs.graph_analysis import SUMS, Dataflow
from kernels.check.inputs.ranges import LONG_SUM
from kernels.check.numerics import Numerics
from kernels.check.reference.movement import evaluate_movement
from kernels.check.reference.reductions import PRODUCTS, merge_axes
from kernels.check.reference.rounding import float_info
from kernels.ir.binding import Sizes, concrete_shape
from kernels.ir.constants import Array
from kernels.ir.dtypes import F16, DType
from kernels.ir.graph import Instruction, Value
from kernels.ir.ops import CONVOLUTIONS, MAX_POOLS, OPS

# The ops that look for the largest or the smallest element.
EXTREMES = ("max", "min", "argmax", "argmin", "top_values", "top_indices", "softmax", *MAX_POOLS)
_REDUCING = frozenset({*SUMS, *EXTREMES})
_VIEW_OPS = ("reshape", "as_shape", "transpose", "slice")

# Patterns for the first few tile edges are tried early, and those for the rest last of all.
_MAIN_EDGES, _SMALLEST_TILE = 4, 16


class Rows(NamedTuple):
    """The rows of one input, and the kinds of op that they feed."""

    # The flat position in the input of each row's elements, with shape [rows, length].
    table: Array
    # Whether some path reaches a reduction without first passing through a product.
    is_direct: bool
    # Whether some path reaches one of `EXTREMES`, with no product or layer norm before it.
    feeds_extreme: bool
    feeds_sum: bool
    is_in_network: bool
    feeds_convolution: bool


def find_rows(flow: Dataflow, value: Value, sizes: Sizes, is_network: bool) -> Rows | None:
    """Return the rows of an input, or None if it is not reduced, or only as a gain, a bias or a weight.

    An array of the input's flat positions is pushed through views and elementwise ops until it meets a
    reduction. If it meets several, one that is not a product is preferred.
    """
    shape = concrete_shape(value.shape, sizes)
    if not math.prod(shape):
        return None
    pending, tables, seen = [(value, np.arange(math.prod(shape)).reshape(shape))], [], {value}
    while pending:
        own, positions = pending.pop(0)
        for instruction, position in flow.readers[own]:
            op, result = instruction.op, instruction.result
            if op in _REDUCING and not position:
                tables.append((op in PRODUCTS, _row_positions(instruction, positions)))
            elif result in seen or result.dtype.kind == "bool":
                continue
            elif op in _VIEW_OPS:
                pending.append((result, evaluate_movement(instruction, [positions], sizes)))
            elif (
                OPS[op].family == "elementwise"
                and math.prod(concrete_shape(result.shape, sizes)) == positions.size
            ):
                pending.append((result, positions.reshape(concrete_shape(result.shape, sizes))))
            # Positions cannot be followed through these, so guess that the rows lie along the last axis.
            elif op in ("pad", "concat") and positions.ndim and flow.reaches(result, _REDUCING):
                tables.append(
                    (flow.reaches(result, PRODUCTS), positions.reshape(-1, max(positions.shape[-1], 1)))
                )
            seen.add(result)
    if not (tables := [each for each in tables if each[1].shape[0] and each[1].shape[1] > 1]):
        return None
    is_product, table = min(tables, key=lambda each: each[0])
    feeds_extreme = flow.reaches(value, EXTREMES, blocked_by=(*PRODUCTS, "layer_norm"))
    return Rows(
        table,
        not is_product,
        feeds_extreme,
        flow.reaches(value, SUMS),
        is_network,
        flow.reaches(value, CONVOLUTIONS),
    )


def _row_positions(instruction: Instruction, positions: Array) -> Array:
    """Arrange `positions`, the operand of a reducing instruction, as a matrix of rows.

    The rows of a convolution are whole images, and those of a pool are single channels.
    """
    if not positions.size:
        return positions.reshape(0, 0)
    if OPS[instruction.op].family == "matrix" and instruction.op != "matmul":
        return positions.reshape(math.prod(positions.shape[: 1 if instruction.op in PRODUCTS else 2]), -1)
    axis = instruction.attributes.get("axis", positions.ndim - 1)
    rows = merge_axes(positions, axis if isinstance(axis, tuple) else (axis,), False)
    return rows.reshape(-1, rows.shape[-1])


class RowPattern(NamedTuple):
    """A transformation of ordinary rows into rows that expose one class of fault."""

    # It completes "in rows that ..." in a report, and identifies the pattern.
    description: str
    # It takes a matrix of ordinary rows, which it may change, and returns the new rows.
    apply: Callable[[Array], Array]


def row_patterns(rows: Rows, dtype: DType, is_centred: bool, numerics: Numerics) -> list[RowPattern]:
    """Return the patterns that could expose a fault in these rows' reduction, the likeliest first.

    An input that is not centred on zero has been fitted to some op's domain, so it gets no pattern that would
    take its numbers out of their range.
    """
    length, found = rows.table.shape[1], list[RowPattern]()
    edges = _tile_edges(length)
    if is_centred and dtype.is_float:
        found += _magnitude_patterns(rows, dtype)
    elif is_centred and dtype.kind == "signed" and rows.feeds_extreme:
        found += [
            RowPattern("are all negative", lambda x: np.where(x < 0, x, ~x)),
            RowPattern("are all positive", lambda x: np.where(x < 0, ~x, x) | 1),
        ]
    if is_centred and dtype.is_integer and rows.feeds_extreme:
        found += [
            RowPattern("are all the lowest integer", lambda x: np.full_like(x, dtype.lowest)),
            RowPattern("are all the highest integer", lambda x: np.full_like(x, dtype.highest)),
        ]
    last: list[RowPattern] = []
    if rows.feeds_extreme:
        for (where, high), (_, low) in zip(edges, [*edges[1:], edges[0]], strict=True):
            pattern = RowPattern(f"have their largest value {where}", _extremes_at(high, low))
            (found if (where, high) in edges[:_MAIN_EDGES] else last).append(pattern)
        found.append(RowPattern("rise from first to last", lambda x: np.sort(x, -1)))
    if not dtype.is_float:
        return found + last
    # Images are left out: they have no such edges, and the error of Winograd's convolution scales with a
    # pixel's neighbours.
    if rows.feeds_sum and is_centred and not rows.feeds_convolution:
        is_edge = np.isin(np.arange(length), [position for _, position in edges])
        found.insert(1, RowPattern("are zero but at their ends and at tiles' edges", lambda x: x * is_edge))
    if rows.feeds_extreme and is_centred and not numerics.finite_only:
        hidden = np.arange(length) < length - max(length // 8, 1)
        found.append(RowPattern("start with a long run of -inf", lambda x: np.where(hidden, -np.inf, x)))
        found.append(RowPattern("end in a long run of -inf", lambda x: np.where(hidden[::-1], -np.inf, x)))
        if not rows.feeds_sum:
            found.append(RowPattern("are all -inf", lambda x: np.full_like(x, -np.inf)))
    if rows.is_direct and not numerics.finite_only:
        found.append(
            RowPattern("hold one NaN", lambda x: np.where(np.arange(length) == length * 2 // 3, np.nan, x))
        )
    return found + last


def _magnitude_patterns(rows: Rows, dtype: DType) -> list[RowPattern]:
    """Return the patterns that scale or shift rows, whose ordinary values lie within 5 of zero."""
    found = [
        RowPattern("are large", lambda x: 61 * x),
        RowPattern("are all negative", lambda x: -0.3 - np.abs(x)),
    ]
    if rows.feeds_sum:
        found.append(RowPattern("are tiny", lambda x: 1e-3 * x))
    if rows.feeds_sum and (length := rows.table.shape[1]) > LONG_SUM:
        # A narrow accumulator stops growing on these, and an f16 result does not overflow.
        found.append(RowPattern("are all small and positive", lambda x: (0.3 + np.abs(x)) * (100 / length)))
        if rows.is_direct:
            found.append(
                RowPattern(
                    "hold one number throughout", lambda x: np.full_like(x, 6553.7 / max(length, 1 << 16))
                )
            )
    if rows.feeds_sum and dtype is not F16 and (rows.is_direct or not rows.is_in_network):
        found.append(RowPattern("are too large for f16", lambda x: 1e5 * x))
        found.append(RowPattern("are too small for f16", lambda x: 1e-8 * x))
    if not rows.is_direct:
        return found
    found += [
        RowPattern("are near 100", lambda x: x + 100),
        RowPattern("are near -200", lambda x: x - 200),
    ]
    if rows.feeds_sum:
        found.append(RowPattern("have a mean of 1,000", lambda x: x + 1000))
        found.append(
            RowPattern("are nearly constant", lambda x: 100 + x * (0.01 if dtype.bytes > 2 else 0.2))
        )
        found.append(RowPattern("are all zero", np.zeros_like))
    if dtype is not F16:
        found.append(RowPattern("are around a millionth", lambda x: 1e-6 * x))
    if rows.feeds_extreme:
        # Before a softmax, any lower and the usual way to scale by log2(e) would lose every digit.
        level = min(7e4 if rows.feeds_sum else np.inf, float(float_info(dtype).max) / 1.01)
        found.append(RowPattern("are hugely negative", lambda x: -level * (1 - 2e-4 * x)))
    return found


def _tile_edges(length: int) -> list[tuple[str, int]]:
    """Return the positions where a tiled loop may lose an element, each with its words for a report.

    They are the row's ends, and both sides of each power of two. The largest power comes first, since it is
    also an edge of every smaller tile.
    """
    places = {length - 1: "last", 0: "first"}
    edge = largest = 1 << ((length - 1).bit_length() - 1)
    while edge >= min(largest, _SMALLEST_TILE):
        places |= {each: f"at {each}" for each in (edge - 1, edge) if each not in places}
        edge //= 2
    return [(where, position) for position, where in places.items()]


def _extremes_at(high: int, low: int) -> Callable[[Array], Array]:
    """Return a transformation that puts each row's maximum at `high` and its minimum at `low`.

    Float rows get extremes that stand well clear of the rest. Integer rows have their own extremes swapped
    into place.
    """

    def apply(x: Array) -> Array:
        numbers, (least, most) = np.arange(len(x)), (x.min(-1), x.max(-1))
        if x.dtype.kind == "f":
            reach = (most - least) * (least < 0) * (most > 0) * (most > 1)
            # A row in a fitted range may not leave it, so its other values shrink towards the middle instead.
            x[:] = np.where(reach[:, None] > 0, x, 0.8 * x + 0.1 * (least + most)[:, None])
            x[:, low], x[:, high] = least - reach, most + reach
            return x
        for position, find in ((low, np.argmin), (high, np.argmax)):
            found = find(x, -1)
            x[numbers, found], x[:, position] = x[:, position].copy(), x[numbers, found]
        return x

    return apply
