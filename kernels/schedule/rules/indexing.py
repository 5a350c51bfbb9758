"""The index arithmetic of the rules: which element is wanted, and which axes there are to address it with.

An index has one affine position for each dimension of a value. An iterator is a position that visits each
element of a dimension exactly once. It is usually a single axis. It is empty for a dimension of extent 1, and
has several axes where a reshape or a grouped convolution has divided the dimension.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass

from kernels.ir.graph import Operand
from kernels.ir.sizes import ONE, ZERO, Shape, Size, dense_strides
from kernels.schedule.affine import Affine, Axis, Bound
from kernels.schedule.kernel import Node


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


class DivideAxis(Exception):
    """Raised to have the kernel built again with `axis` as two nested axes, the inner one `inner` long.

    This is strip-mining. It makes an index affine that would otherwise need a division and a remainder.
    """

    def __init__(self, axis: Axis, inner: Size) -> None:
        self.axis = axis
        self.inner = inner


class IterationSpace:
    """The axes of a kernel under construction, and the iterators that are made of them."""

    def __init__(self, divisions: Mapping[Axis, Size]) -> None:
        # The names of the axes, outermost first.
        self.order: list[str] = []
        # Each iterator's extent.
        self.iterators: dict[Affine, Size] = {}
        self._divisions = divisions
        self._reduction_axes = 0

    def new_iterator(
        self, name: str, extent: Size, before: Iterable[Affine] = (), keep_unit: bool = False
    ) -> Affine:
        """Add an axis, and return its iterator. In UB it lies outside every axis of `before`.

        An extent of 1 gets no axis, unless `keep_unit` is set.
        """
        if extent == ONE and not keep_unit:
            return Affine()
        inside = [self.order.index(axis.name) for position in before for axis in position.axes]
        position = self._divided(Axis(name, extent))
        names = [axis.name for axis, _ in position.terms if axis.name not in self.order]
        start = min(inside, default=len(self.order))
        self.order[start:start] = names
        self.iterators[position] = extent
        return position

    def reduction_iterator(self, extent: Size, before: Iterable[Affine] = ()) -> Affine:
        """Add an axis `r0`, `r1`, ... for a dimension that the output lacks, and return its iterator."""
        if extent != ONE:
            self._reduction_axes += 1
        return self.new_iterator(f"r{self._reduction_axes - 1}", extent, before)

    def find_iterator(self, extent: Size, taken: frozenset[Axis]) -> Affine | None:
        """Return an existing iterator of this extent that uses no axis of `taken`, if there is one.

        Reuse matters because loops over the same iterator can share their loads.
        """
        if extent == ONE:
            return Affine()
        names = {axis.name for axis in taken}
        for iterator, length in self.iterators.items():
            if length == extent and names.isdisjoint(axis.name for axis in iterator.axes):
                return iterator
        return None

    def find_innermost(self, extent: Size, taken: frozenset[Axis]) -> Affine | None:
        """Return an iterator of this extent over the innermost axes not in `taken`, if they make one.

        This finds the dimension that a reshape has made by joining several.
        """
        names = {axis.name for axis in taken}
        axes = {
            axis.name: axis for iterator in self.iterators for axis in iterator.axes if axis.name not in names
        }
        position, covered = Affine(), ONE
        for axis in (axes[name] for name in reversed(self.order) if name in axes):
            position, covered = position + Affine.of(axis) * covered, covered * axis.extent
            if covered == extent:
                return position
        return None

    def covers(self, index: Sequence[Affine], shape: Shape) -> bool:
        """Say whether `index` visits each element of `shape` exactly once."""
        axes = [axis for position in index for axis in position.axes]
        return len(axes) == len(set(axes)) and all(map(_is_iterator, index, shape))

    def _divided(self, axis: Axis) -> Affine:
        """Return the iterator for an axis, with any divisions applied: `d1` becomes `d1a` and `d1b`."""
        inner = self._divisions.get(axis)
        if inner is None:
            return Affine.of(axis)
        outer = Axis(f"{axis.name}a", axis.extent.divide_exactly(inner) or axis.extent // inner)
        return self._divided(outer) * inner + self._divided(Axis(f"{axis.name}b", inner))


def _is_iterator(position: Affine, extent: Size) -> bool:
    """Say whether a position takes each value from 0 up to `extent` exactly once."""
    terms, covered = list(position.terms), ONE
    while step := next((term for term in terms if term[1] == covered), None):
        terms.remove(step)
        covered *= step[0].extent
    return position.offset == ZERO and not terms and covered == extent


def flatten(index: Sequence[Affine], strides: Shape) -> Affine:
    """Return the linear position of an index, in a tensor with these strides."""
    return sum((position * stride for position, stride in zip(index, strides, strict=True)), Affine())


def unravel(flat: Affine, shape: Shape) -> tuple[Affine, ...] | None:
    """Return the index into `shape` of the row-major position `flat`, or None if it is not affine.

    Raise `DivideAxis` if dividing an axis that straddles two dimensions would make it so.
    """
    strides = dense_strides(shape)
    index = [Affine()] * len(shape)
    non_unit = [dimension for dimension, size in enumerate(shape) if size != ONE]
    if len(non_unit) == 1:
        index[non_unit[0]] = flat
        return tuple(index)
    if flat.offset != ZERO:
        return None
    for axis, stride in flat.terms:
        if axis.extent == ONE:
            continue
        # The term belongs to the outermost dimension whose stride divides its own.
        steps = ((dimension, stride.divide_exactly(strides[dimension])) for dimension in non_unit)
        dimension, step = next(((d, step) for d, step in steps if step is not None), (0, None))
        capacity = step and shape[dimension].divide_exactly(step)
        if step is None or capacity is None or not step.never_negative:
            return None
        if capacity != axis.extent and capacity != ONE and axis.extent.divide_exactly(capacity) is not None:
            raise DivideAxis(axis, capacity)
        index[dimension] += Affine.of(axis) * step
    # No position may run past its dimension, because it would then carry into the next one.
    inside = (
        (size - 1 - sum((step * (axis.extent - 1) for axis, step in position.terms), ZERO)).never_negative
        for position, size in zip(index, shape, strict=True)
    )
    return tuple(index) if all(inside) else None
