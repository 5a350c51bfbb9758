"""Tracks taint: which elements of a result depend on some marked elements of the operands.

The checker uses it to spread "undefined" from an op to the outputs, and to learn whether the rows of an input
are independent. Marks are boolean arrays in the shape of their value.
"""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from kernels.check.reference.movement import evaluate_movement
from kernels.check.reference.reductions import PRODUCTS, as_rows, contract, segment_sum
from kernels.ir.binding import Sizes, concrete_shape
from kernels.ir.constants import Array
from kernels.ir.graph import Graph, Instruction
from kernels.ir.ops import OPS


def propagate_taint(
    instruction: Instruction, marks: Sequence[Array | None], operands: Sequence[Array] | None, sizes: Sizes
) -> Array:
    """Return where the instruction's result depends on a marked element.

    `marks` has an entry for each operand, which is None if it has no mark. If the `operands` themselves are
    given, an element that a `where` or a `gather` does not select taints nothing.
    """
    op, shape = instruction.op, concrete_shape(instruction.result.shape, sizes)
    masks = [
        np.broadcast_to(False if mark is None else mark, concrete_shape(operand.shape, sizes))
        for mark, operand in zip(marks, instruction.operands, strict=True)
    ]
    if op == "where" and operands:
        found = masks[0] | np.where(operands[0] != 0, masks[1], masks[2])
    elif OPS[op].family == "elementwise":
        found = functools.reduce(np.logical_or, masks)
    elif op in PRODUCTS:
        a, b = (mask.astype(np.float32) for mask in masks)
        found = contract(instruction, a, np.ones_like(b)) > 0 if a.any() else np.array(False)
        if b.any():
            found = found | (contract(instruction, np.ones_like(a), b) > 0)
    elif OPS[op].family == "composed":
        axis = instruction.attributes.get("axis", -1)
        found = functools.reduce(np.logical_or, masks[1:], masks[0].any(axis, keepdims=True))
    elif op == "gather":
        axis = instruction.attributes["axis"]
        after = (1,) * (masks[0].ndim - axis - 1)
        chosen = (
            evaluate_movement(instruction, [masks[0], operands[1]], sizes) if operands else masks[0].any()
        )
        found = chosen | masks[1].reshape(masks[1].shape + after)
    else:
        # Marks are encoded as NaNs here, so that padding with a number is not mistaken for one.
        arrays = [np.where(mask, np.float32("nan"), np.float32(0)) for mask in masks]
        if OPS[op].family == "movement":
            found = np.isnan(evaluate_movement(instruction, arrays, sizes))
        elif op == "segment_sum":
            found = np.isnan(segment_sum(instruction, arrays[0]))
        else:
            found = np.isnan(as_rows(instruction, arrays[0])[1]).any(-1)
    return np.broadcast_to(found, shape)


def tainted_outputs(graph: Graph, marks: Mapping[str, Array], sizes: Sizes) -> list[Array]:
    """Return the marks of each output that a path from the marked inputs reaches."""
    marks = dict(marks)
    for instruction in graph.live_instructions():
        given = [marks.get(getattr(each, "name", "")) for each in instruction.operands]
        if any(each is not None for each in given):
            marks[instruction.result.name] = propagate_taint(instruction, given, None, sizes)
    return [marks[value.name] for value in graph.roots if value.name in marks]
