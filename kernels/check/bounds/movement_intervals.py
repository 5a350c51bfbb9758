"""Propagates intervals through the ops that only move elements, by indices that may be uncertain too."""

from collections.abc import Sequence

import numpy as np

from kernels.check.bounds.interval import Interval, hull
from kernels.check.reference.movement import evaluate_movement, has_indices
from kernels.ir.binding import Sizes
from kernels.ir.constants import Array
from kernels.ir.graph import Instruction

# An index whose range is wider than this gathers anything along its axis.
_MAX_TRIED_INDICES = 16


def movement_interval(instruction: Instruction, operands: Sequence[Interval], sizes: Sizes) -> Interval:
    """Return the interval of such an op. A scatter's indices must be certain."""
    if not has_indices(instruction):
        return _moved(instruction, operands, None, sizes)
    x, indices, *updates = operands
    axis = instruction.attributes["axis"]
    extent = x.low.shape[axis]
    low, high = (
        np.clip(end.astype(np.float64), -extent, extent - 1).astype(np.intp)
        for end in (indices.low, indices.high)
    )
    is_vague = high - low >= _MAX_TRIED_INDICES
    offsets = range(int((high - low).max(initial=0, where=~is_vague)) + 1)
    found = hull(
        _moved(instruction, [x, *updates], np.asarray(np.minimum(low + at, high)), sizes) for at in offsets
    )
    if not is_vague.any():
        return found
    ends = [
        fold.reduce(end, axis, keepdims=True)
        for fold, end in ((np.fmin, x.low), (np.fmax, x.high), (np.fmax, x.nan))
    ]
    anything = _moved(instruction, [Interval(*ends)], np.zeros_like(low), sizes)
    # Gathering from an axis of False and True finds the results that have a vague index.
    marks = np.broadcast_to(
        np.arange(2).reshape(-1, *[1] * (x.low.ndim - axis - 1)) > 0,
        (*x.low.shape[:axis], 2, *x.low.shape[axis + 1 :]),
    )
    where = evaluate_movement(instruction, [marks, is_vague.astype(np.intp)], sizes)
    both = hull([found, anything])
    return Interval(
        *(
            np.where(where, a, b)
            for a, b in ((both.low, found.low), (both.high, found.high), (both.nan, found.nan))
        )
    )


def _moved(
    instruction: Instruction, data: Sequence[Interval], indices: Array | None, sizes: Sizes
) -> Interval:
    def move(arrays: list[Array]) -> Array:
        return evaluate_movement(
            instruction, arrays if indices is None else [arrays[0], indices, *arrays[1:]], sizes
        )

    low, high = move([each.low for each in data]), move([each.high for each in data])
    # The NaN flags are moved as NaNs, so that padding is flagged only if the pad's value is NaN.
    return Interval(low, high, np.isnan(move([np.where(each.nan, np.nan, 0.0) for each in data])))
