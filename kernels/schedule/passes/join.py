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
        is_map = isinstance(statement, Compute) and bool(statement.steps)
        if function and isinstance(statement, Compute) and is_map and statement.axes == function.axes:
            joined = _joined(function, statement, readers)
            if (
                len(joined.steps) <= chip.vector_ops
                and len(joined.reads + joined.writes) <= chip.vector_operands
            ):
                readers.subtract(
                    set(buffers_of(statement.reads)) & set(buffers_of(function.reads + function.writes))
                )
                function = joined
                continue
            yield function
            function = None
        if function and _must_wait(statement, function):
            yield function
            function = None
        if (
            isinstance(statement, Compute)
            and is_map
            and (not function or len(statement.axes) > len(function.axes))
        ):
            yield from [function] if function else []
            function = statement
        else:
            yield statement
    yield from [function] if function else []


def _must_wait(statement: Statement, function: Compute) -> bool:
    return not isinstance(statement, Work) or not set(buffers_of(statement.reads)).isdisjoint(
        buffers_of(function.writes)
    )


def _joined(function: Compute, step: Compute, readers: Counter[Buffer]) -> Compute:
    """A result that nothing else reads stays in a register."""
    reads = [view for view in step.reads if view not in function.reads + function.writes]
    writes = [view for view in function.writes if view.buffer and readers[view.buffer] > (view in step.reads)]
    return dataclasses.replace(
        function,
        reads=(*function.reads, *reads),
        writes=(*writes, *step.writes),
        steps=function.steps + step.steps,
    )
