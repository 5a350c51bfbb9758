"""Allocates each buffer to a slot of UB, and inserts the queue operations.

This is a linear scan over live ranges. A buffer that passes from one pipe to another gets a queue, and any
other gets scratch. Sizes are symbolic, so a slot is as large as the largest buffer in it, whichever that
turns out to be.
"""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping

from kernels.ir.sizes import ONE, Size, maximum
from kernels.schedule.nest import Block, Buffer, Compute, Loop, Nest, QueueOp, Slot, Statement, buffers_of
from kernels.schedule.passes.liveness import LiveRange, Path, live_ranges, queue_kind
from kernels.schedule.schedule import DEPTH

# The live ranges that share one slot, in the order in which they begin.
Occupants = list[LiveRange]


def allocate_buffers(nest: Nest, queues: Mapping[str, int]) -> Nest:
    """Return the nest with a slot for every buffer, and with its queue operations.

    `queues` gives the number of `in` and `out` queues, and spilling must have made those enough. If it is
    empty, every buffer goes to scratch.
    """
    ranges = live_ranges(nest.body)
    slots: dict[str, list[Occupants]] = {"in": [], "out": [], "scratch": []}
    queued = [live for live in ranges if queues and queue_kind(live)]
    for live in ranges:
        kind = queue_kind(live) if queues else None
        candidates = slots[kind or "scratch"]
        if kind:
            occupants = _choose_queue(live, candidates, queues[kind])
        else:
            occupants = _choose_scratch(live, candidates, nest.body)
        if occupants is None:
            candidates.append(occupants := [])
        occupants.append(live)
    allocation: dict[Buffer, Slot] = {}
    for kind in ("in", "out", "scratch"):
        for occupants in slots[kind]:
            size = functools.reduce(maximum, dict.fromkeys(live.buffer.bytes for live in occupants))
            # Only a queue that is filled in a loop gains from double buffering.
            starts = (live.first_write for live in occupants)
            repeats = kind != "scratch" and any(_is_in_loop(start, nest.body) for start in starts)
            slot = Slot(kind, size, Size.symbol(DEPTH) if repeats else ONE)  # type: ignore[arg-type]
            allocation |= {live.buffer: slot for live in occupants}
    return Nest(nest.schedule, _insert_queue_ops(nest.body, queued), allocation)


def _choose_queue(live: LiveRange, queues: list[Occupants], count: int) -> Occupants | None:
    """Return the queue to reuse for a buffer, or None to take a new one.

    Tiles of the same iteration get different queues while any are left, so that their copies overlap.
    """

    def has_left_block_of(previous: LiveRange) -> bool:
        block = previous.first_write[:-1]
        return live.first_write[: len(block)] != block

    free = [occupants for occupants in queues if occupants[-1].ends_before(live.first_write)]
    idle = [occupants for occupants in free if has_left_block_of(occupants[-1])]
    if idle:
        return _best_fit(live, idle)
    return min(free, key=lambda occupants: occupants[-1].last_use) if len(queues) == count else None


def _choose_scratch(live: LiveRange, slots: list[Occupants], body: Block) -> Occupants | None:
    """Return the scratch slot to reuse for a buffer, or None to take a new one.

    An elementwise result may overwrite an operand of the same layout that nothing reads afterwards.
    """
    writer = _statement_at(live.first_write, body)
    operands = buffers_of(writer.reads) if isinstance(writer, Compute) and writer.steps else []

    def is_free(previous: LiveRange) -> bool:
        if previous.ends_before(live.first_write):
            return True
        old, new = previous.buffer, live.buffer
        same_layout = old.layout == new.layout and old.dtype.bytes == new.dtype.bytes
        return previous.last_use == live.first_write and old in operands and same_layout

    free = [occupants for occupants in slots if is_free(occupants[-1])]
    return _best_fit(live, free) if free else None


def _best_fit(live: LiveRange, free: list[Occupants]) -> Occupants:
    """Choose a slot whose buffers have the same size, or else the same axes, so that it need not grow."""

    def mismatch(occupants: Occupants) -> tuple[bool, bool]:
        others = [previous.buffer for previous in (occupants[0], occupants[-1])]
        size_differs = all(other.bytes != live.buffer.bytes for other in others)
        axes_differ = all(other.axes != live.buffer.axes for other in others)
        return size_differs, axes_differ

    return min(free, key=mismatch)


def _statement_at(path: Path, block: Block) -> Statement:
    statement = block[path[0]]
    return _statement_at(path[1:], statement.body) if isinstance(statement, Loop) and path[1:] else statement


def _is_in_loop(path: Path, block: Block) -> bool:
    around = (_statement_at(path[:depth], block) for depth in range(1, len(path)))
    return any(isinstance(loop, Loop) and loop.axes for loop in around)


def _insert_queue_ops(body: Block, queued: list[LiveRange]) -> Block:
    """Acquire each buffer before its first write, pass it on after its last, and release it when dead."""
    before: dict[Path, list[QueueOp]] = defaultdict(list)
    after: dict[Path, list[QueueOp]] = defaultdict(list)
    for live in queued:
        before[live.first_write].append(QueueOp("acquire", live.buffer))
        after[live.last_write] += [QueueOp("push", live.buffer), QueueOp("pop", live.buffer)]
        after[live.last_use].append(QueueOp("release", live.buffer))

    def visit(block: Block, outer: Path) -> Iterator[Statement]:
        for position, statement in enumerate(block):
            path = (*outer, position)
            yield from before.get(path, ())
            if isinstance(statement, Loop):
                statement = dataclasses.replace(statement, body=tuple(visit(statement.body, path)))
            yield statement
            yield from after.get(path, ())

    return tuple(visit(body, ()))
