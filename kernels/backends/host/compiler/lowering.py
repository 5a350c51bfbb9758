"""Adapts the shared lowering to the host, in three steps.

`widen_factors` rewrites a kernel before it is lowered. `DirectLayouts` gives the lowering its loads and
stores, which copy nothing. `prefetch_rows` is a pass over the resulting loop nest.
"""

import dataclasses
import math
from collections.abc import Collection

from kernels.ir.dtypes import F32, F64, I32, DType
from kernels.ir.forking import cached_property
from kernels.ir.sizes import ONE, ZERO, dense_strides, product
from kernels.schedule.affine import Affine, Axis
from kernels.schedule.kernel import Convert, Kernel, Load, Node, Reduce, Store
from kernels.schedule.nest import Buffer, Compute, Loop, Nest, Statement, View
from kernels.schedule.schedule import Schedule
from kernels.schedule.target import Layouts

# What the runtime's matrix product takes. See `toolchain/include/host.h`.
_PRODUCT_DTYPES = (F32, F64, I32)
_MAX_BOUNDS = 3


def row_and_column_factors(product: Reduce, axes: tuple[Axis, ...]) -> tuple[Node, Node]:
    """Return a matrix product's factors. The second varies along the last of the result's `axes`."""
    left, right = product.operands
    return (right, left) if axes[-1] in left.axes else (left, right)


def _has_rows_and_columns(product: Reduce, axes: Collection[Axis]) -> bool:
    """Say whether each factor varies along one of the result's `axes` that the other lacks."""
    left, right = (factor.axes.intersection(axes) for factor in product.operands)
    return bool(left - right and right - left)


def widen_factors(kernel: Kernel) -> Kernel:
    """Convert the factors of each product to the dtype that it accumulates in, if the runtime has that.

    The runtime's matrix product takes one dtype throughout. No result changes.
    """

    def change(node: Node) -> Node:
        if not (isinstance(node, Reduce) and node.is_product and node.dtype in _PRODUCT_DTYPES):
            return node
        if not (node.dtype.is_float or _has_rows_and_columns(node, node.axes)):  # It stays vector code.
            return node
        factors = (
            each if each.dtype is node.dtype else Convert(node.dtype, (each,)) for each in node.operands
        )
        return dataclasses.replace(node, operands=tuple(factors))

    return kernel.rewrite(change)


@dataclasses.dataclass(frozen=True)
class DirectLayouts(Layouts):
    """Reads and writes tensors in place. Only a value that one loop leaves for another needs a buffer."""

    def buffer(self, dtype: DType, axes: tuple[Axis, ...]) -> Buffer:
        """Return a dense buffer. It has no padding, so that a matrix product can take several axes as one."""
        shape = tuple(map(self.schedule.tile, axes))
        size = (product(shape) * dtype.bytes).round_up(self.device.alignment)
        return Buffer(dtype, axes, Affine.build(zip(axes, dense_strides(shape), strict=True)), size)

    def new_view(self, node: Node, axes: tuple[Axis, ...] | None = None) -> View:
        """Put the columns of a matrix product's result side by side, even if its rows come between them."""
        if axes is None and isinstance(node, Reduce) and self.uses_matrix_pipe(node):
            own = self.ub_axes(node.axes)
            rows, columns = row_and_column_factors(node, own)
            axes = tuple(sorted(own, key=lambda axis: (axis not in rows.axes, axis not in columns.axes)))
        return super().new_view(node, axes)

    @cached_property
    def _padded_by_products(self) -> set[Load]:
        """The loads that only matrix products read, and that the runtime can pad as it packs them."""
        packed, read_otherwise = set(), set()
        for node in self.kernel.nodes:
            if isinstance(node, Reduce) and self.uses_matrix_pipe(node):
                rows, columns = row_and_column_factors(node, self.ub_axes(node.axes))
                read_otherwise.add(rows)
                if (
                    isinstance(columns, Load)
                    and len(columns.bounds) <= _MAX_BOUNDS
                    and _fills_with_zeros(columns)
                ):
                    packed.add(columns)
            else:
                read_otherwise.update(node.operands)
        return packed - read_otherwise

    def load(self, load: Load, index: tuple[View, ...]) -> tuple[list[Statement], View]:
        """Return a view of the tensor itself, or for a padded or gathered load an op that computes it."""
        if not load.lookup and (not load.bounds or load in self._padded_by_products):
            return [], View(load, None, load.position, load.tensor)
        tile = self.new_view(load)
        return [Compute(axes=self.ub_axes(load.axes), reads=index, writes=(tile,), steps=(load,))], tile

    def store(self, store: Store, source: tuple[View, ...], index: tuple[View, ...] = ()) -> list[Statement]:
        if store.lookup:
            return [
                Compute(
                    axes=self.ub_axes(store.axes), reads=tuple(dict.fromkeys(source + index)), steps=(store,)
                )
            ]
        target = View(store.operands[0], None, store.position, store.tensor)
        return [Compute(axes=self.ub_axes(store.axes), reads=source, writes=(target,))]

    def uses_matrix_pipe(self, reduce: Reduce) -> bool:
        """Say whether it is a product whose tile is one factor's rows by the other's columns.

        Any other product reads some factor just once, so packing that factor would gain nothing.
        """
        axes = self.ub_axes(reduce.axes)
        if not (reduce.is_product and reduce.dtype in _PRODUCT_DTYPES and axes):
            return False
        left, right = reduce.operands
        return _has_rows_and_columns(reduce, axes) and axes[-1] in left.axes ^ right.axes


def load_padded_along_rows(compute: Compute) -> Load | None:
    """Return the load, if it is all that an instruction does, and is padded along the innermost axis."""
    match compute.steps:
        case (Load(lookup=None) as load,) if any(
            not bound.position.axes.isdisjoint(compute.axes[-1:]) for bound in load.bounds
        ):
            return load
    return None


def _fills_with_zeros(load: Load) -> bool:
    return load.fill == 0 and math.copysign(1, load.fill) > 0


def prefetch_rows(nest: Nest) -> Nest:
    """Add software prefetches, so that memory stays busy while a kernel works on rows that are in cache."""
    body = (_add_prefetches(each, nest.schedule) if isinstance(each, Loop) else each for each in nest.body)
    return dataclasses.replace(nest, body=tuple(body))


def _add_prefetches(loop: Loop, schedule: Schedule) -> Statement:
    """Make a loop's last reduction over whole rows prefetch the next rows, and those about to be written.

    It applies only if the loop goes over its rows more than once, and only to contiguous rows of tensors.
    """
    row_ops = [
        each
        for each in loop.body
        if isinstance(each, Compute) and each.axes and schedule.is_whole(each.axes[-1])
    ]
    reduction = next((each for each in reversed(row_ops) if each.accumulators), None)
    if reduction is None or len(row_ops) < 2 or not loop.axes:
        return loop
    rows, same_axes = loop.axes[-1], [each for each in row_ops if each.axes == reduction.axes]
    next_rows = [
        dataclasses.replace(view, position=view.position + view.position.stride(rows) * schedule.tile(rows))
        for each in same_axes
        for view in each.reads
    ]
    prefetches = tuple(
        view
        for view in dict.fromkeys([*next_rows, *(view for each in same_axes for view in each.writes)])
        if view.tensor
        and view.position.stride(reduction.axes[-1]) == ONE
        and view.position.stride(rows) != ZERO
    )
    body = (
        dataclasses.replace(reduction, prefetches=prefetches) if each is reduction else each
        for each in loop.body
    )
    return dataclasses.replace(loop, body=tuple(body))
