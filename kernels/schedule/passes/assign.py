"""Gives each buffer a home, a queue or a scratch slot, and adds the handovers between pipes."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping

from kernels.ir.sizes import ONE, Size, maximum
from kernels.schedule.nest import Block, Buffer, Compute, Handover, Loop, Nest, Slot, Statement, buffers_of
from kernels.schedule.passes.lifetimes import Lifetime, Path, lifetimes, queue_kind
from kernels.schedule.schedule import DEPTH

Tenants = list[Lifetime]


def assign_buffers(nest: Nest, queues: Mapping[str, int]) -> Nest:
    """Assign every buffer a slot. `queues` counts the `in` and `out` queues; without any, all use scratch."""
    lives = lifetimes(nest.body)
    slots: dict[str, list[Tenants]] = {"in": [], "out": [], "scratch": []}
    queued = [life for life in lives if queues and queue_kind(life)]
    for life in lives:
        kind = queue_kind(life) if queues else None
        own = slots[kind or "scratch"]
        tenants = _queue_for(life, own, queues[kind]) if kind else _scratch_for(life, own, nest.body)
        if tenants is None:
            own.append(tenants := [])
        tenants.append(life)
    homes: dict[Buffer, Slot] = {}
    for kind in ("in", "out", "scratch"):
        for tenants in slots[kind]:
            size = functools.reduce(maximum, dict.fromkeys(life.buffer.bytes for life in tenants))
            repeats = kind != "scratch" and any(_is_in_loop(life.first, nest.body) for life in tenants)
            slot = Slot(kind, size, Size.symbol(DEPTH) if repeats else ONE)  # type: ignore[arg-type]
            homes |= {life.buffer: slot for life in tenants}
    return Nest(nest.schedule, _with_handovers(nest.body, queued), homes)


def _queue_for(life: Lifetime, queues: list[Tenants], count: int) -> Tenants | None:
    """Two tiles of one pass get different queues while there are any, so that their copies overlap."""

    def has_left_block_of(previous: Lifetime) -> bool:
        block = previous.first[:-1]
        return life.first[: len(block)] != block

    free = [tenants for tenants in queues if tenants[-1].ends_before(life.first)]
    idle = [tenants for tenants in free if has_left_block_of(tenants[-1])]
    if idle:
        return _best_fit(life, idle)
    return min(free, key=lambda tenants: tenants[-1].last) if len(queues) == count else None


def _scratch_for(life: Lifetime, slots: list[Tenants], body: Block) -> Tenants | None:
    """An elementwise result may overwrite an operand of its own layout that nothing reads afterwards."""
    writer = _statement_at(life.first, body)
    spent = buffers_of(writer.reads) if isinstance(writer, Compute) and writer.steps else []

    def is_free(tenant: Lifetime) -> bool:
        if tenant.ends_before(life.first):
            return True
        old, new = tenant.buffer, life.buffer
        same_layout = old.layout == new.layout and old.dtype.bytes == new.dtype.bytes
        return tenant.last == life.first and old in spent and same_layout

    free = [tenants for tenants in slots if is_free(tenants[-1])]
    return _best_fit(life, free) if free else None


def _best_fit(life: Lifetime, free: list[Tenants]) -> Tenants:
    def misfit(tenants: Tenants) -> tuple[bool, bool]:
        others = [tenant.buffer for tenant in (tenants[0], tenants[-1])]
        size_differs = all(other.bytes != life.buffer.bytes for other in others)
        axes_differ = all(other.axes != life.buffer.axes for other in others)
        return size_differs, axes_differ

    return min(free, key=misfit)


def _statement_at(path: Path, block: Block) -> Statement:
    statement = block[path[0]]
    return _statement_at(path[1:], statement.body) if isinstance(statement, Loop) and path[1:] else statement


def _is_in_loop(path: Path, block: Block) -> bool:
    around = (_statement_at(path[:depth], block) for depth in range(1, len(path)))
    return any(isinstance(loop, Loop) and loop.axes for loop in around)


def _with_handovers(body: Block, queued: list[Lifetime]) -> Block:
    before: dict[Path, list[Handover]] = defaultdict(list)
    after: dict[Path, list[Handover]] = defaultdict(list)
    for life in queued:
        before[life.first].append(Handover("acquire", life.buffer))
        after[life.filled] += [Handover("push", life.buffer), Handover("pop", life.buffer)]
        after[life.last].append(Handover("release", life.buffer))

    def visit(block: Block, outer: Path) -> Iterator[Statement]:
        for position, statement in enumerate(block):
            path = (*outer, position)
            yield from before.get(path, ())
            if isinstance(statement, Loop):
                statement = dataclasses.replace(statement, body=tuple(visit(statement.body, path)))
            yield statement
            yield from after.get(path, ())

    return tuple(visit(body, ()))
