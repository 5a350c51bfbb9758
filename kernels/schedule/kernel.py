"""Defines the `Kernel`: what one fused group computes, as a DAG of scalar nodes over named axes.

A node stands for one element of a value. Its `axes` are those that the element varies along, and they decide
which loop it is computed in. Views such as a transpose or a broadcast have no node: they only change the
positions of loads. A kernel has no loops or tiles yet, and no later stage looks at the graph's ops.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from kernels.ir.dtypes import DType, Number
from kernels.ir.forking import cached_property
from kernels.ir.sizes import Size
from kernels.schedule.affine import Affine, Axis, Bound


@dataclass(frozen=True)
class Tensor:
    """A tensor in GM, under its name within the kernel.

    A workspace passes `length` elements from phase to phase. A table holds the constant `data`.
    """

    name: str
    dtype: DType
    role: Literal["input", "output", "workspace", "table"]
    length: Size | None = None
    data: tuple[Number, ...] = ()


@dataclass(frozen=True, eq=False)
class Node:
    """One scalar value. Nodes compare by identity; `NodeFactory` makes equal computations share a node."""

    dtype: DType
    operands: tuple[Node, ...]

    def __post_init__(self) -> None:
        # Cache the axes now, while the operands' are known, so that a long chain never recurses.
        _ = self.axes

    @cached_property
    def axes(self) -> frozenset[Axis]:
        """The axes that the value varies along."""
        return self._axes(frozenset().union(*(operand.axes for operand in self.operands)))

    def _axes(self, inherited: frozenset[Axis]) -> frozenset[Axis]:
        """Return the node's axes, given the union of its operands' axes."""
        return inherited


@dataclass(frozen=True, eq=False)
class Constant(Node):
    """A literal number. It needs no buffer, because it is written into the instructions that use it."""

    number: Number


@dataclass(frozen=True, eq=False)
class Counter(Node):
    """A position used as an i64 value, as in `arange`. Other compilers call this iota."""

    position: Affine

    def _axes(self, inherited: frozenset[Axis]) -> frozenset[Axis]:
        return self.position.axes


@dataclass(frozen=True)
class Lookup:
    """The indirect part of the address of a gather or a scatter.

    The index must lie in -limit..limit-1, and a negative one counts from the end. It is scaled by `stride`.
    """

    limit: Size
    stride: Size


@dataclass(frozen=True, eq=False)
class Load(Node):
    """The element of `tensor` at `position`, or `fill` where any of `bounds` fails.

    With a `lookup` it is a gather, and its one operand is the index.
    """

    tensor: Tensor
    position: Affine
    bounds: tuple[Bound, ...] = ()
    fill: Number = 0
    lookup: Lookup | None = None
    # Further axes along which the copy itself repeats the element.
    broadcast_axes: frozenset[Axis] = frozenset()

    def _axes(self, inherited: frozenset[Axis]) -> frozenset[Axis]:
        return inherited.union(
            self.position.axes, self.broadcast_axes, *(b.position.axes for b in self.bounds)
        )


@dataclass(frozen=True, eq=False)
class Map(Node):
    """An elementwise op: `function` of the operands, computed in `compute_dtype` and rounded to `dtype`."""

    # The name of a function in `codegen/ops/`.
    function: str
    compute_dtype: DType
    # The op's cost class: basic, divide or special.
    cost: str


@dataclass(frozen=True, eq=False)
class Convert(Node):
    """A cast of its one operand to `dtype`."""


@dataclass(frozen=True, eq=False)
class Bitcast(Convert):
    """The bits of its one operand, read as a `dtype` of the same width."""


@dataclass(frozen=True, eq=False)
class RowOp(Node):
    """An op that turns each row of its one operand into a row of results. A row runs along the axis `along`.

    It has a value at every point of `over`, even where its operand does not vary.
    """

    # The name of a routine in `codegen/ops/rows.c`.
    routine: str
    over: tuple[Axis, ...]
    along: str
    # The name of the graph value that it came from, which is where fusion can cut.
    origin: str

    def _axes(self, inherited: frozenset[Axis]) -> frozenset[Axis]:
        return frozenset(self.over)


@dataclass(frozen=True, eq=False)
class Scan(RowOp):
    """A running total, which starts from `identity` and is carried from each tile to the next."""

    identity: Number


@dataclass(frozen=True, eq=False)
class Sort(RowOp):
    """The u64 keys of a row in rising order. Each tile is sorted alone, and `sorting.py` merges the tiles."""

    # If not 0, only so many of a row's first results are ever read. The highest key may stand for the others.
    needed: int = 0


@dataclass(frozen=True, eq=False)
class Reduce(Node):
    """A reduction of its operand along `over` with `function`, starting from `identity`.

    Two operands are multiplied first, which makes it a product. The axes of `over` are bound variables, so
    the rest of the kernel may run along the same axes independently.
    """

    function: str
    identity: Number
    over: tuple[Axis, ...]
    # The name of the graph value that it came from, which is where fusion can cut.
    origin: str
    # In a split reduction, the axis that numbers the shares. Each takes only some tiles of `over[0]`.
    share: Axis | None = None

    def _axes(self, inherited: frozenset[Axis]) -> frozenset[Axis]:
        return inherited.difference(self.over).union([self.share] if self.share else [])

    @property
    def is_product(self) -> bool:
        return len(self.operands) == 2


@dataclass(frozen=True, eq=False)
class Store(Node):
    """A write of its first operand to `tensor` at `position`, for every point of `over`.

    With a `lookup` it is a scatter, and its second operand is the index. Two indices may be equal, so one
    core takes them all in order, as they run along the axis `along`.
    """

    tensor: Tensor
    position: Affine
    over: tuple[Axis, ...]
    # If it stores one piece of a concat, the name of the axis along which the pieces are joined.
    concat_axis: str | None = None
    lookup: Lookup | None = None
    along: str | None = None
    # Whether a scatter adds to what is there.
    adds: bool = False

    def _axes(self, inherited: frozenset[Axis]) -> frozenset[Axis]:
        return frozenset(self.over)


@dataclass(frozen=True)
class Kernel:
    """A DAG of nodes, whose roots are the stores."""

    # The name of every axis, outermost first. Buffers in UB are laid out in this order.
    order: tuple[str, ...]
    stores: tuple[Store, ...]
    # The runs of original axes that were merged into one each.
    merged: tuple[tuple[str, ...], ...] = ()

    @cached_property
    def nodes(self) -> list[Node]:
        """All the nodes, each after its operands."""
        return postorder(self.stores)

    @cached_property
    def reductions(self) -> list[Reduce]:
        return [node for node in self.nodes if isinstance(node, Reduce)]

    @cached_property
    def row_op(self) -> RowOp | None:
        """The kernel's scan or sort. It has at most one."""
        return next((node for node in self.nodes if isinstance(node, RowOp)), None)

    @cached_property
    def serial_axis(self) -> str | None:
        """The name of the axis, if any, whose tiles one core must take in order: a scan's or a scatter's."""
        return next(
            (node.along for node in self.nodes if isinstance(node, Scan | Store) and node.along), None
        )

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        """The axes that some store or reduction runs along, outermost first."""
        bound = [axis for node in self.nodes if isinstance(node, Store | Reduce) for axis in node.over]
        return self.in_order(dict.fromkeys(bound))

    @cached_property
    def stored(self) -> frozenset[str]:
        """The names of the axes that some store runs along."""
        return frozenset(axis.name for store in self.stores for axis in store.axes)

    def extents(self, sizes: Mapping[str, int]) -> dict[str, int]:
        """Return each axis name's extent at these sizes: that of its longest axis, and at least 1."""
        extents = dict.fromkeys(self.order, 1)
        for axis in self.axes:
            extents[axis.name] = max(extents[axis.name], axis.extent.evaluate(sizes))
        return extents

    def in_order(self, axes: Iterable[Axis]) -> tuple[Axis, ...]:
        """Sort axes, outermost first."""
        return tuple(sorted(axes, key=lambda axis: self.order.index(axis.name)))

    def rewrite(self, change: Callable[[Node], Node], replacing: Mapping[Node, Node] | None = None) -> Kernel:
        """Return the kernel with `change` applied to every node, operands first.

        A node in `replacing` is swapped for its replacement, which `change` does not see.
        """
        changed = dict(replacing or {})
        for node in self.nodes:
            if node not in changed:
                operands = tuple(changed[operand] for operand in node.operands)
                same = operands == node.operands
                changed[node] = change(node if same else dataclasses.replace(node, operands=operands))
        stores = [changed[store] for store in self.stores]
        return Kernel(self.order, tuple(store for store in stores if isinstance(store, Store)), self.merged)


def postorder(roots: Iterable[Node]) -> list[Node]:
    """Return the roots and every node that they depend on, each after its operands."""
    ordered: list[Node] = []
    seen: set[Node] = set()
    pending = [(root, False) for root in roots][::-1]
    while pending:
        node, ready = pending.pop()
        if ready:
            ordered.append(node)
        elif node not in seen:
            seen.add(node)
            pending += [(node, True), *((operand, False) for operand in reversed(node.operands))]
    return ordered
