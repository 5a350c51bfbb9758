"""A Schedule: how a kernel's axes become loops, tiles and cores. Plain data, over the axes' names."""

from dataclasses import dataclass

from kernels.ir.sizes import ONE, Size
from kernels.schedule.affine import Axis

# The symbols of the tiling. The dot keeps them apart from the graph's own sizes.
SHARES = "tiling.shares"
DEPTH = "tiling.depth"

# The run of a copy that moves one element a row.
UNIT = Axis("unit", ONE)


def tile_symbol(axis_name: str) -> str:
    return f"tile.{axis_name}"


@dataclass(frozen=True)
class Schedule:
    """An axis in `ub` is spanned by UB buffers: a tile of it if it is `tiled`, else all of it. Any other
    axis is a plain loop.

    The loops of `cores` are merged into one, outermost, and spread over the cores. The other loops nest in
    the order of `loops`. If `split` names a reduced axis, the cores share it out: see `split.py`.
    Rows in UB are padded to the chip's alignment, unless they are `packed`.
    """

    ub: tuple[str, ...]
    tiled: tuple[str, ...]
    cores: tuple[str, ...]
    loops: tuple[str, ...]
    split: str | None = None
    packed: bool = False

    def is_whole(self, axis: Axis) -> bool:
        return axis == UNIT or (axis.name in self.ub and axis.name not in self.tiled)

    def in_ub(self, axis: Axis) -> bool:
        return axis == UNIT or axis.name in self.ub

    def tile(self, axis: Axis) -> Size:
        """The most of the axis that one pass of its loop takes."""
        if self.is_whole(axis):
            return axis.extent
        return Size.symbol(tile_symbol(axis.name)) if axis.name in self.tiled else ONE
