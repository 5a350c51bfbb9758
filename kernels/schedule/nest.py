"""A Nest: loops, copies and computations over UB buffers. Footprint, cost and C are all read off it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from kernels.ir.dtypes import DType
from kernels.ir.sizes import ZERO, Size
from kernels.schedule.affine import Affine, Axis
from kernels.schedule.kernel import Load, Map, Node, Reduce, Store, Tensor
from kernels.schedule.schedule import Schedule

Pipe = Literal["load", "vector", "matrix", "store"]


@dataclass(frozen=True, eq=False)
class Buffer:
    """Room in UB for one tile of a value. `layout` gives each element's place in it."""

    dtype: DType
    axes: tuple[Axis, ...]
    layout: Affine
    bytes: Size


@dataclass(frozen=True)
class View:
    """The tile of `node`, at `position` in a buffer or, on the host, in a `tensor`.

    A Counter needs neither: it is its position.
    """

    node: Node
    buffer: Buffer | None
    position: Affine
    tensor: Tensor | None = None

    @staticmethod
    def of(node: Node, buffer: Buffer) -> View:
        return View(node, buffer, buffer.layout)


@dataclass(frozen=True, kw_only=True)
class TileOp:
    """One instruction over `axes`, outermost first, issued once for each point of `peeled`."""

    axes: tuple[Axis, ...]
    peeled: tuple[Axis, ...] = ()
    reads: tuple[View, ...] = ()
    writes: tuple[View, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Copy(TileOp):
    """Moves a tile between GM and UB. A gather reads its index from UB as well."""

    access: Load | Store
    nddma: bool = False

    @property
    def pipe(self) -> Pipe:
        return "load" if isinstance(self.access, Load) else "store"

    @property
    def tile(self) -> View:
        return (self.writes or self.reads)[0]

    @property
    def tensors(self) -> list[Tensor]:
        return [self.access.tensor]


@dataclass(frozen=True, kw_only=True)
class Compute(TileOp):
    """Works out `steps` at each point. With none it only moves or fills.

    If it `accumulates`, it folds their operands into the Reduces that it writes. On the host it also asks
    the cache for what it `fetches`.
    """

    steps: tuple[Node, ...] = ()
    accumulates: bool = False
    unaligned: bool = False
    pipe: Pipe = "vector"
    fetches: tuple[View, ...] = ()

    def inner_stride(self, view: View) -> int | None:
        """How far the view moves along the innermost axis: 0, 1, or None for any other distance."""
        stride = (view.position.stride(self.axes[-1]) if self.axes else ZERO).constant
        return stride if stride in (0, 1) else None

    @property
    def accumulators(self) -> list[View]:
        """The views that it folds values into."""
        return [v for v in self.writes if self.accumulates and v.buffer and isinstance(v.node, Reduce)]

    @property
    def tensors(self) -> list[Tensor]:
        loads = [step.tensor for step in self.steps if isinstance(step, Load)]
        return loads + [view.tensor for view in self.reads + self.writes if view.tensor]

    @property
    def gathers(self) -> bool:
        """Whether each element along the innermost axis has an index of its own to check."""
        indices = (step.operands[0] for step in self.steps if isinstance(step, Load) and step.lookup)
        return any(not index.axes.isdisjoint(self.axes[-1:]) for index in indices)

    @cached_property
    def costs(self) -> list[str]:
        """The cost class of each op."""
        costs = [step.cost if isinstance(step, Map) else "basic" for step in self.steps]
        return [*costs, "basic"] if self.accumulates else costs

    @cached_property
    def shuffles(self) -> bool:
        """Whether it needs the slow path that takes any stride and any address."""
        strided = any(view.buffer and self.inner_stride(view) is None for view in self.reads + self.writes)
        return strided or self.unaligned


@dataclass(frozen=True)
class Loop:
    """Runs over the tiles of `axes`, merged. A `spread` loop deals its passes out to the cores; with no
    axes it has one pass, for one core. With a `share`, it makes only the passes of that share.
    """

    axes: tuple[Axis, ...]
    body: Block
    spread: bool = False
    share: Axis | None = None


@dataclass(frozen=True)
class QueueOp:
    """A step in a queued buffer's life: taken empty, passed on full, received, and given back."""

    action: Literal["acquire", "push", "pop", "release"]
    buffer: Buffer


Statement = Copy | Compute | Loop | QueueOp
Block = tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class Slot:
    """A stretch of UB that buffers take turns in: scratch for the vector pipe, or a queue of `depth`."""

    kind: Literal["scratch", "in", "out"]
    bytes: Size
    depth: Size


@dataclass(frozen=True)
class Nest:
    """One phase of a kernel. `homes` stays empty until the chip passes have placed the buffers."""

    schedule: Schedule
    body: Block
    allocation: Mapping[Buffer, Slot] = dataclasses.field(default_factory=dict)

    @cached_property
    def slots(self) -> list[Slot]:
        return list(dict.fromkeys(self.allocation.values()))

    @cached_property
    def footprint(self) -> Size:
        return sum((slot.bytes * slot.depth for slot in self.slots), ZERO)


def work_in(block: Iterable[Statement]) -> Iterator[Copy | Compute]:
    """Every instruction, loops entered."""
    for statement in block:
        if isinstance(statement, Loop):
            yield from work_in(statement.body)
        elif isinstance(statement, TileOp):
            yield statement


def rewrite_blocks(block: Block, change: Callable[[Block], Iterable[Statement]]) -> Block:
    """Applies `change` to each block, innermost first."""
    inner = (
        dataclasses.replace(statement, body=rewrite_blocks(statement.body, change))
        if isinstance(statement, Loop)
        else statement
        for statement in block
    )
    return tuple(change(tuple(inner)))


def buffers_of(views: Iterable[View]) -> list[Buffer]:
    return [view.buffer for view in views if view.buffer]
