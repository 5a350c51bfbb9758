"""Predicts a form's cycles, UB footprint and GM traffic from its loop nests.

One iteration of each loop is timed as the simulator would time it, with a clock for each pipe. Later
iterations are assumed to follow at a steady interval, as in a software pipeline. The costs of single
instructions must agree with `cycles_of` in the simulator's `copy.c` and `compute.c`.

Every quantity is a NumPy array over a whole grid of tilings, so one walk of a nest evaluates them all.
"""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernels.device.hardware import Chip
from kernels.ir.sizes import INTEGER_FUNCTIONS, ONE, Size
from kernels.schedule.affine import Axis
from kernels.schedule.nest import (
    Block,
    Buffer,
    Compute,
    Copy,
    Form,
    Loop,
    Nest,
    QueueOp,
    Slot,
    buffers_of,
    tile_ops_in,
)
from kernels.schedule.schedule import SHARES, UNIT
from kernels.tiling.tiling import Tiling

# A number, or a NumPy array that broadcasts over a grid of tilings, with one dimension for each symbol.
Grid = Any


def _floor_divide(dividend: Grid, divisor: Grid) -> Grid:
    if isinstance(dividend, np.ndarray) and isinstance(divisor, int) and divisor:
        return np.floor(dividend / divisor)
    return INTEGER_FUNCTIONS["//"](dividend, divisor)


def _ceil_log(number: Grid, base: int) -> Grid:
    return np.ceil(np.log2(np.maximum(number, 1)) / math.log2(base))


_FUNCTIONS: Mapping[str, Any] = {"//": _floor_divide, "min": np.minimum, "max": np.maximum, "log": _ceil_log}


def greatest(values: Iterable[Grid]) -> Grid:
    """Return the elementwise maximum."""
    return functools.reduce(np.maximum, values)


def product(values: Iterable[Grid]) -> Grid:
    """Return the elementwise product, or 1 if there are no values."""
    factors = iter(values)
    return functools.reduce(np.multiply, factors, next(factors, 1))


class SizeValues(dict[Size, Grid]):
    """Evaluates symbolic sizes over a grid on first lookup, and caches the results."""

    def __init__(self, symbols: Mapping[str, Grid]) -> None:
        self._symbols = symbols

    def __missing__(self, size: Size) -> Grid:
        self[size] = value = size.evaluate(self._symbols, _FUNCTIONS)
        return value


@dataclass(frozen=True)
class Estimate:
    """The predictions for each tiling of a grid."""

    cycles: Grid
    # The footprint at the chosen `depth`.
    ub_bytes: Grid
    # The largest count on any plain copy's outer axes.
    rows: Grid
    depth: Grid
    # The cores that each phase uses.
    cores: tuple[Grid, ...]


def estimate(
    form: Form, chip: Chip, symbols: Mapping[str, Grid], max_cores: Grid, buffers: int | None
) -> Estimate:
    """Predict a form's cycles and resources for a grid of tilings.

    `symbols` holds the sizes, tile lengths and shares. Queues are double-buffered wherever that fits, unless
    `buffers` pins their depth.
    """
    values = SizeValues(symbols)
    single, double = (
        greatest(per_phase)
        for per_phase in zip(*(_footprints(nest, values) for nest in form.phases), strict=True)
    )
    deep = np.asarray(buffers == 2) if buffers else (double <= chip.ub_bytes) & (chip.queue_depth > 1)
    depth = 1.0 + deep
    phases = [_PhaseModel(nest, chip, values, max_cores, depth) for nest in form.phases]
    rows = greatest([1, *(count for phase in phases for count in phase.row_counts())])
    cycles = sum(phase.cycles() for phase in phases)
    return Estimate(
        cycles, np.where(deep, double, single), rows, depth, tuple(phase.cores for phase in phases)
    )


def _footprints(nest: Nest, values: SizeValues) -> tuple[Grid, Grid]:
    """Return a nest's bytes of UB with single buffering, and with double buffering."""
    fixed = sum(values[slot.bytes] for slot in nest.slots if slot.depth == ONE)
    queued = sum(values[slot.bytes] for slot in nest.slots if slot.depth != ONE)
    return fixed + queued, fixed + 2 * queued


@dataclass
class _Timeline:
    """The timing of one run through a block, in cycles from its start."""

    # How long each pipe works, and when it finishes.
    busy: dict[str, Grid] = field(default_factory=dict)
    clocks: dict[str, Grid] = field(default_factory=dict)
    # How long each queue's buffers are in use.
    held: dict[Slot, Grid] = field(default_factory=dict)
    # When each buffer was first written.
    first_write: dict[Buffer, Grid] = field(default_factory=dict)
    # Which pipe touched each buffer last, and when it finished.
    last_access: dict[Buffer, tuple[str, Grid]] = field(default_factory=dict)


def _add(sums: dict[Any, Grid], key: Any, amount: Grid) -> None:
    sums[key] = sums[key] + amount if key in sums else amount


class _PhaseModel:
    """The cost model for one phase. It uses no more cores than a parallel loop has iterations."""

    def __init__(self, nest: Nest, chip: Chip, values: SizeValues, max_cores: Grid, depth: Grid) -> None:
        self.nest, self.chip, self.values, self.depth = nest, chip, values, depth
        loops = [
            statement for statement in nest.body if isinstance(statement, Loop) and statement.is_parallel
        ]
        self.cores = np.minimum(
            greatest([1, *(product(map(self.trip_count, loop.axes)) for loop in loops)]), max_cores
        )
        # A core copies at its own rate, or at its share of GM's bandwidth if that is less.
        self.cycles_per_byte = np.maximum(1 / chip.copy_bytes_per_cycle, self.cores / chip.gm_bytes_per_cycle)

    def trip_count(self, axis: Axis) -> Grid:
        return np.ceil(self.values[axis.extent] / self.values[self.nest.schedule.tile(axis)])

    def full_tile(self, axis: Axis) -> Grid:
        return np.minimum(self.values[self.nest.schedule.tile(axis)], self.values[axis.extent])

    def last_tile(self, axis: Axis) -> Grid:
        return self.values[axis.extent] - (self.trip_count(axis) - 1) * self.full_tile(axis)

    def row_counts(self) -> list[Grid]:
        """Return the counts that the chip's `copy_rows` limits: those of plain copies' outer axes."""
        copies = (op for op in tile_ops_in(self.nest.body) if isinstance(op, Copy) and not op.nddma)
        return list(map(self.full_tile, {axis for copy in copies for axis in copy.axes[:-1]}))

    def cycles(self) -> Grid:
        """Return the cycles until the last core to start has finished."""
        return self.cores * self.chip.launch_cycles + greatest(self.block(self.nest.body, {}).clocks.values())

    def block(self, block: Block, counts: Mapping[Axis, Grid]) -> _Timeline:
        """Time one run through a block. `counts` holds the tile length of each open loop."""
        timeline = _Timeline()
        for statement in block:
            if isinstance(statement, Loop):
                self.loop(statement, counts, timeline)
            elif not isinstance(statement, QueueOp):
                self.tile_op(statement, counts, timeline)
            elif statement.action == "release" and self.nest.allocation[statement.buffer].depth != ONE:
                _, last_access = timeline.last_access[statement.buffer]
                held = last_access - timeline.first_write[statement.buffer]
                _add(timeline.held, self.nest.allocation[statement.buffer], held)
        return timeline

    def tile_op(self, op: Copy | Compute, counts: Mapping[Axis, Grid], timeline: _Timeline) -> None:
        """Add an instruction to the timeline. It starts when its pipe is free and its operands are ready."""

        def count(axis: Axis) -> Grid:
            return counts[axis] if axis in counts else self.values[axis.extent]

        lengths, pipe = [count(axis) for axis in op.axes or (UNIT,)], op.pipe
        if isinstance(op, Copy):
            cycles = copy_cycles(op, lengths, self.chip, self.values, self.cycles_per_byte)
            if pipe == "store" and op.axes and op.axes[-1] in counts:
                # A last tile that ends inside a burst can take longer to store than a full tile.
                lengths[-1] = self.last_tile(op.axes[-1])
                cycles = np.maximum(
                    cycles, copy_cycles(op, lengths, self.chip, self.values, self.cycles_per_byte)
                )
        else:
            cycles = compute_cycles(op, lengths, self.chip)
        cycles = product([*map(count, op.peeled), cycles])
        # Operands are loaded in the order in which they are read, so only the last from each pipe matters.
        waits = dict(
            timeline.last_access[buffer] for buffer in buffers_of(op.reads) if buffer in timeline.last_access
        )
        if pipe in timeline.clocks:
            waits[pipe] = timeline.clocks[pipe]
        start = greatest(waits.values()) if waits else 0
        end = timeline.clocks[pipe] = start + cycles
        _add(timeline.busy, pipe, cycles)
        for buffer in buffers_of(op.writes):
            timeline.first_write.setdefault(buffer, start)
        for buffer in buffers_of(op.reads + op.writes):
            timeline.last_access[buffer] = pipe, end

    def loop(self, loop: Loop, outer: Mapping[Axis, Grid], timeline: _Timeline) -> None:
        """Add a loop to the timeline, by timing one iteration and extrapolating.

        Iterations start as often as the busiest pipe, or the queue that is held longest, allows.
        """
        total = iterations = product(map(self.trip_count, loop.axes))
        if loop.is_parallel or loop.share:
            # The slowest core has full tiles.
            counts = {axis: self.full_tile(axis) for axis in loop.axes}
            iterations = np.ceil(
                total / (self.cores if loop.is_parallel else self.values[Size.symbol(SHARES)])
            )
        else:
            # One core runs every iteration, so take the average tile.
            counts = {axis: self.values[axis.extent] / np.maximum(iterations, 1) for axis in loop.axes}
        body = self.block(loop.body, {**outer, **counts})
        turnaround = greatest(body.held.values()) / self.depth if body.held else 0
        interval = greatest([*body.busy.values(), turnaround])
        last_start = timeline.clocks.get("load", 0) + np.maximum(iterations - 1, 0) * interval
        if loop.is_parallel and loop.axes:
            # The cores that start last have one iteration fewer, if the iterations do not divide evenly.
            last_start = last_start - np.minimum(
                (iterations * self.cores - total) * self.chip.launch_cycles, interval
            )
        for pipe, cycles in body.busy.items():
            busy, end = cycles * iterations, last_start + body.clocks[pipe]
            if pipe == "load":
                # The next loop's first load will want a buffer of the same queues.
                timeline.clocks[pipe] = np.maximum(end, last_start + turnaround)
            else:
                timeline.clocks[pipe] = (
                    np.maximum(end, timeline.clocks[pipe] + busy) if pipe in timeline.clocks else end
                )
            _add(timeline.busy, pipe, busy)
        for slot, held in body.held.items():
            _add(timeline.held, slot, held * iterations)
        for op in tile_ops_in(loop.body):
            for buffer in filter(timeline.last_access.__contains__, buffers_of(op.reads + op.writes)):
                timeline.last_access[buffer] = op.pipe, timeline.clocks[op.pipe]


def copy_cycles(
    copy: Copy, counts: Sequence[Grid], chip: Chip, values: SizeValues, cycles_per_byte: Grid
) -> Grid:
    """Return the cycles of one copy, whose axes have these counts."""
    *rows, run = counts
    width = copy.access.dtype.bytes
    stride = copy.access.position.stride(copy.axes[-1]) if copy.nddma else ONE
    if values[stride] == 1:
        bursts = run * (width / chip.burst_bytes)
        # A store that ends inside a burst pays for one more.
        charged = 2 * np.ceil(bursts) - np.floor(bursts) if copy.pipe == "store" else np.ceil(bursts)
        row_bytes = charged * chip.burst_bytes
    else:
        row_bytes = run * (width if values[stride] == 0 else chip.nddma_element_bytes)
    return chip.copy_startup_cycles + product([row_bytes, *rows, cycles_per_byte])


def compute_cycles(compute: Compute, counts: Sequence[Grid], chip: Chip) -> Grid:
    """Return the cycles of one vector or matrix instruction, whose axes have these counts."""
    widths = [view.node.dtype.bytes for view in compute.reads + compute.writes]
    if compute.pipe == "matrix":
        blocks = [np.ceil(count / chip.matrix_side) for count in counts]
        return chip.matrix_startup_cycles + product([math.ceil(widths[0] / 2), *blocks])
    *rows, run = counts
    per_beat = len(widths) * chip.operand_cycles + (chip.shuffle_cycles if compute.shuffles else 0)
    per_beat += sum(getattr(chip, f"{cost}_cycles") for cost in compute.costs)
    beats = np.ceil(run * (max(widths) / chip.vector_bytes))
    if compute.sorts:
        beats = beats * np.maximum(_ceil_log(run, 2), 1)
    return chip.vector_startup_cycles + product([beats * per_beat, *rows])


def gm_bytes(form: Form, tiling: Tiling, sizes: Mapping[str, int]) -> float:
    """Return the bytes that a form moves to and from GM under a tiling. Padding counts as if it were read."""
    symbols = {**sizes, **tiling.symbols}
    phases = zip(form.phases, tiling.cores, strict=True)
    return sum(_bytes_moved(nest, nest.body, (), cores, symbols) for nest, cores in phases)


def _bytes_moved(
    nest: Nest, block: Block, loops: tuple[Loop, ...], cores: int, symbols: Mapping[str, int]
) -> float:
    """Return the GM traffic of a block that lies inside `loops`, over all iterations and cores."""
    total = 0.0
    for statement in block:
        if isinstance(statement, Loop):
            total += _bytes_moved(nest, statement.body, (*loops, statement), cores, symbols)
        elif isinstance(statement, Copy):
            access = statement.access
            once = access.dtype.bytes * math.prod(axis.extent.evaluate(symbols) for axis in access.axes)
            # A copy is repeated in each iteration of a loop that it does not vary along.
            repeats = math.prod(
                math.ceil(axis.extent.evaluate(symbols) / max(1, nest.schedule.tile(axis).evaluate(symbols)))
                for loop in loops
                for axis in loop.axes
                if axis not in access.axes
            )
            shares = math.prod(loop.share.extent.evaluate(symbols) for loop in loops if loop.share)
            # Outside a parallel loop, every core makes the copy.
            total += once * repeats / shares * (1 if any(loop.is_parallel for loop in loops) else cores)
    return total
