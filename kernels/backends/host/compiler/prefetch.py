"""Keeps the host's memory busy while it works on rows that are already in cache."""

import dataclasses

from kernels.ir.sizes import ONE, ZERO
from kernels.schedule.nest import Compute, Loop, Nest, Statement
from kernels.schedule.schedule import Schedule


def prefetch_rows(nest: Nest) -> Nest:
    """Add software prefetches, so that memory stays busy while a kernel works on rows that are in cache."""
    body = (_add_prefetches(each, nest.schedule) if isinstance(each, Loop) else each for each in nest.body)
    return dataclasses.replace(nest, body=tuple(body))


def _add_prefetches(loop: Loop, schedule: Schedule) -> Statement:
    """Make a loop's last reduction over whole rows prefetch the next rows, and those about to be written.

    It applies only if the loop goes over its rows more than once, and only to contiguous rows of tensors.
    """
    row_ops = [
        each
        for each in loop.body
        if isinstance(each, Compute) and each.axes and schedule.is_whole(each.axes[-1])
    ]
    reduction = next((each for each in reversed(row_ops) if each.accumulators), None)
    if reduction is None or len(row_ops) < 2 or not loop.axes:
        return loop
    rows, same_axes = loop.axes[-1], [each for each in row_ops if each.axes == reduction.axes]
    next_rows = [
        dataclasses.replace(view, position=view.position + view.position.stride(rows) * schedule.tile(rows))
        for each in same_axes
        for view in each.reads
    ]
    fetches = tuple(
        view
        for view in dict.fromkeys([*next_rows, *(view for each in same_axes for view in each.writes)])
        if view.tensor
        and view.position.stride(reduction.axes[-1]) == ONE
        and view.position.stride(rows) != ZERO
    )
    body = (
        dataclasses.replace(reduction, fetches=fetches) if each is reduction else each for each in loop.body
    )
    return dataclasses.replace(loop, body=tuple(body))
