"""Keeps a loop nest within the chip's queues, by spilling long-lived tiles to the vector pipe's scratch.

It is like spilling registers. Where more queued buffers are live than there are queues, the one whose last
use is furthest away gives up its queue, at the cost of a move within UB.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping

from kernels.device.hardware import Chip
from kernels.ir.errors import UnsupportedError
from kernels.schedule.kernel import Node
from kernels.schedule.nest import Block, Buffer, Compute, Loop, Nest, Statement, TileOp, View, buffers_of
from kernels.schedule.passes.liveness import LiveRange, Path, live_ranges, queue_kind
from kernels.schedule.schedule import UNIT


def spill_queues(nest: Nest, chip: Chip) -> Nest:
    """Insert moves until no point of a nest needs more queues than the chip has.

    Raise `UnsupportedError` if a single instruction needs more.
    """
    body = nest.body
    # Incoming queues go first: a spilled tile is the vector pipe's, and may need an outgoing queue in turn.
    for kind, count, spill in (
        ("in", chip.in_queues, _spill_incoming),
        ("out", chip.out_queues, _spill_outgoing),
    ):
        # Buffers that spilling has already made as short-lived as they can be.
        unspillable: set[Buffer] = set()
        while victims := _choose_victims(_queued(body, kind), count, unspillable, chip):
            body = tuple(spill(body, (), victims, unspillable))
    return dataclasses.replace(nest, body=body)


def _queued(body: Block, kind: str) -> list[LiveRange]:
    return [live_range for live_range in live_ranges(body) if queue_kind(live_range) == kind]


def _choose_victims(
    ranges: list[LiveRange], count: int, unspillable: set[Buffer], chip: Chip
) -> dict[Buffer, LiveRange]:
    """Return the buffers to spill, so that at most `count` of these ranges are live at once.

    It may stop early, so the caller repeats until there are none.
    """
    victims: dict[Buffer, LiveRange] = {}
    live: list[LiveRange] = []
    for live_range in ranges:
        start = live_range.first_write
        live = [other for other in live if not other.ends_before(start)] + [live_range]
        if len(live) <= count:
            continue
        movable = [other for other in live if other.buffer not in unspillable and _is_ready(other, start)]
        if not movable:
            if victims:
                break
            raise UnsupportedError(
                f"the kernel needs {len(live)} {queue_kind(live_range)} queues, but {chip.name} has {count}"
            )
        # A path that ends at a loop means the end of that loop, so it sorts after any path inside it.
        victim = max(movable, key=lambda other: (*other.last_use, float("inf")))
        live.remove(victim)
        victims[victim.buffer] = victim
    return victims


def _is_ready(live_range: LiveRange, path: Path) -> bool:
    """Say whether a buffer can be spilled by `path`. An incoming one must be full by then."""
    return live_range.producer == "vector" or live_range.last_write < path[: len(live_range.last_write)]


def _move(source: Buffer, target: Buffer) -> Compute:
    # Only the dtype of the node matters to a move.
    node = Node(source.dtype, ())
    axes = tuple(axis for axis in source.axes if axis != UNIT)
    return Compute(axes=axes, reads=(View.of(node, source),), writes=(View.of(node, target),))


def _redirect_reads(op: TileOp, copies: Mapping[Buffer, Buffer]) -> Statement:
    """Return the op with each read of a buffer in `copies` replaced by a read of its copy."""
    reads = tuple(
        dataclasses.replace(view, buffer=copies[view.buffer])
        if view.buffer and view.buffer in copies
        else view
        for view in op.reads
    )
    return dataclasses.replace(op, reads=reads)  # type: ignore[return-value]


def _spill_incoming(
    block: Block,
    outer: Path,
    victims: Mapping[Buffer, LiveRange],
    unspillable: set[Buffer],
    outer_copies: Mapping[Buffer, Buffer] = {},
) -> Iterator[Statement]:
    """Move each victim from its queue to scratch as soon as it is full, and read it from there."""
    copies = dict(outer_copies)
    for position, statement in enumerate(block):
        path = (*outer, position)
        if isinstance(statement, Loop):
            yield dataclasses.replace(
                statement, body=tuple(_spill_incoming(statement.body, path, victims, unspillable, copies))
            )
        elif isinstance(statement, TileOp):
            yield _redirect_reads(statement, copies)
        for buffer in (live_range.buffer for live_range in victims.values() if live_range.last_write == path):
            unspillable.add(buffer)
            copies[buffer] = dataclasses.replace(buffer)
            yield _move(buffer, copies[buffer])


def _spill_outgoing(
    block: Block, outer: Path, victims: Mapping[Buffer, LiveRange], unspillable: set[Buffer]
) -> Iterable[Statement]:
    """Keep each victim in scratch, and move it into a queue just before another pipe reads it."""
    for statement in block:
        if isinstance(statement, Loop):
            yield dataclasses.replace(
                statement, body=tuple(_spill_outgoing(statement.body, outer, victims, unspillable))
            )
        elif isinstance(statement, TileOp) and statement.pipe != "vector":
            copies = {old: dataclasses.replace(old) for old in buffers_of(statement.reads) if old in victims}
            unspillable.update(copies.values())
            yield from (_move(buffer, copy) for buffer, copy in copies.items())
            yield _redirect_reads(statement, copies)
        else:
            yield statement
