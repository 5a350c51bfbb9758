"""Defines the `Schedule`, and the symbols that stand for a tiling's numbers until those are chosen."""

from dataclasses import dataclass

from kernels.ir.sizes import ONE, Size
from kernels.schedule.affine import Axis

# The number of shares in a split reduction, and of buffers in a queue. The dot keeps these symbols apart from
# the graph's own sizes.
SHARES = "tiling.shares"
DEPTH = "tiling.depth"

# A dummy innermost axis, for a copy that has no contiguous axis and so moves one element per row.
UNIT = Axis("unit", ONE)


def tile_symbol(axis_name: str) -> str:
    """Return the name of the symbol for an axis's tile length."""
    return f"tile.{axis_name}"


@dataclass(frozen=True)
class Schedule:
    """How a kernel's axes become tiles, loops and cores. It is plain data, and refers to axes by name."""

    # The axes that a buffer spans. Any other axis is a plain loop, one element at a time.
    ub: tuple[str, ...]
    # The axes of `ub` of which a buffer holds a tile. It holds all of the others.
    tiled: tuple[str, ...]
    # The axes whose loops are merged into one outermost loop, which is spread over the cores.
    cores: tuple[str, ...]
    # The order in which loops nest, outermost first.
    loops: tuple[str, ...]
    # A reduced axis that the cores share out: see `reduction_loops.py`.
    split: str | None = None
    # Whether rows in UB follow one another directly, without padding to the device's alignment.
    packed: bool = False

    def is_whole(self, axis: Axis) -> bool:
        """Say whether a buffer holds all of an axis, which then has no loop."""
        return axis == UNIT or (axis.name in self.ub and axis.name not in self.tiled)

    def in_ub(self, axis: Axis) -> bool:
        """Say whether a buffer spans an axis, as a tile or whole."""
        return axis == UNIT or axis.name in self.ub

    def tile(self, axis: Axis) -> Size:
        """Return how much of an axis one iteration covers: its extent, its tile length's symbol, or 1."""
        if self.is_whole(axis):
            return axis.extent
        return Size.symbol(tile_symbol(axis.name)) if axis.name in self.tiled else ONE
