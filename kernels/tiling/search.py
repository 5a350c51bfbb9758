"""Automatic tiling: the candidates that keep within the chip, fastest first by the cost model."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from kernels.device.chip import Chip
from kernels.ir.errors import UnsupportedError, suggestion
from kernels.schedule.forms import Form
from kernels.schedule.schedule import DEPTH, SHARES, tile_symbol
from kernels.tiling.cost import Estimate, Grid, estimate
from kernels.tiling.tiling import Tiling, TilingPin

_CORES = "tiling.cores"

# The most tilings that are costed at once. A larger space is sampled, then searched around its best point.
_GRID_POINTS = 4096


def best_tilings(
    forms: Sequence[Form], chip: Chip, sizes: Mapping[str, int], pin: TilingPin, count: int = 1
) -> list[Tiling]:
    """Raises `UnsupportedError`, with the reason, if there is none."""
    _check_pin(forms, chip, pin)
    searches = {
        number: _Search(number, form, chip, sizes, pin)
        for number, form in enumerate(forms)
        if _allows(pin, form)
    }
    found = [tiling for search in searches.values() for tiling in search.best(count)]
    if not found:
        raise UnsupportedError(next(iter(searches.values())).obstacle())
    distinct: list[Tiling] = []
    for tiling in sorted(found, key=lambda tiling: tiling.estimate):
        if tiling not in distinct:
            distinct.append(tiling)
    return distinct[:count]


def require_fit(form: Form, chip: Chip) -> None:
    """Raises `UnsupportedError` unless a form with no whole axis fits with tiles of one element."""
    smallest = {tile_symbol(name): 1 for name in form.schedule.tiled} | {DEPTH: 1}
    needed = max(nest.footprint.evaluate(smallest) for nest in form.phases)
    if needed > chip.ub_bytes:
        raise UnsupportedError(
            f"even the smallest tile needs {needed} bytes of UB, but {chip.name} has {chip.ub_bytes}"
        )


def _allows(pin: TilingPin, form: Form) -> bool:
    has_axes = set(pin.tiles) <= set(form.schedule.tiled)
    return (
        has_axes and pin.form in (None, form.name) and (pin.shares is None or form.schedule.split is not None)
    )


def _check_pin(forms: Sequence[Form], chip: Chip, pin: TilingPin) -> None:
    names = [form.name for form in forms]
    tiled = list(dict.fromkeys(name for form in forms for name in form.schedule.tiled))
    if pin.form not in (None, *names):
        raise UnsupportedError(
            f"the tiling names the form '{pin.form}', but this kernel has {', '.join(names)}"
        )
    for name in pin.tiles:
        if name not in tiled:
            known = f"its tiled axes are {', '.join(tiled)}" if tiled else "it has no tiled axis"
            raise UnsupportedError(
                f"the tiling names the axis '{name}', but {known}.{suggestion(name, tiled)}"
            )
    if not any(_allows(pin, form) for form in forms):
        raise UnsupportedError("no form of this kernel has all that the tiling names")
    if (pin.cores or 1) > chip.cores:
        raise UnsupportedError(f"the tiling needs {pin.cores} cores, but {chip.name} has {chip.cores}")
    if (pin.buffers or 1) > chip.queue_depth:
        raise UnsupportedError(
            f"the tiling needs {pin.buffers} buffers a queue, but {chip.name} has {chip.queue_depth}"
        )


def _ladder(top: int) -> list[int]:
    """1, 2, 3, 4, 6, 8, 12 and so on, ending at `top`."""
    steps = {factor << shift for shift in range(top.bit_length()) for factor in (1, 3)}
    return [*sorted(step for step in steps if step < top), top]


def _tile_options(extent: int, cores: int) -> list[int]:
    """Lengths that cut the extent into near-equal tiles, also as many as some multiple of the cores."""
    extent = max(extent, 1)
    counts = {*_ladder(extent), *(cores * count for count in _ladder(-(-extent // cores))), 5, 7}
    return sorted(
        {-(-extent // count) for count in counts} | {step for step in (16, 32, 64, 128) if step < extent}
    )


class _Search:
    def __init__(self, number: int, form: Form, chip: Chip, sizes: Mapping[str, int], pin: TilingPin) -> None:
        self.number, self.form, self.chip, self.sizes, self.pin = number, form, chip, sizes, pin
        self.options: dict[str, list[int]] = {}
        for name in form.schedule.tiled:
            extent = max(axis.extent.evaluate(sizes) for axis in form.kernel.axes if axis.name == name)
            own = [pin.tiles[name]] if name in pin.tiles else _tile_options(extent, pin.cores or chip.cores)
            self.options[tile_symbol(name)] = own
        self.options[SHARES] = (
            [pin.shares] if pin.shares else _ladder(chip.cores) if form.schedule.split else [1]
        )
        self.options[_CORES] = [pin.cores] if pin.cores else _ladder(chip.cores)

    def best(self, count: int) -> list[Tiling]:
        found: list[Tiling] = []
        ranges = {name: range(len(own)) for name, own in self.options.items()}
        while True:
            picks = _sample(ranges)
            grid = {name: [self.options[name][i] for i in own] for name, own in picks.items()}
            result = self.estimate(grid)
            fits = (result.ub_bytes <= self.chip.ub_bytes) & (result.rows <= self.chip.copy_rows)
            cycles = np.broadcast_to(np.where(fits, result.cycles, np.inf), tuple(map(len, grid.values())))
            order = (
                [cycles.argmin()] if count == 1 else np.argsort(cycles, axis=None, kind="stable")[: 4 * count]
            )
            points = [np.unravel_index(flat, cycles.shape) for flat in order if cycles.flat[flat] < np.inf]
            found += [self.tiling(grid, result, point) for point in points]
            if not points or all(len(picks[name]) == len(ranges[name]) for name in ranges):
                return found
            narrower = {
                name: _around(own, int(at)) for (name, own), at in zip(picks.items(), points[0], strict=True)
            }
            if narrower == ranges:
                return found
            ranges = narrower

    def estimate(self, grid: Mapping[str, list[int]]) -> Estimate:
        values: dict[str, Grid] = dict(self.sizes)
        for dimension, (name, own) in enumerate(grid.items()):
            values[name] = np.array(own, float).reshape(
                [-1 if d == dimension else 1 for d in range(len(grid))]
            )
        return estimate(self.form, self.chip, values, values[_CORES], self.pin.buffers)

    def tiling(self, grid: Mapping[str, list[int]], result: Estimate, point: tuple[Grid, ...]) -> Tiling:
        def at(values: Grid) -> float:
            array = np.asarray(values)
            return float(array[tuple(i if n > 1 else 0 for i, n in zip(point, array.shape, strict=False))])

        chosen = {name: own[i] for (name, own), i in zip(grid.items(), point, strict=True)}
        tiles = {name: chosen[tile_symbol(name)] for name in self.form.schedule.tiled}
        cores = tuple(int(at(own)) for own in result.cores)
        return Tiling(self.number, tiles, cores, int(at(result.depth)), chosen[SHARES], at(result.cycles))

    def obstacle(self) -> str:
        """Why even the smallest tiling does not work."""
        result = self.estimate({name: own[:1] for name, own in self.options.items()})
        subject = "the pinned tiling" if self.pin != TilingPin() else "even the smallest tile"
        needed, rows, chip = int(np.max(result.ub_bytes)), int(np.max(result.rows)), self.chip
        if needed > chip.ub_bytes:
            return f"{subject} needs {needed} bytes of UB, but {chip.name} has {chip.ub_bytes}"
        return f"{subject} needs copies of {rows} rows, but {chip.name} takes {chip.copy_rows}"


def _sample(ranges: Mapping[str, range]) -> dict[str, list[int]]:
    """Evenly spaced positions in each range, its ends included, that together fit one grid."""
    counts = {name: len(own) for name, own in ranges.items()}
    while math.prod(counts.values()) > _GRID_POINTS and max(counts.values()) > 2:
        widest = max(counts, key=counts.__getitem__)
        counts[widest] -= max(1, counts[widest] // 8)
    return {
        name: [own[round(i * (len(own) - 1) / max(counts[name] - 1, 1))] for i in range(counts[name])]
        for name, own in ranges.items()
    }


def _around(picks: list[int], best: int) -> range:
    """The positions between the best pick's neighbours."""
    low = picks[best - 1] + 1 if best else picks[0]
    high = picks[best + 1] - 1 if best + 1 < len(picks) else picks[-1]
    return range(low, high + 1)
