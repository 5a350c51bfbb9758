"""The cycles of one instruction, exactly as the simulator counts them but for rounding."""

import math
from collections.abc import Sequence

import numpy as np

from kernels.device.chip import Chip
from kernels.ir.sizes import ONE
from kernels.schedule.nest import Compute, Copy
from kernels.tiling.grids import Grid, Values, product


def copy_cycles(
    copy: Copy, counts: Sequence[Grid], chip: Chip, values: Values, cycles_per_byte: Grid
) -> Grid:
    *rows, run = counts
    width = copy.access.dtype.bytes
    stride = copy.access.position.stride(copy.axes[-1]) if copy.nddma else ONE
    if values[stride] == 1:
        bursts = run * (width / chip.burst_bytes)
        charged = 2 * np.ceil(bursts) - np.floor(bursts) if copy.pipe == "store" else np.ceil(bursts)
        row_bytes = charged * chip.burst_bytes
    else:
        row_bytes = run * (width if values[stride] == 0 else chip.nddma_element_bytes)
    return chip.copy_startup_cycles + product([row_bytes, *rows, cycles_per_byte])


def compute_cycles(compute: Compute, counts: Sequence[Grid], chip: Chip) -> Grid:
    widths = [view.node.dtype.bytes for view in compute.reads + compute.writes]
    if compute.pipe == "matrix":
        blocks = [np.ceil(count / chip.matrix_side) for count in counts]
        return chip.matrix_startup_cycles + product([math.ceil(widths[0] / 2), *blocks])
    *rows, run = counts
    each = len(widths) * chip.operand_cycles + compute.shuffles * chip.shuffle_cycles
    each += sum(getattr(chip, f"{cost}_cycles") for cost in compute.costs)
    beats = np.ceil(run * (max(widths) / chip.vector_bytes))
    return chip.vector_startup_cycles + product([beats * each, *rows])
