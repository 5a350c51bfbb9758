"""Searches for the tiling that the cost model predicts to be fastest, within the chip's limits.

A form is one candidate schedule of a kernel. Its variables are the tile lengths, the number of cores, and the
shares, which are the parts of a reduction that is split among cores. Each form is
first costed on a coarse grid of those. The forms that come close to the best are then costed on a fine grid
around their best point. Between forms, GM traffic counts as well as cycles.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from kernels.backends.simulator.compiler.cost_model import Estimate, Grid, estimate, gm_bytes
from kernels.device.hardware import Chip
from kernels.ir.errors import UnsupportedError
from kernels.schedule.nest import Form, Loop, tile_ops_in
from kernels.schedule.schedule import SHARES, tile_symbol
from kernels.tiling.tiling import Tiling, TilingPin, check_tiling_pin, pin_allows

# The search's own symbol for the most cores that a phase may use.
_CORES = "tiling.cores"

# Only a form whose coarse best is within this factor of the overall best is searched finely.
_FINE_SEARCH_MARGIN = 1.08
# Each round of the fine search walks the whole nest, so a form with more instructions gets only one.
_MAX_OPS_FOR_TWO_ROUNDS = 12

# Forms rank by their cycles times their GM bytes to this power. So a form that moves half the bytes may take
# 19% more cycles, and tie.
_TRAFFIC_EXPONENT = 0.25

# How many tilings `tiling: measure` times on the simulator.
_MEASURED_CANDIDATES = 12

# The most tilings that are costed at once.
_MAX_GRID_POINTS = 2048


def best_tilings(
    forms: Sequence[Form], chip: Chip, sizes: Mapping[str, int], pin: TilingPin, count: int = 1
) -> list[Tiling]:
    """Return up to `count` tilings that keep the values which the user fixed in `pin`, best first.

    Raise `UnsupportedError`, with the reason, if none fits the chip.
    """
    check_tiling_pin(forms, pin, chip, chip.queue_depth)
    if (pin.cores or 1) > chip.cores:
        raise UnsupportedError(f"the tiling needs {pin.cores} cores, but {chip.name} has {chip.cores}")
    searches = [
        _Search(n, form, chip, sizes, pin, count) for n, form in enumerate(forms) if pin_allows(pin, form)
    ]
    # GM cannot feed more cores than this. Once a form keeps that many busy, splitting the innermost axis
    # gains nothing. Splitting an outer axis still may, since it lets each core copy longer runs.
    saturating_cores = max(1, min(chip.cores, chip.gm_bytes_per_cycle // chip.copy_bytes_per_cycle))
    for search in searches:
        splits_innermost_axis = search.form.schedule.split in search.form.kernel.order[-1:]
        # Only the earlier forms have been searched, so only they can be found to keep cores busy.
        if not splits_innermost_axis or not any(other.keeps_busy(saturating_cores) for other in searches):
            search.search_coarse()
    if all(search.cycles == math.inf for search in searches):
        raise UnsupportedError(searches[0].failure_reason())
    searches = [search for search in searches if search.found]
    penalties = {search.number: search.traffic_penalty() if len(searches) > 1 else 1.0 for search in searches}
    best = min(search.cycles * penalties[search.number] for search in searches)
    for search in searches:
        if search.cycles * penalties[search.number] <= _FINE_SEARCH_MARGIN * best:
            search.search_fine()
    found = (tiling for search in searches for tiling in search.found)
    distinct: list[Tiling] = []
    for tiling in sorted(found, key=lambda each: each.estimate * penalties[each.form]):
        if tiling not in distinct:
            distinct.append(tiling)
    return distinct[:count]


class _Search:
    """The search over one form's tilings. A grid maps each symbol to the values to try for it."""

    def __init__(
        self, number: int, form: Form, chip: Chip, sizes: Mapping[str, int], pin: TilingPin, count: int
    ) -> None:
        self.number, self.form, self.chip = number, form, chip
        self.sizes, self.pin, self.count = sizes, pin, count
        extents = form.kernel.extents(sizes)
        self.extents = {tile_symbol(name): extents[name] for name in form.schedule.tiled}
        fixed = {tile_symbol(name): length for name, length in pin.tiles.items()}
        # 0 stands for a value that is not pinned.
        fixed |= {SHARES: (pin.shares or 0) if form.schedule.split else 1, _CORES: pin.cores or 0}
        self.fixed = {name: [value] for name, value in fixed.items() if value}
        options = {name: coarse_lengths(extent) for name, extent in self.extents.items()}
        self.options = options | dict.fromkeys((SHARES, _CORES), geometric_steps(chip.cores)) | self.fixed
        self.found: list[Tiling] = []
        # The value of each symbol in the best tiling so far, and that tiling's cycles.
        self.point: dict[str, int] = {}
        self.cycles = math.inf

    def keeps_busy(self, cores: int) -> bool:
        """Say whether the best tiling so far uses `cores` cores, and there is ample work for them."""
        loops = (each for each in self.form.phases[0].body if isinstance(each, Loop) and each.is_parallel)
        names = {axis.name for loop in loops for axis in loop.axes}
        extents = (self.extents.get(tile_symbol(name), 1) for name in names)
        return self.point.get(_CORES, 0) >= cores and math.prod(extents) >= 2 * cores

    def traffic_penalty(self) -> float:
        """Return the factor by which this form's GM traffic scales its cycles when forms are ranked."""
        best = min(self.found, key=lambda tiling: tiling.estimate)
        return float(max(1, gm_bytes(self.form, best, self.sizes)) ** _TRAFFIC_EXPONENT)

    def search_coarse(self) -> None:
        """Cost a grid that spans the whole range of each symbol."""
        cores = self.options[_CORES]
        # Try only three large core counts, such as 12, 24 and 48 of 48: where each core gets one tile, the
        # tiles set the count anyway.
        self.try_grid(subsample(self.options | {_CORES: cores[:-6:-2][::-1]}, {}))

    def search_fine(self) -> None:
        """Cost a grid around the best point, and once more if that gained 3% and the form is small."""
        is_short = (
            sum(1 for nest in self.form.phases for _ in tile_ops_in(nest.body)) <= _MAX_OPS_FOR_TWO_ROUNDS
        )
        for _ in range(2 if is_short else 1):
            before = self.cycles
            near = {name: lengths_near(self.point[name], extent) for name, extent in self.extents.items()}
            near |= {name: counts_near(self.point[name], self.chip.cores) for name in (SHARES, _CORES)}
            self.try_grid(subsample(near | self.fixed, self.point))
            if self.cycles > 0.97 * before:
                return

    def try_grid(self, grid: Mapping[str, list[int]]) -> None:
        """Cost every point of a grid, and record the best that fit the chip."""
        result = self.estimate(grid)
        fits = (result.ub_bytes <= self.chip.ub_bytes) & (result.rows <= self.chip.copy_rows)
        cycles = np.broadcast_to(np.where(fits, result.cycles, np.inf), tuple(map(len, grid.values())))
        order = (
            [cycles.argmin()]
            if self.count == 1
            else np.argsort(cycles, axis=None, kind="stable")[: 4 * self.count]
        )
        for flat in (flat for flat in order if cycles.flat[flat] < np.inf):
            point = np.unravel_index(flat, cycles.shape)
            self.found.append(self.tiling(grid, result, point))
            if self.found[-1].estimate < self.cycles:
                self.cycles = self.found[-1].estimate
                self.point = {
                    name: options[i] for (name, options), i in zip(grid.items(), point, strict=True)
                }
                self.point[_CORES] = max(self.found[-1].cores)

    def estimate(self, grid: Mapping[str, list[int]]) -> Estimate:
        """Run the cost model, with each symbol's values along an array dimension of its own."""
        values: dict[str, Grid] = dict(self.sizes)
        for dimension, (name, options) in enumerate(grid.items()):
            values[name] = np.array(options, float).reshape(
                [-1 if d == dimension else 1 for d in range(len(grid))]
            )
        return estimate(self.form, self.chip, values, values[_CORES], self.pin.buffers)

    def tiling(self, grid: Mapping[str, list[int]], result: Estimate, point: tuple[Grid, ...]) -> Tiling:
        """Return the tiling at one point of a costed grid."""

        def at(values: Grid) -> float:
            array = np.asarray(values)
            return float(array[tuple(i if n > 1 else 0 for i, n in zip(point, array.shape, strict=False))])

        chosen = {name: options[i] for (name, options), i in zip(grid.items(), point, strict=True)}
        tiles = {name: chosen[tile_symbol(name)] for name in self.form.schedule.tiled}
        cores = tuple(int(at(own)) for own in result.cores)
        return Tiling(self.number, tiles, cores, int(at(result.depth)), chosen[SHARES], at(result.cycles))

    def failure_reason(self) -> str:
        """Return why even the smallest tiling does not fit the chip."""
        result = self.estimate({name: options[:1] for name, options in self.options.items()})
        subject = "the pinned tiling" if self.pin != TilingPin() else "even the smallest tile"
        needed, rows, chip = int(np.max(result.ub_bytes)), int(np.max(result.rows)), self.chip
        if needed > chip.ub_bytes:
            return f"{subject} needs {needed} bytes of UB, but {chip.name} has {chip.ub_bytes}"
        return f"{subject} needs copies of {rows} rows, but {chip.name} takes {chip.copy_rows}"


def measured_tiling(
    forms: Sequence[Form],
    chip: Chip,
    sizes: Mapping[str, int],
    measure: Callable[[Sequence[Tiling]], Sequence[int]],
) -> Tiling:
    """Time the cost model's best few tilings with `measure`, and return the one with the fewest cycles."""
    candidates = best_tilings(forms, chip, sizes, TilingPin(), _MEASURED_CANDIDATES)
    cycles = list(measure(candidates))
    return dataclasses.replace(candidates[cycles.index(min(cycles))], estimate=min(cycles), is_measured=True)


def _ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def geometric_steps(limit: int) -> list[int]:
    """Return 1, 2, 3, 4, 6, 8, 12 and so on, ending at `limit`."""
    steps = {factor << shift for shift in range(limit.bit_length()) for factor in (1, 3)}
    return [*sorted(step for step in steps if step < limit), limit]


def coarse_lengths(extent: int) -> list[int]:
    """Return tile lengths that cut an extent into 1, 2, 3, 4, 6, ... tiles.

    Long ones are rounded up to a multiple of 64, so that a partly filled vector does not make them look slow.
    """
    even = (_ceil_div(extent, count) for count in geometric_steps(extent))
    return sorted({min(extent, _ceil_div(length, 64) * 64) if length > 128 else length for length in even})


def lengths_near(length: int, extent: int) -> list[int]:
    """Return tile lengths near `length`: some that cut the extent evenly, and some multiples of 16 or 64."""
    wanted = [max(1, round(length * 1.07**step)) for step in range(-8, 9)]
    even = {_ceil_div(extent, _ceil_div(extent, each)) for each in wanted}
    rounded = {_ceil_div(each, unit) * unit for each in wanted for unit in (16, 64) if each > unit // 2}
    return sorted({length} | {min(each, extent) for each in even | rounded})


def counts_near(count: int, limit: int) -> list[int]:
    """Return counts near `count`, from 1 up to `limit`."""
    return sorted({min(limit, max(1, round(count * 1.06**step))) for step in range(-8, 9)})


def subsample(options: Mapping[str, list[int]], keep: Mapping[str, int]) -> dict[str, list[int]]:
    """Thin out the longest lists of options, until together they make at most `_MAX_GRID_POINTS` points.

    The values that remain are evenly spaced from end to end, and the one in `keep` replaces its nearest.
    """
    counts = {name: len(values) for name, values in options.items()}
    while math.prod(counts.values()) > _MAX_GRID_POINTS and max(counts.values()) > 2:
        widest = max(counts, key=counts.__getitem__)
        counts[widest] -= max(1, counts[widest] // 8)
    grid = {}
    for name, values in options.items():
        picks = [values[round(i * (len(values) - 1) / max(counts[name] - 1, 1))] for i in range(counts[name])]
        if keep.get(name) in values:
            picks[min(range(len(picks)), key=lambda i: abs(picks[i] - keep[name]))] = keep[name]
        grid[name] = picks
    return grid
