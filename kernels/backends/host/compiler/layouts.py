"""Adapts the shared lowering to the host, in three steps.

`widen_factors` rewrites a kernel before it is lowered. `DirectLayouts` gives the lowering its loads and
stores, which copy nothing. `prefetch_rows` is a pass over the resulting loop nest.
"""

import dataclasses

from kernels.ir.dtypes import DType
from kernels.ir.sizes import dense_strides, product
from kernels.schedule.affine import Affine, Axis
from kernels.schedule.kernel import Load, Reduce, Store
from kernels.schedule.layout import Layouts
from kernels.schedule.nest import Buffer, Compute, Statement, View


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

    def store(self, store: Store, source: tuple[View, ...]) -> list[Statement]:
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
