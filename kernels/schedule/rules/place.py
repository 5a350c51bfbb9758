"""A Place: which element of a graph value is wanted, in terms of the kernel's axes."""

from __future__ import annotations

import dataclasses
from collections.abc import Generator, Iterable
from dataclasses import dataclass

from kernels.ir.graph import Operand
from kernels.ir.sizes import ONE, Shape, Size
from kernels.schedule.affine import Affine, Axis, Bound
from kernels.schedule.kernel import Node


class Unfusable(Exception):
    """The value `name` cannot be computed where it is read, or should not: it has to go through GM."""

    def __init__(self, name: str) -> None:
        self.name = name


@dataclass(frozen=True)
class Indirection:
    """The value of `node`, an index into `limit` elements, adds `step` times itself to one dimension."""

    node: Node
    limit: Size
    dimension: int
    step: Size = ONE


@dataclass(frozen=True)
class ElementRef:
    """One position for each dimension.

    Outside `bounds` the element is padding, so its value does not matter and nothing may be read for it.
    `repeated` says that windows, products or gathers come back to the same element many times.
    """

    index: tuple[Affine, ...]
    bounds: tuple[Bound, ...] = ()
    indirection: Indirection | None = None
    repeated: bool = False

    @property
    def axes(self) -> frozenset[Axis]:
        indirect = self.indirection.node.axes if self.indirection else frozenset()
        return indirect.union(*(position.axes for position in self.index))

    @property
    def is_plain(self) -> bool:
        return not (self.bounds or self.indirection or self.repeated)

    def with_index(
        self, index: Iterable[Affine], dimension: int | None = None, step: Size = ONE
    ) -> ElementRef:
        """Another index. An indirection moves to `dimension`, or ends if that is None."""
        indirection = None
        if self.indirection and dimension is not None:
            indirection = dataclasses.replace(
                self.indirection, dimension=dimension, step=self.indirection.step * step
            )
        return ElementRef(tuple(index), self.bounds, indirection, self.repeated)

    def broadcast_from(self, shape: Shape, result: Shape) -> ElementRef:
        """The element of an operand of `shape` that broadcasting to `result` puts here."""
        if shape == result:
            return self
        extra = len(result) - len(shape)
        varies = [size == result[extra + dimension] for dimension, size in enumerate(shape)]
        index = [position if varies[axis] else Affine() for axis, position in enumerate(self.index[extra:])]
        axis = self.indirection.dimension - extra if self.indirection else -1
        return self.with_index(index, axis if axis >= 0 and varies[axis] else None)


# A rule yields each operand that it needs with the place where it needs it, is sent the node for that
# element, and returns its own. Being generators, rules can follow a chain of any length without recursion.
Rule = Generator[tuple[Operand, ElementRef], Node, Node]
