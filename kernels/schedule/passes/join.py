"""Joins neighbouring elementwise instructions into vector functions, as large as the device allows.

A vector function is one instruction that does several ops, and keeps the values between them in registers. On
the host it becomes one loop.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator

from kernels.device.hardware import Device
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
    tile_ops_in,
)


def join_computes(nest: Nest, device: Device, can_join: Callable[[Compute], bool]) -> Nest:
    """Join the instructions that `can_join` accepts, up to the device's limits on ops and operands."""
    if device.vector_ops == 1:
        return nest
    readers = Counter(buffer for op in tile_ops_in(nest.body) for buffer in buffers_of(op.reads))
    return dataclasses.replace(
        nest, body=rewrite_blocks(nest.body, lambda block: _join_block(block, readers, device, can_join))
    )


def _join_block(
    block: Block, readers: Counter[Buffer], device: Device, can_join: Callable[[Compute], bool]
) -> Iterator[Statement]:
    """Yield a block's statements, greedily growing one vector function at a time.

    A statement that cannot join the open function, and does not need its results, may be issued ahead of it.
    """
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
    """Say whether a statement must follow the function: it is a loop, or it reads one of its results."""
    if not isinstance(statement, TileOp):
        return True
    return not set(buffers_of(statement.reads)).isdisjoint(buffers_of(function.writes))


def _try_join(function: Compute, step: Compute, readers: Counter[Buffer], device: Device) -> Compute | None:
    """Return the function with `step` appended, or None if the two cannot be one instruction.

    A result that nothing else reads stays in a register, and loses its buffer. `readers` counts the
    instructions that read each buffer, and is updated on success.
    """
    # A reduction's result is not ready until its instruction has ended.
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
