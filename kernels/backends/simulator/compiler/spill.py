"""Keeps a nest within the chip's queues, by parking long-lived tiles in the vector pipe's scratch."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping

from kernels.device.chip import Chip
from kernels.ir.errors import UnsupportedError
from kernels.schedule.kernel import Node
from kernels.schedule.nest import Block, Buffer, Compute, Loop, Nest, Statement, View, Work, buffers_of
from kernels.schedule.passes.lifetimes import Lifetime, Path, lifetimes, queue_kind
from kernels.schedule.schedule import UNIT


def spill_queues(nest: Nest, chip: Chip) -> Nest:
    body = nest.body
    # Parking an incoming tile makes it the vector pipe's, so it may need an outgoing queue in turn.
    for kind, count, spill in (("in", chip.in_queues, _park), ("out", chip.out_queues, _stage)):
        settled: set[Buffer] = set()
        while victims := _victims(_queued(body, kind), count, settled, chip):
            body = tuple(spill(body, (), victims, settled))
    return dataclasses.replace(nest, body=body)


def _queued(body: Block, kind: str) -> list[Lifetime]:
    return [life for life in lifetimes(body) if queue_kind(life) == kind]


def _victims(lives: list[Lifetime], count: int, settled: set[Buffer], chip: Chip) -> dict[Buffer, Lifetime]:
    """Wherever too many are live, the one that stays longest gives up its queue."""
    victims: dict[Buffer, Lifetime] = {}
    live: list[Lifetime] = []
    for life in lives:
        live = [other for other in live if not other.ends_before(life.first)] + [life]
        if len(live) <= count:
            continue
        movable = [
            other
            for other in live
            if other.buffer not in settled
            and (other.producer == "vector" or other.filled < life.first[: len(other.filled)])
        ]
        if not movable:
            if victims:
                break
            raise UnsupportedError(
                f"the kernel needs {len(live)} {queue_kind(life)} queues, but {chip.name} has {count}"
            )
        victim = max(movable, key=lambda other: (*other.last, float("inf")))
        live.remove(victim)
        victims[victim.buffer] = victim
    return victims


def _move(source: Buffer, target: Buffer) -> Compute:
    # Only the dtype of the node matters to a move.
    node = Node(source.dtype, ())
    axes = tuple(axis for axis in source.axes if axis != UNIT)
    return Compute(axes=axes, reads=(View.of(node, source),), writes=(View.of(node, target),))


def _reading(work: Work, twins: Mapping[Buffer, Buffer]) -> Statement:
    reads = tuple(
        dataclasses.replace(view, buffer=twins[view.buffer]) if view.buffer and view.buffer in twins else view
        for view in work.reads
    )
    return dataclasses.replace(work, reads=reads)  # type: ignore[return-value]


def _park(
    block: Block,
    outer: Path,
    victims: Mapping[Buffer, Lifetime],
    settled: set[Buffer],
    parked: Mapping[Buffer, Buffer] = {},
) -> Iterator[Statement]:
    """Moves each victim out of its queue as soon as it is full."""
    twins = dict(parked)
    for position, statement in enumerate(block):
        path = (*outer, position)
        if isinstance(statement, Loop):
            yield dataclasses.replace(
                statement, body=tuple(_park(statement.body, path, victims, settled, twins))
            )
        elif isinstance(statement, Work):
            yield _reading(statement, twins)
        for buffer in (life.buffer for life in victims.values() if life.filled == path):
            settled.add(buffer)
            twins[buffer] = dataclasses.replace(buffer)
            yield _move(buffer, twins[buffer])


def _stage(
    block: Block, outer: Path, victims: Mapping[Buffer, Lifetime], settled: set[Buffer]
) -> Iterable[Statement]:
    """Leaves each victim in scratch, and moves it into a queue just before another pipe reads it."""
    for statement in block:
        if isinstance(statement, Loop):
            yield dataclasses.replace(statement, body=tuple(_stage(statement.body, outer, victims, settled)))
        elif isinstance(statement, Work) and statement.pipe != "vector":
            twins = {old: dataclasses.replace(old) for old in buffers_of(statement.reads) if old in victims}
            settled.update(twins.values())
            yield from (_move(buffer, twin) for buffer, twin in twins.items())
            yield _reading(statement, twins)
        else:
            yield statement
