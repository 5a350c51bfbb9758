"""Tiling on the host, by rule: tiles that stay in cache, and enough of them for the threads."""

import math
from collections.abc import Mapping, Sequence

from kernels.device.chip import Host
from kernels.schedule.kernel import Map, Reduce
from kernels.schedule.lowering import Form
from kernels.schedule.nest import Compute, work_in
from kernels.schedule.schedule import SHARES, tile_symbol
from kernels.tiling.tiling import Tiling, TilingPin, allows, check_pin

# Work is counted in simple ops on one element. A thread is worth calling for about two microseconds of it.
_WORK_OF_A_THREAD = 1 << 16
_WORK_OF_OPS = {"basic": 1, "divide": 4, "special": 16}

# A thread that falls behind can hand over a part, but parts that change threads leave their cache behind.
_WORK_OF_A_PART = 1 << 21
_MOST_PARTS = 16

# Values that pass from loop to loop should stay in the first-level cache.
_SCRATCH_BYTES = 16 << 10
_MOST_ELEMENTS = 16 << 10

# In elements: a few vectors, a few cache lines, and a run that is long enough to stream from memory.
_VECTORS = 64
_RUN = 256
_STREAM = 4096

# Along a transposed tensor each element is in a cache line of its own, and those often share a set.
_STRIDED_RUN = 16

# A product packs its columns once for all the rows of a tile, so a few rows are worth overflowing the cache.
_PRODUCT_COLUMNS = 128
_PRODUCT_ROWS = 512
_PRODUCT_DEPTH = 256
_FEW_PRODUCT_ROWS = 48


def host_tiling(forms: Sequence[Form], host: Host, sizes: Mapping[str, int], pin: TilingPin) -> Tiling:
    check_pin(forms, pin, host)
    tilers = [
        _Tiler(number, form, host, sizes, pin) for number, form in enumerate(forms) if allows(pin, form)
    ]
    return min(tilers, key=_Tiler.rank).tiling()


def _ceil_divide(extent: int, count: int) -> int:
    return -(-extent // count)


class _Tiler:
    """For one form. `tiles` start at one element and grow."""

    def __init__(self, number: int, form: Form, host: Host, sizes: Mapping[str, int], pin: TilingPin) -> None:
        self.number, self.form, self.host, self.sizes, self.pin = number, form, host, sizes, pin
        self.extents = form.kernel.extents(sizes)
        self.order = form.kernel.order
        self.tiles = dict.fromkeys(form.schedule.tiled, 1) | dict(pin.tiles)
        self.free = [name for name in self.order if name in self.tiles and name not in pin.tiles]
        works = (work for nest in form.phases for work in work_in(nest.body))
        self.computes = [work for work in works if isinstance(work, Compute)]
        work = self.work()
        self.threads = pin.cores or max(1, min(host.cores, work // _WORK_OF_A_THREAD))
        self.parts = max(1, min(_MOST_PARTS, work // (self.threads * _WORK_OF_A_PART)))

    def work(self) -> int:
        total = 0
        for node in self.form.kernel.nodes:
            axes = node.axes.union(node.over) if isinstance(node, Reduce) else node.axes
            points = math.prod(axis.extent.evaluate(self.sizes) for axis in axes)
            total += points * (_WORK_OF_OPS[node.cost] if isinstance(node, Map) else 1)
        return total

    def rank(self) -> tuple[bool, bool, int]:
        """The best form fits the cache, then keeps the threads busy, then goes over a row least often."""
        schedule = self.form.schedule
        pieces = [
            self.extents[name] // (_STREAM if name == self.order[-1] else 1) or 1 for name in schedule.cores
        ]
        is_idle = not schedule.split and math.prod(pieces) < self.threads
        return self.footprint() > self.host.ub_bytes, is_idle, {"rows": 0, "split": 2}.get(self.form.name, 1)

    def footprint(self) -> int:
        tiles = {tile_symbol(name): length for name, length in self.tiles.items()}
        return self.form.footprint({**self.sizes, **tiles, SHARES: self.threads})

    def length(self, name: str) -> int:
        return self.tiles.get(name, self.extents[name] if name in self.form.schedule.ub else 1)

    def tiling(self) -> Tiling:
        product = next((each for each in self.computes if each.pipe == "matrix" and each.accumulates), None)
        cut = self.fit_product(product) if product else self.fit_loops()
        schedule = self.form.schedule
        # A product's smaller tiles would each pack or read a factor again.
        wanted = self.threads * (1 if product else self.parts)
        if schedule.split:
            self.divide([schedule.split], wanted)
        else:
            self.divide([name for name in cut if name in schedule.cores], wanted)
        passes = self.passes([schedule.split] if schedule.split else schedule.cores)
        shares = (self.pin.shares or min(self.threads, passes)) if schedule.split else 1
        threads = self.pin.cores or min(self.threads, max(passes, 1))
        cores = (threads,) * len(self.form.phases)
        return Tiling(self.number, self.tiles, cores, 1, shares, parts=self.parts)

    def fit_loops(self) -> Sequence[str]:
        """Returns the axes in the order in which they are best cut for the threads."""
        views = (view for compute in self.computes for view in compute.reads + compute.writes if view.tensor)
        across = [
            axis.name
            for view in views
            if any(axis.name == self.order[-1] for axis in view.position.axes)
            for axis, stride in view.position.terms
            if stride.constant == 1 and axis.name != self.order[-1]
        ]
        inner = self.order[-1:]
        if across:
            self.grow(inner, _STRIDED_RUN, self.host.ub_bytes)
            self.grow(across[:1], _RUN, self.host.ub_bytes)
        else:
            # However many values are live, the innermost loop needs a few vectors.
            self.grow(inner, _VECTORS, self.host.ub_bytes)
            self.grow(inner, _MOST_ELEMENTS, self.footprint() + _SCRATCH_BYTES)
        most = _MOST_ELEMENTS // math.prod(map(self.length, inner))
        self.grow(self.order[:-1], most, max(self.footprint(), _SCRATCH_BYTES))
        return self.order

    def fit_product(self, product: Compute) -> Sequence[str]:
        total = product.writes[0].node
        assert isinstance(total, Reduce)
        kept = [axis for axis in product.axes if axis in total.axes]
        depth = [axis.name for axis in total.over]
        first, second = sorted((factor.axes for factor in total.operands), key=lambda axes: kept[-1] in axes)
        rows = [axis.name for axis in kept if axis not in second]
        columns = [axis.name for axis in kept if axis not in first]
        budget = self.host.ub_bytes
        self.grow(columns, _PRODUCT_COLUMNS, budget)
        self.grow(depth, _PRODUCT_DEPTH, budget // 2)
        self.grow(rows, _FEW_PRODUCT_ROWS, _FEW_PRODUCT_ROWS * budget)
        self.grow(rows, _PRODUCT_ROWS, budget)
        self.grow(depth, math.inf, budget)
        self.grow(self.order, _MOST_ELEMENTS * _VECTORS, max(self.footprint(), _SCRATCH_BYTES))
        is_wide = math.prod(self.extents[name] for name in columns) >= self.threads * _VECTORS
        batch = [name for name in self.order if name not in rows + columns]
        return batch + (columns + rows if is_wide else rows + columns)

    def grow(self, names: Sequence[str], most_points: float, most_bytes: int) -> None:
        """Innermost first, up to so many points in these axes' tiles, and so many bytes of scratch."""
        for name in (name for name in reversed(self.free) if name in names):
            others = math.prod(self.length(other) for other in names if other != name)
            low, high = self.tiles[name], int(min(self.extents[name], most_points / others))
            self.tiles[name] = high
            while low < high:
                fits = self.footprint() <= most_bytes
                low, high = (self.tiles[name], high) if fits else (low, self.tiles[name] - 1)
                self.tiles[name] = _ceil_divide(low + high, 2)
            self.tiles[name] = self.evened(name, _ceil_divide(self.extents[name], low), low)

    def evened(self, name: str, count: int, most: int) -> int:
        """A length that cuts the axis into about `count` like tiles, of whole vectors if it is innermost."""
        length = _ceil_divide(self.extents[name], count)
        if name != self.order[-1] or count == 1 or most < _VECTORS:
            return length
        return min(_ceil_divide(length, _VECTORS), most // _VECTORS) * _VECTORS

    def passes(self, names: Sequence[str]) -> int:
        return math.prod(_ceil_divide(self.extents[name], self.length(name)) for name in names)

    def divide(self, names: Sequence[str], wanted: int) -> None:
        """Shortens tiles until the threads can share the passes evenly."""
        for name in (name for name in names if name in self.free and self.threads > 1):
            passes, own = self.passes(names), self.passes([name])
            if passes >= 8 * self.threads or (passes >= wanted and passes % self.threads == 0):
                return
            count = max(own, _ceil_divide(wanted, passes // own))
            count += next(
                more for more in range(self.threads) if (count + more) * (passes // own) % self.threads == 0
            )
            least = min(self.tiles[name], _VECTORS) if name == self.order[-1] else 1
            self.tiles[name] = max(least, self.evened(name, count, self.tiles[name]))
