"""Reads a form's footprint and cycles off its nests, for a whole grid of tilings at once.

Every quantity here is a number, or an array that broadcasts over the grid. Instruction times are the
simulator's; how the pipes overlap is estimated.
"""

import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernels.device.chip import Chip
from kernels.ir.sizes import INTEGER_FUNCTIONS, ONE, ZERO, Size
from kernels.schedule.affine import Axis
from kernels.schedule.forms import Form
from kernels.schedule.nest import Block, Compute, Copy, Loop, Nest, work_in
from kernels.schedule.schedule import SHARES, UNIT

Grid = Any


def _floor_divide(dividend: Grid, divisor: Grid) -> Grid:
    if isinstance(dividend, np.ndarray) and isinstance(divisor, int) and divisor:
        return np.floor(dividend / divisor)
    return INTEGER_FUNCTIONS["//"](dividend, divisor)


_FUNCTIONS = {"//": _floor_divide, "min": np.minimum, "max": np.maximum}


def _greatest(values: Iterable[Grid]) -> Grid:
    return functools.reduce(np.maximum, values)


@dataclass(frozen=True)
class Estimate:
    """`ub_bytes` is at the chosen `depth`, and `rows` is the largest count on a copy's outer axes."""

    cycles: Grid
    ub_bytes: Grid
    rows: Grid
    depth: Grid
    cores: tuple[Grid, ...]


def estimate(
    form: Form, chip: Chip, values: Mapping[str, Grid], most_cores: Grid, buffers: int | None
) -> Estimate:
    """`values` holds the sizes, tile lengths and shares. Queues are as deep as fits, unless pinned."""
    phases = [_Phase(nest, chip, values) for nest in form.phases]
    single = _greatest(phase.footprint(1) for phase in phases)
    double = _greatest(phase.footprint(2) for phase in phases)
    deep = np.asarray(buffers == 2) if buffers else (double <= chip.ub_bytes) & (chip.queue_depth > 1)
    cycles = sum(phase.cycles(most_cores, deep) for phase in phases)
    rows = _greatest(phase.rows() for phase in phases)
    return Estimate(
        cycles, np.where(deep, double, single), rows, 1 + deep, tuple(phase.cores for phase in phases)
    )


@dataclass(frozen=True)
class _Time:
    """How long each pipe is busy, and the time from start to end."""

    busy: dict[str, Grid]
    span: Grid


class _Phase:
    def __init__(self, nest: Nest, chip: Chip, values: Mapping[str, Grid]) -> None:
        self.nest = nest
        self.chip = chip
        self.value = functools.cache(lambda size: size.evaluate(values, _FUNCTIONS))
        self.passes = functools.cache(lambda axis: np.ceil(self.value(axis.extent) / self.tile(axis)))
        self.longest = functools.cache(lambda axis: np.minimum(self.tile(axis), self.value(axis.extent)))
        self.cores: Grid = 1
        self.copy_rate: Grid = 1
        self.deep: Grid = False

    def tile(self, axis: Axis) -> Grid:
        return self.value(self.nest.schedule.tile(axis))

    def footprint(self, depth: int) -> Grid:
        return sum(self.value(slot.bytes) * (1 if slot.depth == ONE else depth) for slot in self.nest.slots)

    def rows(self) -> Grid:
        copies = (work for work in work_in(self.nest.body) if isinstance(work, Copy) and not work.nddma)
        return _greatest([1, *map(self.longest, {axis for copy in copies for axis in copy.axes[:-1]})])

    def cycles(self, most_cores: Grid, deep: Grid) -> Grid:
        loops = [
            statement for statement in self.nest.body if isinstance(statement, Loop) and statement.spread
        ]
        work = _greatest([1, *(math.prod(map(self.passes, loop.axes)) for loop in loops)])
        self.cores = np.minimum(work, most_cores)
        self.copy_rate = np.minimum(self.chip.copy_bytes_per_cycle, self.chip.gm_bytes_per_cycle / self.cores)
        self.deep = deep
        return self.cores * self.chip.launch_cycles + self.block(self.nest.body, {}).span

    def block(self, block: Block, counts: Mapping[Axis, Grid]) -> _Time:
        """`counts` holds the length of each open loop's tile."""
        busy: dict[str, Grid] = {}
        span: Grid = 0
        for statement in block:
            if isinstance(statement, Loop):
                time = self.loop(statement, counts)
            elif isinstance(statement, Copy | Compute):
                cycles = self.work(statement, counts)
                time = _Time({statement.pipe: cycles}, cycles)
            else:
                continue
            span = span + time.span
            busy |= {
                pipe: busy[pipe] + cycles if pipe in busy else cycles for pipe, cycles in time.busy.items()
            }
        return _Time(busy, span)

    def loop(self, loop: Loop, outer: Mapping[Axis, Grid]) -> _Time:
        passes = math.prod(map(self.passes, loop.axes))
        if loop.spread or loop.share:
            # The slowest core has full tiles.
            counts = {axis: self.longest(axis) for axis in loop.axes}
            passes = np.ceil(passes / (self.cores if loop.spread else self.value(Size.symbol(SHARES))))
        else:
            counts = {axis: self.value(axis.extent) / np.maximum(passes, 1) for axis in loop.axes}
        body = self.block(loop.body, {**outer, **counts})
        # With one buffer to a queue, a copy cannot overlap the computation next to it.
        computing = body.busy.get("vector", 0) + body.busy.get("matrix", 0)
        waiting = computing + np.maximum(body.busy.get("load", 0), body.busy.get("store", 0))
        interval = np.where(self.deep, _greatest(body.busy.values()), waiting)
        span = np.minimum(passes, 1) * (body.span + (passes - 1) * interval)
        return _Time({pipe: cycles * passes for pipe, cycles in body.busy.items()}, span)

    def work(self, work: Copy | Compute, counts: Mapping[Axis, Grid]) -> Grid:
        def count(axis: Axis) -> Grid:
            return counts[axis] if axis in counts else self.value(axis.extent)

        *outer, run = map(count, work.axes or (UNIT,))
        cycles = self.copy(work, outer, run) if isinstance(work, Copy) else self.compute(work, outer, run)
        return math.prod(map(count, work.peeled)) * cycles if work.peeled else cycles

    def copy(self, copy: Copy, outer: list[Grid], run: Grid) -> Grid:
        chip, width = self.chip, copy.access.dtype.bytes
        stride = copy.access.position.stride(copy.axes[-1]) if copy.nddma else ONE
        if self.value(stride) == 1:
            bursts = run * (width / chip.burst_bytes)
            row = (
                2 * np.ceil(bursts) - np.floor(bursts) if copy.pipe == "store" else np.ceil(bursts)
            ) * chip.burst_bytes
        else:
            row = run * (width if stride == ZERO else chip.nddma_element_bytes)
        return chip.copy_startup_cycles + math.prod(outer, start=row) / self.copy_rate

    def compute(self, compute: Compute, outer: list[Grid], run: Grid) -> Grid:
        chip = self.chip
        widths = [view.node.dtype.bytes for view in compute.reads + compute.writes]
        if compute.pipe == "matrix":
            blocks = math.prod(np.ceil(count / chip.matrix_side) for count in (*outer, run))
            return chip.matrix_startup_cycles + blocks * math.ceil(widths[0] / 2)
        each = len(widths) * chip.operand_cycles + compute.shuffles * chip.shuffle_cycles
        each += sum(getattr(chip, f"{cost}_cycles") for cost in compute.costs)
        beats = np.ceil(run * (max(widths) / chip.vector_bytes))
        return chip.vector_startup_cycles + math.prod(outer, start=beats * each)
