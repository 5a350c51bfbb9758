"""Keeps the host's memory busy while it works on rows that are already in cache."""

import dataclasses

from kernels.ir.sizes import ONE, ZERO
from kernels.schedule.nest import Compute, Loop, Nest, Statement
from kernels.schedule.schedule import Schedule


def prefetch_rows(nest: Nest) -> Nest:
    body = (_fetching(each, nest.schedule) if isinstance(each, Loop) else each for each in nest.body)
    return dataclasses.replace(nest, body=tuple(body))


def _fetching(loop: Loop, schedule: Schedule) -> Statement:
    """The last fold over whole rows asks for the next rows, and for those that are about to be written."""
    sweeps = [
        each
        for each in loop.body
        if isinstance(each, Compute) and each.axes and schedule.is_whole(each.axes[-1])
    ]
    fold = next((each for each in reversed(sweeps) if each.totals), None)
    if fold is None or len(sweeps) < 2 or not loop.axes:
        return loop
    rows, alike = loop.axes[-1], [each for each in sweeps if each.axes == fold.axes]
    later = [
        dataclasses.replace(view, position=view.position + view.position.stride(rows) * schedule.tile(rows))
        for each in alike
        for view in each.reads
    ]
    fetches = tuple(
        view
        for view in dict.fromkeys([*later, *(view for each in alike for view in each.writes)])
        if view.tensor and view.position.stride(fold.axes[-1]) == ONE and view.position.stride(rows) != ZERO
    )
    body = (dataclasses.replace(fold, fetches=fetches) if each is fold else each for each in loop.body)
    return dataclasses.replace(loop, body=tuple(body))
