"""A Kernel: what one fused group computes, as a DAG of scalar nodes over named axes.

Each node has its own axes, those that its value varies along, and no op's name matters from here on.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from kernels.ir.dtypes import DType
from kernels.ir.graph import Number
from kernels.ir.sizes import Size
from kernels.schedule.affine import Affine, Axis, Bound


@dataclass(frozen=True)
class Tensor:
    """A tensor in GM, by its name in the kernel. A workspace has `length` elements; a table holds `data`."""

    name: str
    dtype: DType
    role: Literal["input", "output", "workspace", "table"]
    length: Size | None = None
    data: tuple[Number, ...] = ()


@dataclass(frozen=True, eq=False)
class Node:
    dtype: DType
    operands: tuple[Node, ...]

    def __post_init__(self) -> None:
        # Worked out at once, while the operands' are known, so that a long chain never recurses.
        _ = self.axes

    @cached_property
    def axes(self) -> frozenset[Axis]:
        return self._axes(frozenset().union(*(operand.axes for operand in self.operands)))

    def _axes(self, inherited: frozenset[Axis]) -> frozenset[Axis]:
        return inherited


@dataclass(frozen=True, eq=False)
class Constant(Node):
    number: Number


@dataclass(frozen=True, eq=False)
class Counter(Node):
    """A position, as an i64 value."""

    position: Affine

    def _axes(self, inherited: frozenset[Axis]) -> frozenset[Axis]:
        return self.position.axes


@dataclass(frozen=True)
class Lookup:
    """A gather: the index, which must lie in -limit..limit-1, moves the position by `stride` a step."""

    limit: Size
    stride: Size


@dataclass(frozen=True, eq=False)
class Load(Node):
    """The element of `tensor` at `position`, or `fill` outside `bounds`.

    With a `lookup`, its one operand is the index. `spread` are further axes that the copy repeats it along.
    """

    tensor: Tensor
    position: Affine
    bounds: tuple[Bound, ...] = ()
    fill: Number = 0
    lookup: Lookup | None = None
    broadcast_axes: frozenset[Axis] = frozenset()

    def _axes(self, inherited: frozenset[Axis]) -> frozenset[Axis]:
        return inherited.union(
            self.position.axes, self.broadcast_axes, *(b.position.axes for b in self.bounds)
        )


@dataclass(frozen=True, eq=False)
class Map(Node):
    """A scalar function of the operands, worked in the dtype `work` and rounded to `dtype`."""

    function: str
    compute_dtype: DType
    cost: str


@dataclass(frozen=True, eq=False)
class Convert(Node):
    """Its operand, cast to `dtype`."""


@dataclass(frozen=True, eq=False)
class Reduce(Node):
    """Folds its operand along `over` with `function`, from `identity`. Two operands are multiplied first.

    It binds `over`, so those may be axes that the rest of the kernel also runs along. With a `share`, it
    takes only that share of the tiles of `over[0]`: see `split.py`.
    """

    function: str
    identity: Number
    over: tuple[Axis, ...]
    origin: str
    share: Axis | None = None

    def _axes(self, inherited: frozenset[Axis]) -> frozenset[Axis]:
        return inherited.difference(self.over).union([self.share] if self.share else [])

    @property
    def is_product(self) -> bool:
        return len(self.operands) == 2


@dataclass(frozen=True, eq=False)
class Store(Node):
    """Writes its operand to `tensor`, at every point of `over`. `joint` names a concat's axis."""

    tensor: Tensor
    position: Affine
    over: tuple[Axis, ...]
    joint: str | None = None

    def _axes(self, inherited: frozenset[Axis]) -> frozenset[Axis]:
        return frozenset(self.over)


@dataclass(frozen=True)
class Kernel:
    """`order` names every axis, outermost first. UB buffers are laid out in that order.

    `merged` holds the runs of axes that were merged to give these.
    """

    order: tuple[str, ...]
    stores: tuple[Store, ...]
    merged: tuple[tuple[str, ...], ...] = ()

    @cached_property
    def nodes(self) -> list[Node]:
        return postorder(self.stores)

    @cached_property
    def reductions(self) -> list[Reduce]:
        return [node for node in self.nodes if isinstance(node, Reduce)]

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        bound = [axis for node in self.nodes if isinstance(node, Store | Reduce) for axis in node.over]
        return self.in_order(dict.fromkeys(bound))

    @cached_property
    def stored(self) -> frozenset[str]:
        """The names of the axes that some store runs along."""
        return frozenset(axis.name for store in self.stores for axis in store.axes)

    def extents(self, sizes: Mapping[str, int]) -> dict[str, int]:
        """The longest axis of each name, counted as at least 1."""
        extents = dict.fromkeys(self.order, 1)
        for axis in self.axes:
            extents[axis.name] = max(extents[axis.name], axis.extent.evaluate(sizes))
        return extents

    def in_order(self, axes: Iterable[Axis]) -> tuple[Axis, ...]:
        return tuple(sorted(axes, key=lambda axis: self.order.index(axis.name)))

    def rewrite(self, change: Callable[[Node], Node], replacing: Mapping[Node, Node] | None = None) -> Kernel:
        """Applies `change` to every node, operands first, but for those that `replacing` swaps whole."""
        changed = dict(replacing or {})
        for node in self.nodes:
            if node not in changed:
                operands = tuple(changed[operand] for operand in node.operands)
                same = operands == node.operands
                changed[node] = change(node if same else dataclasses.replace(node, operands=operands))
        stores = [changed[store] for store in self.stores]
        return Kernel(self.order, tuple(store for store in stores if isinstance(store, Store)), self.merged)


def postorder(roots: Iterable[Node]) -> list[Node]:
    """The roots and all that they read, each after its operands."""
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
