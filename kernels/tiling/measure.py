"""Measured tiling: the cost model's best candidates are run, and the fastest wins."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

from kernels.device.chip import Chip
from kernels.schedule.forms import Form
from kernels.tiling.search import best_tilings
from kernels.tiling.tiling import Tiling, TilingPin

_TRIALS = 12


def measured_tiling(
    forms: Sequence[Form],
    chip: Chip,
    sizes: Mapping[str, int],
    measure: Callable[[Sequence[Tiling]], Sequence[int]],
) -> Tiling:
    """`measure` gives the cycles of each tiling."""
    candidates = best_tilings(forms, chip, sizes, TilingPin(), _TRIALS)
    cycles = list(measure(candidates))
    return dataclasses.replace(candidates[cycles.index(min(cycles))], estimate=min(cycles), is_measured=True)
