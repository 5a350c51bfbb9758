"""Evaluates the sorts. All are stable, count NaN as the largest value, and count -0 and +0 as equal."""

import numpy as np

from kernels.ir.binding import Sizes
from kernels.ir.constants import Array
from kernels.ir.graph import Instruction


def sorted_axis(instruction: Instruction) -> int:
    """Return the axis that a sort runs along."""
    return int(instruction.attributes.get("axis", len(instruction.operands[0].shape) - 1))


def sort_order(instruction: Instruction, x: Array) -> Array:
    """Return the positions of the elements of each whole row, in the order in which the op wants them."""
    if "k" not in instruction.attributes:
        return np.argsort(x, sorted_axis(instruction), kind="stable")
    # Sorting the reversed row, and reversing that, keeps equal elements in their own order.
    return np.asarray(x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1])


def wanted_part(instruction: Instruction, rows: Array, sizes: Sizes) -> Array:
    """Return the first `k` of each ordered row, or all of it if the op has no `k`."""
    return rows[..., : instruction.attributes["k"].evaluate(sizes)] if "k" in instruction.attributes else rows


def gives_positions(instruction: Instruction) -> bool:
    """Return whether a sort's results are positions, and not the elements at those."""
    return instruction.op in ("argsort", "top_indices")


def evaluate_sort(instruction: Instruction, x: Array, sizes: Sizes) -> Array:
    """Return the result of an op of the sort family."""
    order = wanted_part(instruction, sort_order(instruction, x), sizes)
    return order if gives_positions(instruction) else np.take_along_axis(x, order, sorted_axis(instruction))


def tied_places(instruction: Instruction, x: Array, sizes: Sizes) -> Array:
    """Return the places of a sort's result whose element is equal to another in its row."""
    axis = sorted_axis(instruction)
    rows = np.moveaxis(np.take_along_axis(x, sort_order(instruction, x), axis), axis, -1)
    equal = (rows[..., 1:] == rows[..., :-1]) | (np.isnan(rows[..., 1:]) & np.isnan(rows[..., :-1]))
    tied = np.zeros(rows.shape, bool)
    tied[..., 1:] = equal
    tied[..., :-1] |= equal
    return wanted_part(instruction, np.moveaxis(tied, -1, axis), sizes)
