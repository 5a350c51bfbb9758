"""Joins neighbouring ops into vector functions, as large as the chip allows."""

import dataclasses
from collections import Counter
from collections.abc import Iterator

from kernels.device.chip import Chip
from kernels.schedule.nest import (
    Block,
    Buffer,
    Compute,
    Nest,
    Statement,
    Work,
    buffers_of,
    rewrite_blocks,
    work_in,
)


def join_computes(nest: Nest, chip: Chip) -> Nest:
    if chip.vector_ops == 1:
        return nest
    readers = Counter(buffer for work in work_in(nest.body) for buffer in buffers_of(work.reads))
    return dataclasses.replace(
        nest, body=rewrite_blocks(nest.body, lambda block: _join(block, readers, chip))
    )


def _join(block: Block, readers: Counter[Buffer], chip: Chip) -> Iterator[Statement]:
    """An instruction that does not need the open function's results is issued ahead of it."""
    function: Compute | None = None
    for statement in block:
        if not (isinstance(statement, Compute) and _can_join(statement, chip)):
            if function and _must_wait(statement, function):
                yield function
                function = None
            yield statement
        elif function is None:
            function = statement
        elif statement.axes == function.axes and (joined := _joined(function, statement, readers, chip)):
            function = joined
        elif (
            len(statement.axes) > len(function.axes)
            or statement.axes == function.axes
            or _must_wait(statement, function)
        ):
            yield function
            function = statement
        else:
            yield statement
    yield from [function] if function else []


def _can_join(compute: Compute, chip: Chip) -> bool:
    """On the host a function also stores and folds its results. Checking indices would keep it scalar."""
    if chip.simulated:
        return bool(compute.steps)
    is_fill = not (compute.steps or compute.reads or compute.accumulates)
    return compute.pipe == "vector" and not is_fill and not compute.gathers


def _must_wait(statement: Statement, function: Compute) -> bool:
    return not isinstance(statement, Work) or not set(buffers_of(statement.reads)).isdisjoint(
        buffers_of(function.writes)
    )


def _joined(function: Compute, step: Compute, readers: Counter[Buffer], chip: Chip) -> Compute | None:
    """A result that nothing else reads stays in a register. If they join, `readers` is kept true."""
    totals = buffers_of(function.totals)
    if not set(totals).isdisjoint(buffers_of(step.reads)):
        return None
    reads = [view for view in step.reads if view not in function.reads + function.writes]
    writes = [
        view for view in function.writes if not view.buffer or readers[view.buffer] > (view in step.reads)
    ]
    joined = dataclasses.replace(
        function,
        reads=(*function.reads, *reads),
        writes=(*writes, *step.writes),
        steps=function.steps + step.steps,
        accumulates=function.accumulates or step.accumulates,
    )
    if len(joined.steps) > chip.vector_ops or len(joined.reads + joined.writes) > chip.vector_operands:
        return None
    readers.subtract(set(buffers_of(step.reads)) & set(buffers_of(function.reads + function.writes)))
    return joined
