"""The index arithmetic of the rules: which element is wanted, and which axes there are to address it with.

An index has one affine position for each dimension of a value. An iterator is a position that visits each
element of a dimension exactly once. It is usually a single axis. It is empty for a dimension of extent 1, and
has several axes where a reshape or a grouped convolution has divided the dimension.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Generator, Iterable
from dataclasses import dataclass

from kernels.ir.graph import Operand
from kernels.ir.sizes import ONE, Shape, Size
from kernels.schedule.affine import Affine, Axis, Bound
from kernels.schedule.kernel import Node


class Unfusable(Exception):
    """Raised when a group cannot, or should not, be one kernel. The value `name` must go through GM."""

    def __init__(self, name: str) -> None:
        self.name = name


@dataclass(frozen=True)
class Indirection:
    """A gather's run-time index: the position in `dimension` moves by `step` times the value of `node`.

    `limit` is the extent of the gathered axis, which the index is checked against.
    """

    node: Node
    limit: Size
    dimension: int
    step: Size = ONE


@dataclass(frozen=True)
class ElementRef:
    """Which element of a graph value is wanted, in terms of the kernel's axes."""

    # One position for each dimension.
    index: tuple[Affine, ...]
    # Where one of these fails the element is padding: its value does not matter, and nothing may be read.
    bounds: tuple[Bound, ...] = ()
    indirection: Indirection | None = None
    # Whether a window, a product or a gather reads the same element many times.
    repeated: bool = False

    @property
    def axes(self) -> frozenset[Axis]:
        indirect = self.indirection.node.axes if self.indirection else frozenset()
        return indirect.union(*(position.axes for position in self.index))

    @property
    def is_plain(self) -> bool:
        """Whether it is an ordinary access: not padded, not gathered and not repeated."""
        return not (self.bounds or self.indirection or self.repeated)

    def with_index(
        self, index: Iterable[Affine], dimension: int | None = None, step: Size = ONE
    ) -> ElementRef:
        """Return the same access at another index.

        An indirection moves to `dimension` and is scaled by `step`. It is dropped if `dimension` is None.
        """
        indirection = None
        if self.indirection and dimension is not None:
            indirection = dataclasses.replace(
                self.indirection, dimension=dimension, step=self.indirection.step * step
            )
        return ElementRef(tuple(index), self.bounds, indirection, self.repeated)

    def broadcast_from(self, shape: Shape, result: Shape) -> ElementRef:
        """Return the element of an operand of `shape` that broadcasting to `result` puts here."""
        if shape == result:
            return self
        extra = len(result) - len(shape)
        varies = [size == result[extra + dimension] for dimension, size in enumerate(shape)]
        index = [position if varies[axis] else Affine() for axis, position in enumerate(self.index[extra:])]
        axis = self.indirection.dimension - extra if self.indirection else -1
        return self.with_index(index, axis if axis >= 0 and varies[axis] else None)


# A rule yields each operand that it needs with the element of it, is sent the node for that element, and
# returns its own node. As generators, rules can follow a chain of any length without recursion.
Rule = Generator[tuple[Operand, ElementRef], Node, Node]
