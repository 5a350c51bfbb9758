"""Lowers a sort whose rows are longer than a tile, as an external merge sort in three phases.

1. Each tile of keys is computed, sorted in UB, and stored in a workspace.
2. One core takes each row. It merges neighbouring sorted runs into a second workspace, and back, and each
   such pass doubles their length. So a row of n keys costs n log n.
3. The rest of the kernel runs, with the sorted keys loaded from the workspace.

A merge streams: to make the next tile, it loads a tile's worth of keys from where it has got to in each run.
"""

import dataclasses

from kernels.ir.dtypes import I64, U64
from kernels.ir.sizes import ONE, Size, ceil_log, dense_strides, product
from kernels.schedule.affine import Affine, Axis
from kernels.schedule.kernel import Constant, Kernel, Load, Lookup, Node, Sort, Store, Tensor
from kernels.schedule.lower import NestBuilder, lower
from kernels.schedule.nest import Compute, Nest
from kernels.schedule.rules.indexing import IterationSpace
from kernels.schedule.rules.node_factory import NodeFactory
from kernels.schedule.schedule import Schedule
from kernels.schedule.target import LoweringTarget


def merge_sort_phases(kernel: Kernel, sort: Sort, schedule: Schedule, backend: LoweringTarget) -> list[Nest]:
    """Return the loop nests of the three phases."""
    *rows, along = kernel.in_order(sort.over)
    tile = schedule.tile(along)
    # A merge may load or store a whole tile from anywhere in a row, so a spare tile follows each.
    shape = (*(axis.extent for axis in rows), along.extent + tile)
    workspaces = [Tensor(f"runs{number}", U64, "workspace", product(shape)) for number in range(2)]
    row_start = Affine.build(zip(rows, dense_strides(shape)[:-1], strict=True))
    position = row_start + Affine.of(along)

    first = Kernel(kernel.order, (Store(U64, (sort,), workspaces[0], position, sort.over),))
    last = kernel.rewrite(lambda node: node, replacing={sort: Load(U64, (), workspaces[0], position)})
    merges = _Merges(rows, along.extent, tile, row_start, backend).nest(workspaces)
    return [lower(backend.layouts(first, schedule)), merges, lower(backend.layouts(last, schedule))]


class _Merges:
    """Builds the second phase, for rows of `length` keys that start at `row_start` in each workspace."""

    def __init__(
        self, rows: list[Axis], length: Size, tile: Size, row_start: Affine, backend: LoweringTarget
    ) -> None:
        self.rows, self.length, self.tile, self.row_start = rows, length, tile, row_start
        # Each round makes two passes, so that the keys end where they began.
        self.round = Axis("round", ceil_log(length.ceil_divide(tile), 4))
        self.block, self.lane = Axis("block", length.ceil_divide(tile)), Axis("lane", tile)
        order = tuple(axis.name for axis in (*rows, self.round, self.block, self.lane))
        schedule = Schedule(ub=order[-1:], tiled=(), cores=order[: len(rows)], loops=order)
        self.layouts = backend.layouts(Kernel(order, ()), schedule)
        self.builder = NestBuilder(self.layouts)
        self.nodes = NodeFactory(IterationSpace({}), {}, {})

    def nest(self, workspaces: list[Tensor]) -> Nest:
        builder = self.builder
        builder.open_axes |= {self.lane}
        with builder.loop(self.rows, is_parallel=True):
            for workspace in workspaces:
                self.store(Constant(U64, (), U64.highest), workspace, Affine() + self.length)
            with builder.loop([self.round]):
                self.merge_pass(Affine.of(self.round) * 2, *workspaces)
                self.merge_pass(Affine.of(self.round) * 2 + 1, *reversed(workspaces))
        return Nest(self.layouts.schedule, tuple(builder.block))

    def store(self, keys: Node, workspace: Tensor, start: Affine) -> None:
        position = self.row_start + start + Affine.of(self.lane)
        self.builder.emit_pieces([Store(U64, (keys,), workspace, position, (*self.rows, self.lane))])

    def merge_pass(self, level: Affine, source: Tensor, target: Tensor) -> None:
        """Merge each pair of runs of 2 ** `level` tiles."""
        builder, op, number = self.builder, self.nodes.map, self.nodes.counter
        # How many keys of the pair's first run have been merged. The rest of those done came from the second.
        carried = self.layouts.new_view(Constant(I64, (), 0))
        builder.block.append(Compute(axes=(), writes=(carried,)))
        with builder.loop([self.block]):
            before = Node(I64, ())
            builder.available[before] = dataclasses.replace(carried, node=before)
            run = op("shift_left", number(self.tile), number(level))
            here = number(Affine.of(self.block) * self.tile)
            done = op("remainder", here, op("add", run, run))
            taken = op("where", done, before, self.nodes.constant(0, I64))
            start = op("sub", here, done)
            middle = op("add", start, run)
            windows = [
                self.window(source, op("add", start, taken), middle),
                self.window(source, op("add", middle, op("sub", done, taken)), op("add", middle, run)),
            ]
            builder.materialize(windows)
            merged, count = Node(U64, tuple(windows)), Node(I64, ())
            writes = tuple(map(self.layouts.new_view, (merged, count), ((self.lane,), ())))
            builder.block.append(
                Compute(axes=(self.lane,), reads=builder.views(windows), writes=writes, routine="merge")
            )
            builder.available |= {merged: writes[0], count: writes[1]}
            self.store(merged, target, Affine.of(self.block) * self.tile)
            builder.materialize([after := op("add", taken, count)])
            builder.block.append(
                self.layouts.move(builder.views([after]), dataclasses.replace(carried, node=after), ())
            )

    def window(self, source: Tensor, start: Node, end: Node) -> Node:
        """Return a tile of keys from `start`, with the highest key in place of those past the run's `end`."""
        op, number = self.nodes.map, self.nodes.counter
        index, lanes = op("minimum", start, number(self.length)), Affine.of(self.lane)
        keys = Load(U64, (index,), source, self.row_start + lanes, lookup=Lookup(self.length + 1, ONE))
        left = op("sub", op("minimum", end, number(self.length)), start)
        return op("where", op("lt", number(lanes), left), keys, self.nodes.constant(U64.highest, U64))
