"""Defines the loop nest IR: loops over tiles, and the copies and computations inside them.

A `Nest` is a tree of `Loop`s whose leaves each handle one whole tile. Values live in virtual `Buffer`s, which
buffer allocation maps to `Slot`s of UB. The UB footprint, the cost model and the C are all read off this IR.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from kernels.ir.dtypes import DType
from kernels.ir.forking import cached_property
from kernels.ir.sizes import ZERO, Size
from kernels.schedule.affine import Affine, Axis
from kernels.schedule.kernel import Kernel, Load, Map, Node, Reduce, Store, Tensor
from kernels.schedule.schedule import Schedule

# The units of a core that work side by side, each on its own stream of instructions.
Pipe = Literal["load", "vector", "matrix", "store"]


@dataclass(frozen=True, eq=False)
class Buffer:
    """A virtual buffer in UB for one tile of a value. `layout` gives each element's offset in it."""

    dtype: DType
    axes: tuple[Axis, ...]
    layout: Affine
    bytes: Size


@dataclass(frozen=True)
class View:
    """An operand of a tile op: the tile of `node`, at `position` in a buffer or, on the host, in a tensor.

    A `Counter` has neither buffer nor tensor, because its value is the position itself.
    """

    node: Node
    buffer: Buffer | None
    position: Affine
    tensor: Tensor | None = None

    @staticmethod
    def of(node: Node, buffer: Buffer) -> View:
        """Return the view of a whole buffer."""
        return View(node, buffer, buffer.layout)


@dataclass(frozen=True, kw_only=True)
class TileOp:
    """One device instruction, which handles a tile."""

    # The axes that the instruction itself runs over, outermost first.
    axes: tuple[Axis, ...]
    # Axes of the tile that it cannot take. It is issued once for each of their points.
    peeled: tuple[Axis, ...] = ()
    reads: tuple[View, ...] = ()
    writes: tuple[View, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Copy(TileOp):
    """A DMA transfer of a tile between GM and UB. A gather or a scatter also reads indices, last."""

    access: Load | Store
    # Whether it uses NDDMA, the kind of load that takes any strides.
    nddma: bool = False

    @property
    def pipe(self) -> Pipe:
        return "load" if isinstance(self.access, Load) else "store"

    @property
    def tile(self) -> View:
        """The view in UB that is loaded or stored."""
        return (self.writes or self.reads)[0]

    @property
    def tensors(self) -> list[Tensor]:
        return [self.access.tensor]


@dataclass(frozen=True, kw_only=True)
class Compute(TileOp):
    """A vector or matrix instruction, which evaluates `steps` at each point of a tile.

    With a `routine` it calls that for each row instead. With none of these, and no accumulation, it only
    moves a tile or fills one with a constant.
    """

    steps: tuple[Node, ...] = ()
    # The name of a function in `codegen/ops/rows.c`, which takes the reads and then the writes.
    routine: str = ""
    # As in `Sort`.
    needed: int = 0
    # Whether each `Reduce` that it writes is updated with that node's operands, and not overwritten.
    accumulates: bool = False
    # Whether it may write to an address that is not aligned.
    unaligned: bool = False
    pipe: Pipe = "vector"
    # On the host, what it asks the processor to bring into cache for later.
    prefetches: tuple[View, ...] = ()

    def inner_stride(self, view: View) -> int | None:
        """Return a view's stride along the innermost axis if it is 0 or 1, and otherwise None."""
        stride = (view.position.stride(self.axes[-1]) if self.axes else ZERO).constant
        return stride if stride in (0, 1) else None

    @property
    def accumulators(self) -> list[View]:
        """The views that it reduces values into."""
        return [v for v in self.writes if self.accumulates and v.buffer and isinstance(v.node, Reduce)]

    @property
    def tensors(self) -> list[Tensor]:
        accessed = [step.tensor for step in self.steps if isinstance(step, Load | Store)]
        return accessed + [view.tensor for view in self.reads + self.writes if view.tensor]

    @property
    def gathers(self) -> bool:
        """Whether each element along the innermost axis has an index of its own, to gather or scatter by."""
        inner = self.axes[-1:]
        return any(
            not step.operands[-1].axes.isdisjoint(inner)
            or getattr(step, "along", "") in (axis.name for axis in inner)
            for step in self.steps
            if isinstance(step, Load | Store) and step.lookup
        )

    @property
    def sorts(self) -> bool:
        """Whether it sorts each row, and so goes over a row once for each halving of its length."""
        return self.routine == "sort"

    @cached_property
    def costs(self) -> list[str]:
        """The cost class of each op. The steps of a routine wait for one another, as a division's do."""
        costs = [step.cost if isinstance(step, Map) else "basic" for step in self.steps]
        return costs + ["basic"] * self.accumulates + ["divide"] * bool(self.routine)

    @cached_property
    def shuffles(self) -> bool:
        """Whether it needs the slow path that takes any stride and any address."""
        strided = any(view.buffer and self.inner_stride(view) is None for view in self.reads + self.writes)
        return strided or self.unaligned


@dataclass(frozen=True)
class Loop:
    """A loop over the tiles of `axes`. Only a parallel loop can have several, which it runs as one."""

    axes: tuple[Axis, ...]
    body: Block
    # Whether its iterations are spread over the cores. With no axes, it runs once, on one core.
    is_parallel: bool = False
    # In a split reduction, the axis that numbers the shares. Only the current share's iterations run.
    share: Axis | None = None


@dataclass(frozen=True)
class QueueOp:
    """A step in passing a buffer from one pipe to another through a queue.

    The producer acquires an empty buffer and pushes it when full. The consumer pops it, and later releases
    it.
    """

    action: Literal["acquire", "push", "pop", "release"]
    buffer: Buffer


Statement = Copy | Compute | Loop | QueueOp
Block = tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class Slot:
    """A region of UB that buffers with disjoint live ranges share.

    It is scratch for the vector pipe, or an incoming or outgoing queue of `depth` buffers of `bytes` each.
    """

    kind: Literal["scratch", "in", "out"]
    bytes: Size
    depth: Size


@dataclass(frozen=True)
class Nest:
    """The loop nest of one phase of a kernel."""

    schedule: Schedule
    body: Block
    # Each buffer's slot. It is empty until `allocate_buffers` has run.
    allocation: Mapping[Buffer, Slot] = dataclasses.field(default_factory=dict)

    @cached_property
    def slots(self) -> list[Slot]:
        return list(dict.fromkeys(self.allocation.values()))

    @cached_property
    def footprint(self) -> Size:
        """The bytes of UB that it needs, in terms of the sizes and the tiling's symbols."""
        return sum((slot.bytes * slot.depth for slot in self.slots), ZERO)


def tile_ops_in(block: Iterable[Statement]) -> Iterator[Copy | Compute]:
    """Yield every copy and computation in a block, those in nested loops included."""
    for statement in block:
        if isinstance(statement, Loop):
            yield from tile_ops_in(statement.body)
        elif isinstance(statement, TileOp):
            yield statement


def rewrite_blocks(block: Block, change: Callable[[Block], Iterable[Statement]]) -> Block:
    """Return a block with `change` applied to it and to every loop body in it, innermost first."""
    inner = (
        dataclasses.replace(statement, body=rewrite_blocks(statement.body, change))
        if isinstance(statement, Loop)
        else statement
        for statement in block
    )
    return tuple(change(tuple(inner)))


def buffers_of(views: Iterable[View]) -> list[Buffer]:
    """Return the buffers of those views that have one."""
    return [view.buffer for view in views if view.buffer]


@dataclass(frozen=True)
class Form:
    """A kernel lowered under one schedule. All cores finish a phase before any starts the next."""

    name: str
    kernel: Kernel
    schedule: Schedule
    phases: tuple[Nest, ...]

    @property
    def copies(self) -> list[Copy]:
        """The DMA transfers of all phases."""
        return [op for nest in self.phases for op in tile_ops_in(nest.body) if isinstance(op, Copy)]

    def footprint(self, symbols: Mapping[str, int]) -> int:
        """Return the bytes of UB that the form needs, given the sizes and the tiling's symbols."""
        return max(int(nest.footprint.evaluate(symbols)) for nest in self.phases)

    @property
    def tensors(self) -> list[Tensor]:
        """The tensors that any phase reads or writes, each once."""
        ops = (op for nest in self.phases for op in tile_ops_in(nest.body))
        return list(dict.fromkeys(tensor for op in ops for tensor in op.tensors))
