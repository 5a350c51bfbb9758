"""Joins neighbouring ops into vector functions, as large as the device allows."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator

from kernels.device.chip import Device
from kernels.schedule.nest import (
    Block,
    Buffer,
    Compute,
    Nest,
    Statement,
    TileOp,
    View,
    buffers_of,
    rewrite_blocks,
    work_in,
)


def join_computes(nest: Nest, device: Device, can_join: Callable[[Compute], bool]) -> Nest:
    """Join the instructions that `can_join` accepts, up to the device's limits on ops and operands."""
    if device.vector_ops == 1:
        return nest
    readers = Counter(buffer for op in work_in(nest.body) for buffer in buffers_of(op.reads))
    return dataclasses.replace(
        nest, body=rewrite_blocks(nest.body, lambda block: _join_block(block, readers, device, can_join))
    )


def _join_block(
    block: Block, readers: Counter[Buffer], device: Device, can_join: Callable[[Compute], bool]
) -> Iterator[Statement]:
    """An instruction that does not need the open function's results is issued ahead of it."""
    function: Compute | None = None
    for statement in block:
        if not (isinstance(statement, Compute) and can_join(statement)):
            if function and _must_wait(statement, function):
                yield function
                function = None
            yield statement
        elif function is None:
            function = statement
        elif statement.axes == function.axes and (joined := _try_join(function, statement, readers, device)):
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
    if function:
        yield function


def _must_wait(statement: Statement, function: Compute) -> bool:
    if not isinstance(statement, TileOp):
        return True
    return not set(buffers_of(statement.reads)).isdisjoint(buffers_of(function.writes))


def _try_join(function: Compute, step: Compute, readers: Counter[Buffer], device: Device) -> Compute | None:
    """A result that nothing else reads stays in a register. If they join, `readers` is kept true."""
    accumulators = buffers_of(function.accumulators)
    if not set(accumulators).isdisjoint(buffers_of(step.reads)):
        return None

    def is_needed_outside(view: View) -> bool:
        reads_by_step = 1 if view in step.reads else 0
        return not view.buffer or readers[view.buffer] > reads_by_step

    reads = [view for view in step.reads if view not in function.reads + function.writes]
    writes = [view for view in function.writes if is_needed_outside(view)]
    joined = dataclasses.replace(
        function,
        reads=(*function.reads, *reads),
        writes=(*writes, *step.writes),
        steps=function.steps + step.steps,
        accumulates=function.accumulates or step.accumulates,
    )
    if len(joined.steps) > device.vector_ops or len(joined.reads + joined.writes) > device.vector_operands:
        return None
    readers.subtract(set(buffers_of(step.reads)) & set(buffers_of(function.reads + function.writes)))
    return joined
