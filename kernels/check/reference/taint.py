"""Tracks taint: which elements of a result depend on some marked elements of the operands.

The checker uses it to spread "undefined" from an op to the outputs, and to learn whether the rows of an input
are independent. Marks are boolean arrays in the shape of their value.
"""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from kernels.check.reference.movement import evaluate_movement, has_indices, is_movement
from kernels.check.reference.reductions import PRODUCTS, as_rows, contract
from kernels.check.reference.sorting import sorted_axis
from kernels.check.reference.sums import is_partial_sum, partial_sums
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
    elif OPS[op].family == "sort":
        found = masks[0].any(sorted_axis(instruction), keepdims=True)
    elif op == "cumprod":
        found = np.logical_or.accumulate(masks[0], instruction.attributes["axis"])
    elif has_indices(instruction):
        found = _through_indices(instruction, masks, operands[1] if operands else None, sizes)
    else:
        found = _reached(instruction, list(map(_as_nans, masks)), sizes)
    return np.broadcast_to(found, shape)


def _as_nans(mask: Array) -> Array:
    """Encode marks as NaNs, so that padding with a number is not mistaken for one."""
    return np.where(mask, np.float32("nan"), np.float32(0))


def _reached(instruction: Instruction, arrays: Sequence[Array], sizes: Sizes) -> Array:
    """Return where the NaNs of its operands reach the result of a movement, a partial sum or a reduction."""
    if is_movement(instruction):
        return np.asarray(np.isnan(evaluate_movement(instruction, arrays, sizes)))
    if is_partial_sum(instruction):
        terms, total, _ = partial_sums(instruction, arrays, sizes)
        return np.asarray(np.isnan(total(terms)))
    return np.asarray(np.isnan(as_rows(instruction, arrays[0])[1]).any(-1))


def _through_indices(
    instruction: Instruction, masks: Sequence[Array], indices: Array | None, sizes: Sizes
) -> Array:
    """Return the marks of a gather or a scatter. Without the `indices`, any element may be chosen."""
    x, marked_indices, *updates = masks
    if indices is None:
        chosen = np.asarray(any(each.any() for each in (x, *updates)))
    else:
        chosen = _reached(instruction, [_as_nans(x), indices, *map(_as_nans, updates)], sizes)
    if instruction.op == "scatter":
        return np.asarray(chosen | marked_indices.any())
    after = (1,) * (x.ndim - instruction.attributes["axis"] - 1) if instruction.op == "gather" else ()
    return np.asarray(chosen | marked_indices.reshape(marked_indices.shape + after))


def tainted_outputs(graph: Graph, marks: Mapping[str, Array], sizes: Sizes) -> list[Array]:
    """Return the marks of each output that a path from the marked inputs reaches."""
    marks = dict(marks)
    for instruction in graph.live_instructions():
        given = [marks.get(getattr(each, "name", "")) for each in instruction.operands]
        if any(each is not None for each in given):
            marks[instruction.result.name] = propagate_taint(instruction, given, None, sizes)
    return [marks[value.name] for value in graph.roots if value.name in marks]
