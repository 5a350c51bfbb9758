"""Adapts the shared lowering to the host, in three steps.

`widen_factors` rewrites a kernel before it is lowered. `DirectLayouts` gives the lowering its loads and
stores, which copy nothing. `prefetch_rows` is a pass over the resulting loop nest.
"""

import dataclasses

from kernels.ir.dtypes import DType
from kernels.ir.sizes import ONE, ZERO, dense_strides, product
from kernels.schedule.affine import Affine, Axis
from kernels.schedule.kernel import Convert, Kernel, Load, Node, Reduce, Store
from kernels.schedule.nest import Buffer, Compute, Loop, Nest, Statement, View
from kernels.schedule.schedule import Schedule
from kernels.schedule.target import Layouts


def widen_factors(kernel: Kernel) -> Kernel:
    """Convert the factors of each float product to the dtype that it accumulates in.

    The runtime's matrix product takes only f32 or f64 throughout. No result changes.
    """

    def change(node: Node) -> Node:
        if not (isinstance(node, Reduce) and node.is_product and node.dtype.is_float):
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

    def load(self, load: Load, index: tuple[View, ...]) -> tuple[list[Statement], View]:
        """Return a view of the tensor itself, or for a padded or gathered load an op that computes it."""
        if not load.bounds and not load.lookup:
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
        """Say whether it is a float product whose tile is one factor's rows by the other's columns.

        Any other product reads some factor just once, so packing that factor would gain nothing.
        """
        axes = self.ub_axes(reduce.axes)
        if not (reduce.is_product and reduce.dtype.is_float and axes):
            return False
        left, right = (factor.axes.intersection(axes) for factor in reduce.operands)
        return bool(left - right and right - left) and axes[-1] in left ^ right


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
