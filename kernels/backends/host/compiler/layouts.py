"""Tiles on the host, whose instructions reach memory themselves: nothing is copied in or out."""

from dataclasses import dataclass

from kernels.ir.dtypes import DType
from kernels.ir.sizes import dense_strides, product
from kernels.schedule.affine import Affine, Axis
from kernels.schedule.kernel import Load, Reduce, Store
from kernels.schedule.layout import Layouts
from kernels.schedule.nest import Buffer, Compute, Statement, View


@dataclass(frozen=True)
class DirectLayouts(Layouts):
    """Only a value that one loop makes and another reads has a buffer."""

    def buffer(self, dtype: DType, axes: tuple[Axis, ...]) -> Buffer:
        """With no gaps, so that a matrix product can take several axes as one."""
        shape = tuple(map(self.schedule.tile, axes))
        size = (product(shape) * dtype.bytes).round_up(self.device.alignment)
        return Buffer(dtype, axes, Affine.build(zip(axes, dense_strides(shape), strict=True)), size)

    def load(self, load: Load, index: tuple[View, ...]) -> tuple[list[Statement], View]:
        """Padding and gathering are ops like any other."""
        if not load.bounds and not load.lookup:
            return [], View(load, None, load.position, load.tensor)
        tile = self.new_view(load)
        return [Compute(axes=self.ub_axes(load.axes), reads=index, writes=(tile,), steps=(load,))], tile

    def store(self, store: Store, source: tuple[View, ...]) -> list[Statement]:
        target = View(store.operands[0], None, store.position, store.tensor)
        return [Compute(axes=self.ub_axes(store.axes), reads=source, writes=(target,))]

    def uses_matrix_pipe(self, reduce: Reduce) -> bool:
        """Only a float product whose tile is rows of one factor by columns of the other does.

        Any other product reads some factor just once, so packing it would gain nothing.
        """
        axes = self.ub_axes(reduce.axes)
        if not (reduce.is_product and reduce.dtype.is_float and axes):
            return False
        left, right = (factor.axes.intersection(axes) for factor in reduce.operands)
        return bool(left - right and right - left) and axes[-1] in left ^ right
