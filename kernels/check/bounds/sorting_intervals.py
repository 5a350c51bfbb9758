"""Propagates intervals through the sorts, whose operands are uncertain."""

import numpy as np

from kernels.check.bounds.interval import Interval
from kernels.check.reference.sorting import (
    evaluate_sort,
    gives_positions,
    sort_order,
    sorted_axis,
    wanted_part,
)
from kernels.ir.binding import Sizes
from kernels.ir.constants import Array
from kernels.ir.graph import Instruction


def sort_interval(instruction: Instruction, x: Interval, sizes: Sizes) -> Interval:
    """Return the interval of a sort. A row with an element that may or may not be NaN is unbounded."""
    if gives_positions(instruction):
        first, last = (wanted_part(instruction, end, sizes) for end in _position_range(instruction, x))
        interval = Interval(first, last, np.zeros(first.shape, bool))
    else:
        # The element in each place is a monotonic function of the row, but for the sign of a zero.
        low, high = (evaluate_sort(instruction, end, sizes) for end in (x.low, x.high))
        interval = Interval(low, high, np.isnan(low))
        if instruction.result.dtype.is_float:
            is_vague = x.has_width.any(sorted_axis(instruction), keepdims=True)
            interval = interval.including(is_vague & ((low == 0) | (high == 0)), -0.0, 0.0)
    may_be_nan = (x.nan & (x.low == x.low)).any(sorted_axis(instruction), keepdims=True)
    return interval.unbounded_where(np.broadcast_to(may_be_nan, interval.low.shape), instruction.result.dtype)


def _position_range(instruction: Instruction, x: Interval) -> tuple[Array, Array]:
    """Return the least and the greatest position that can stand in each place of a sorted row.

    Elements whose intervals overlap, directly or through others, form a cluster, and may come in any order.
    """
    axis, is_rising = sorted_axis(instruction), "k" not in instruction.attributes
    leading, trailing = (x.low, x.high) if is_rising else (x.high, x.low)
    order = sort_order(instruction, leading)
    if not order.size:
        return order, order
    start, end, is_wide = (
        np.moveaxis(np.take_along_axis(each, order, axis), axis, -1)
        for each in (leading, trailing, x.has_width)
    )
    reach = (np.fmax if is_rising else np.fmin).accumulate(end, -1)
    begins = np.ones(start.shape, bool)
    begins[..., 1:] = ~(start[..., 1:] <= reach[..., :-1] if is_rising else start[..., 1:] >= reach[..., :-1])
    places, firsts, cluster = (
        np.moveaxis(order, axis, -1).ravel(),
        np.flatnonzero(begins),
        begins.cumsum() - 1,
    )
    # Elements that are certainly equal keep their order.
    is_open = np.logical_or.reduceat(is_wide.ravel(), firsts)[cluster]
    ends = (
        np.where(is_open, each.reduceat(places, firsts)[cluster], places) for each in (np.minimum, np.maximum)
    )
    least, greatest = (np.moveaxis(each.reshape(start.shape), -1, axis) for each in ends)
    return least, greatest
