"""Chooses a tiling for the host by rule. Only a matrix product's tile is chosen by its estimated cost.

Tiles first grow from one element for as long as they fit the cache. They are then shortened again until there
are enough of them for the threads.
"""

import itertools
import math
from collections.abc import Mapping, Sequence

from kernels.backends.host.compiler.lowering import row_and_column_factors
from kernels.device.hardware import Host
from kernels.schedule.kernel import Map, Reduce
from kernels.schedule.nest import Compute, Form, tile_ops_in
from kernels.schedule.schedule import SHARES, tile_symbol
from kernels.tiling.tiling import Tiling, TilingPin, check_tiling_pin, pin_allows

# Work is counted in basic ops on one element. A thread is worth using for about two microseconds of it.
_WORK_PER_THREAD = 1 << 16
_WORK_PER_OP = {"basic": 1, "divide": 4, "special": 16}

# Other threads can take over parts from a slow one, but a part that moves loses its cached data.
_WORK_PER_PART = 1 << 21
_MAX_PARTS = 16

# Values that pass from loop to loop should stay in the first-level cache.
_SCRATCH_BYTES = 16 << 10
_MAX_TILE_ELEMENTS = 16 << 10

# In elements: a vector, a few vectors, a few cache lines, and a run long enough to stream from memory.
_VECTOR = 16
_VECTOR_RUN = 64
_CACHE_LINE_RUN = 256
_STREAMING_RUN = 4096

# Along a transposed tensor each element is in its own cache line, and those lines often share a cache set.
_STRIDED_RUN = 16

# The tile of a matrix product. It packs its columns once for all the rows of a tile, so it gets a few rows
# even if they overflow the cache.
_PRODUCT_COLUMNS = (128, 200, 256, 64)
_PRODUCT_ROWS = 512
_PRODUCT_DEPTH = 256
_FEW_PRODUCT_ROWS = 48
# What packing a tile's columns costs, in rows, and fetching its rows, in columns.
_PACKING_COST, _FETCHING_COST = 8, 16


def host_tiling(forms: Sequence[Form], host: Host, sizes: Mapping[str, int], pin: TilingPin) -> Tiling:
    """Choose the best form that a pin allows, and return its tiling at these sizes."""
    check_tiling_pin(forms, pin, host)
    tilers = [
        _Tiler(number, form, host, sizes, pin) for number, form in enumerate(forms) if pin_allows(pin, form)
    ]
    return min(tilers, key=_Tiler.rank).tiling()


def _ceil_divide(extent: int, count: int) -> int:
    return -(-extent // count)


class _Tiler:
    """Tiles one form. `tiles` holds the lengths so far, and `free` the tiled axes that are not pinned."""

    def __init__(self, number: int, form: Form, host: Host, sizes: Mapping[str, int], pin: TilingPin) -> None:
        self.number, self.form, self.host, self.sizes, self.pin = number, form, host, sizes, pin
        self.extents = form.kernel.extents(sizes)
        self.order = form.kernel.order
        self.tiles = dict.fromkeys(form.schedule.tiled, 1) | dict(pin.tiles)
        self.free = [name for name in self.order if name in self.tiles and name not in pin.tiles]
        ops = (op for nest in form.phases for op in tile_ops_in(nest.body))
        self.computes = [op for op in ops if isinstance(op, Compute)]
        work = self.total_work()
        self.threads = pin.cores or max(1, min(host.cores, work // _WORK_PER_THREAD))
        self.parts = max(1, min(_MAX_PARTS, work // (self.threads * _WORK_PER_PART)))

    def total_work(self) -> int:
        """Estimate the kernel's work, in basic ops on one element."""
        total = 0
        for node in self.form.kernel.nodes:
            axes = node.axes.union(node.over) if isinstance(node, Reduce) else node.axes
            points = math.prod(axis.extent.evaluate(self.sizes) for axis in axes)
            total += points * (_WORK_PER_OP[node.cost] if isinstance(node, Map) else 1)
        return total

    def rank(self) -> tuple[bool, bool, int]:
        """Return a sort key for the form, least for the best, while its tiles are still at their smallest.

        It matters most to fit the cache, then to keep the threads busy, then to go over a row least often.
        """
        schedule = self.form.schedule
        max_tiles = [
            self.extents[name] // (_STREAMING_RUN if name == self.order[-1] else 1) or 1
            for name in schedule.cores
        ]
        is_idle = not schedule.split and math.prod(max_tiles) < self.threads
        return self.footprint() > self.host.ub_bytes, is_idle, {"rows": 0, "split": 2}.get(self.form.name, 1)

    def footprint(self) -> int:
        """Return the bytes of scratch that the current tiles need."""
        tiles = {tile_symbol(name): length for name, length in self.tiles.items()}
        return self.form.footprint({**self.sizes, **tiles, SHARES: self.threads})

    def length(self, name: str) -> int:
        """Return how much of an axis one iteration now covers."""
        return self.tiles.get(name, self.extents[name] if name in self.form.schedule.ub else 1)

    def tiling(self) -> Tiling:
        """Grow the tiles, split them for the threads, and return the result."""
        product = next((each for each in self.computes if each.pipe == "matrix" and each.accumulates), None)
        split_order = self.fit_product(product) if product else self.fit_loops()
        schedule = self.form.schedule
        # A product gets no extra parts, since each smaller tile would pack or read a factor again.
        wanted = self.threads * (1 if product else self.parts)
        if schedule.split:
            self.split_for_threads([schedule.split], wanted)
        else:
            self.split_for_threads([name for name in split_order if name in schedule.cores], wanted)
        iterations = self.trip_count([schedule.split] if schedule.split else schedule.cores)
        shares = (self.pin.shares or min(self.threads, iterations)) if schedule.split else 1
        threads = self.pin.cores or min(self.threads, max(iterations, 1))
        cores = (threads,) * len(self.form.phases)
        return Tiling(self.number, self.tiles, cores, 1, shares, parts=self.parts)

    def fit_loops(self) -> Sequence[str]:
        """Grow the tiles of a kernel with no matrix product. Return the axes, best to split first."""
        views = (view for compute in self.computes for view in compute.reads + compute.writes if view.tensor)
        # The axes along which some tensor is contiguous, although the innermost loop strides through it.
        transposed = [
            axis.name
            for view in views
            if any(axis.name == self.order[-1] for axis in view.position.axes)
            for axis, stride in view.position.terms
            if stride.constant == 1 and axis.name != self.order[-1]
        ]
        inner = self.order[-1:]
        if transposed:
            self.grow(inner, _STRIDED_RUN, self.host.ub_bytes)
            self.grow(transposed[:1], _CACHE_LINE_RUN, self.host.ub_bytes)
        else:
            # However many values are live, the innermost loop needs a few vectors.
            self.grow(inner, _VECTOR_RUN, self.host.ub_bytes)
            self.grow(inner, _MAX_TILE_ELEMENTS, self.footprint() + _SCRATCH_BYTES)
        max_points = _MAX_TILE_ELEMENTS // math.prod(map(self.length, inner))
        self.grow(self.order[:-1], max_points, max(self.footprint(), _SCRATCH_BYTES))
        return self.order

    def fit_product(self, product: Compute) -> Sequence[str]:
        """Grow the tiles of a kernel with a matrix product. Return the axes, best to split first."""
        total = product.writes[0].node
        assert isinstance(total, Reduce)
        kept = [axis for axis in product.axes if axis in total.axes]
        depth = [axis.name for axis in total.over]
        first, second = (factor.axes for factor in row_and_column_factors(total, tuple(kept)))
        rows = [axis.name for axis in kept if axis not in second]
        columns = [axis.name for axis in kept if axis not in first]
        batch = [name for name in self.order if name not in rows + columns + depth]
        most_rows, most_columns = self.product_shape(rows, columns, batch)
        budget = self.host.ub_bytes
        self.grow(columns, most_columns, budget)
        self.grow(depth, _PRODUCT_DEPTH, budget // 2)
        self.grow(rows, min(most_rows, _FEW_PRODUCT_ROWS), _FEW_PRODUCT_ROWS * budget)
        self.grow(rows, most_rows, budget)
        self.grow(depth, math.inf, budget)
        if self.footprint() < _SCRATCH_BYTES // 2:
            self.grow(batch, _MAX_TILE_ELEMENTS, _SCRATCH_BYTES)
        is_wide = math.prod(self.extents[name] for name in columns) >= self.threads * _VECTOR_RUN
        return batch + (columns + rows if is_wide else rows + columns)

    def product_shape(self, rows: list[str], columns: list[str], batch: list[str]) -> tuple[int, int]:
        """Return the rows and the columns of the tile with which the busiest thread ends first."""

        def cut(names: list[str], max_points: int) -> tuple[int, int]:
            before = dict(self.tiles)
            self.grow(names, max_points, math.inf)
            points, count, self.tiles = math.prod(map(self.length, names)), self.trip_count(names), before
            return points, count

        def cost(choice: tuple[tuple[int, int], tuple[int, int]]) -> tuple[bool, int]:
            (height, down), (width, across) = choice
            tiles = _ceil_divide(self.trip_count(batch) * down * across, self.threads)
            vectors = _ceil_divide(width, _VECTOR) * _VECTOR
            is_too_large = 4 * height * width > self.host.ub_bytes // 2
            return is_too_large, tiles * ((height + _PACKING_COST) * vectors + height * _FETCHING_COST)

        all_rows = math.prod(self.extents[name] for name in rows)
        fewest = _ceil_divide(all_rows, _PRODUCT_ROWS)
        counts = dict.fromkeys(fewest * each for each in (1, 2, 4, self.threads))
        heights = [cut(rows, _ceil_divide(all_rows, count)) for count in counts]
        widths = [cut(columns, each) for each in _PRODUCT_COLUMNS]
        (height, _), (width, _) = min(itertools.product(heights, widths), key=cost)
        return height, width

    def grow(self, names: Sequence[str], max_points: float, max_bytes: float) -> None:
        """Lengthen these axes' tiles, innermost first, up to `max_points` together and `max_bytes`."""
        for name in (name for name in reversed(self.free) if name in names):
            others = math.prod(self.length(other) for other in names if other != name)
            low, high = self.tiles[name], int(min(self.extents[name], max_points / others))
            self.tiles[name] = high
            # Binary search for the longest tile that fits.
            while low < high:
                fits = self.footprint() <= max_bytes
                low, high = (self.tiles[name], high) if fits else (low, self.tiles[name] - 1)
                self.tiles[name] = _ceil_divide(low + high, 2)
            self.tiles[name] = self.balanced_length(name, _ceil_divide(self.extents[name], low), low)

    def balanced_length(self, name: str, count: int, max_length: int) -> int:
        """Return a length that cuts an axis into about `count` equal tiles, in whole vectors if innermost."""
        length = _ceil_divide(self.extents[name], count)
        if name != self.order[-1] or count == 1 or max_length < _VECTOR_RUN:
            return length
        return min(_ceil_divide(length, _VECTOR_RUN), max_length // _VECTOR_RUN) * _VECTOR_RUN

    def trip_count(self, names: Sequence[str]) -> int:
        """Return the number of tiles that these axes have together."""
        return math.prod(_ceil_divide(self.extents[name], self.length(name)) for name in names)

    def split_for_threads(self, names: Sequence[str], wanted: int) -> None:
        """Shorten tiles along these axes in turn, until the threads can share the iterations evenly.

        It aims for at least `wanted` iterations. With eight for each thread, an uneven share no longer
        matters.
        """
        for name in (name for name in names if name in self.free and self.threads > 1):
            iterations, along_axis = self.trip_count(names), self.trip_count([name])
            if iterations >= 8 * self.threads or (iterations >= wanted and iterations % self.threads == 0):
                return
            count = max(along_axis, _ceil_divide(wanted, iterations // along_axis))
            count += next(
                more
                for more in range(self.threads)
                if (count + more) * (iterations // along_axis) % self.threads == 0
            )
            min_length = min(self.tiles[name], _VECTOR_RUN) if name == self.order[-1] else 1
            self.tiles[name] = max(min_length, self.balanced_length(name, count, self.tiles[name]))
