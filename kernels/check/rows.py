"""Finds the rows of an input: the sets of its elements that the graph's first reduction takes together."""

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

EXTREMES = ("max", "min", "argmax", "argmin", "softmax", *MAX_POOLS)
_REDUCING = frozenset({*SUMS, *EXTREMES})
_VIEW_OPS = ("reshape", "as_shape", "transpose", "slice")


class Rows(NamedTuple):
    # The flat positions of each row's elements.
    table: Array
    # Some path leads to a reduction that is no product, before any that is.
    is_direct: bool
    # One leads so to an extreme or a softmax.
    feeds_extreme: bool
    feeds_sum: bool
    is_in_network: bool
    feeds_convolution: bool


def find_rows(flow: Dataflow, value: Value, sizes: Sizes, is_network: bool) -> Rows | None:
    """Return None for an input that is not reduced, or only as a gain, a bias or a weight."""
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
    """The rows of a convolution are whole images, and those of a pool are their channels."""
    if not positions.size:
        return positions.reshape(0, 0)
    if OPS[instruction.op].family == "matrix" and instruction.op != "matmul":
        return positions.reshape(math.prod(positions.shape[: 1 if instruction.op in PRODUCTS else 2]), -1)
    axis = instruction.attributes.get("axis", positions.ndim - 1)
    rows = merge_axes(positions, axis if isinstance(axis, tuple) else (axis,), False)
    return rows.reshape(-1, rows.shape[-1])
