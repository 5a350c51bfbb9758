"""Evaluates the ops whose results are sums of chosen elements, though not of whole rows.

They are `segment_sum`, `cumsum`, a `scatter` that adds, and a linear `resize`, whose terms have weights from
0 to 1. Each is a linear map. So one function gives the op's value, and applied to magnitudes, widths or
marks, all that the rest of the checker needs to know of it.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from kernels.check.reference.movement import is_movement, scatter_rows
from kernels.ir.binding import Sizes, concrete_shape
from kernels.ir.constants import Array
from kernels.ir.graph import Instruction


class PartialSums(NamedTuple):
    """One such op on given operands. `total` maps an array in the shape of `terms` to the sums, in its dtype.

    `lengths` has the number of terms in each sum, and broadcasts to the result.
    """

    terms: Array
    total: Callable[[Array], Array]
    lengths: Array


def is_partial_sum(instruction: Instruction) -> bool:
    """Return whether the instruction is one of these ops."""
    return instruction.op in ("segment_sum", "cumsum", "scatter", "resize") and not is_movement(instruction)


def partial_sums(instruction: Instruction, operands: Sequence[Array], sizes: Sizes) -> PartialSums:
    """Return the instruction as a linear map."""
    x, attributes = operands[0], instruction.attributes
    if instruction.op == "resize":
        shape = concrete_shape(attributes["shape"], sizes)
        return PartialSums(
            x, functools.partial(_interpolate, shape, attributes["align_corners"]), np.array(2**x.ndim)
        )
    axis = attributes["axis"]
    along_axis = (slice(None), *[None] * (x.ndim - axis - 1))
    if instruction.op == "cumsum":
        return PartialSums(
            x, lambda terms: terms.cumsum(axis, terms.dtype), np.arange(1, x.shape[axis] + 1)[along_axis]
        )
    if instruction.op == "segment_sum":
        ids = np.array(attributes["ids"], np.intp)
        start = 0.0
    else:
        places, updates = scatter_rows(instruction, *operands)
        ids = np.concatenate([np.arange(x.shape[axis]), places])
        x = np.concatenate([x, np.moveaxis(updates, 0, axis).astype(x.dtype)], axis)
        # This start leaves an element that gets no update as it was, even a -0.
        start = -0.0
    return PartialSums(x, functools.partial(_add_by_id, ids, axis, start), np.bincount(ids)[along_axis])


def _add_by_id(ids: Array, axis: int, start: float, x: Array) -> Array:
    terms = np.moveaxis(x, axis, 0)
    totals = np.full((ids.max(initial=-1) + 1, *terms.shape[1:]), start).astype(x.dtype)
    np.add.at(totals, ids, terms)
    return np.moveaxis(totals, 0, axis)


def _interpolate(shape: Sequence[int], align_corners: bool, x: Array) -> Array:
    """Resize each axis by weighting the two elements around each position, as PyTorch does."""
    for axis, new in enumerate(shape):
        if (old := x.shape[axis]) == new:
            continue
        steps = np.arange(new, dtype=np.longdouble)
        source = (
            steps * (old - 1) / max(new - 1, 1) if align_corners else (steps + 0.5) * old / max(new, 1) - 0.5
        )
        share, below = np.modf(np.maximum(source, 0))
        weights = [
            each.astype(x.dtype).reshape(-1, *[1] * (x.ndim - axis - 1)) for each in (1 - share, share)
        ]
        low, high = (np.take(x, np.minimum(below + step, old - 1).astype(np.intp), axis) for step in (0, 1))
        x = low * weights[0] + high * weights[1]
    return x


def largest_nearby(instruction: Instruction, x: Array, sizes: Sizes, reach: int) -> Array:
    """Return for each result of a linear `resize` a bound on the size of its terms, whatever their weights.

    It looks `reach` elements further to each side.
    """
    x, shape = np.abs(x), concrete_shape(instruction.attributes["shape"], sizes)
    for axis in (axis for axis, new in enumerate(shape) if new != x.shape[axis]):
        near = (
            np.clip(np.arange(x.shape[axis]) + step, 0, x.shape[axis] - 1)
            for step in range(-reach, reach + 1)
        )
        x = functools.reduce(np.fmax, (np.take(x, each, axis) for each in near))
    return _interpolate(shape, instruction.attributes["align_corners"], x)
