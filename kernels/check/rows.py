"""Finds the rows of an input, and the patterns of row that expose faults in reductions.

A *row* is a set of an input's elements that its first reduction takes together: the axis of a softmax, or an
image of a convolution. Many wrong reductions are correct on random rows. A maximum that starts at 0 fails
only if a whole row is negative, and a one-pass variance only if the mean dwarfs the spread. Each *pattern*
turns ordinary rows into rows of one such kind.
"""

import math
from typing import NamedTuple

import numpy as np

from kernels.check.dataflow import Dataflow
from kernels.check.movement import evaluate_movement
from kernels.check.products import PRODUCTS
from kernels.check.reductions import merge_axes
from kernels.check.uses import SUMS
from kernels.ir.binding import Array, Sizes, concrete
from kernels.ir.graph import Instruction, Value
from kernels.ir.ops import CONVOLUTIONS, MAX_POOLS, OPS

# The ops that look for the largest or the smallest element.
EXTREMES = ("max", "min", "argmax", "argmin", "softmax", *MAX_POOLS)
_REDUCING = frozenset({*SUMS, *EXTREMES})
_VIEW_OPS = ("reshape", "as_shape", "transpose", "slice")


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
    shape = concrete(value.shape, sizes)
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
                OPS[op].family == "elementwise" and math.prod(concrete(result.shape, sizes)) == positions.size
            ):
                pending.append((result, positions.reshape(concrete(result.shape, sizes))))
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
