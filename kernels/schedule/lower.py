"""The one lowering, from Kernel to Nest. Each value sits in the outermost loop that binds its axes."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from kernels.schedule.affine import Axis
from kernels.schedule.kernel import Constant, Counter, Kernel, Load, Node, Reduce, Store, Tensor
from kernels.schedule.layout import Layouts
from kernels.schedule.nest import Compute, Loop, Nest, Pipe, Statement, View
from kernels.schedule.schedule import Schedule
from kernels.schedule.sweeps import ReductionLoop, find_reduction_loops


def lower(layouts: Layouts) -> Nest:
    """Return the loop nest for the kernel and the schedule of `layouts`."""
    kernel, schedule = layouts.kernel, layouts.schedule
    builder = _NestBuilder(kernel, schedule, layouts)
    builder.emit_parallel_loops([store for store in kernel.stores if store not in builder.deferred])
    remaining, builder.deferred = builder.deferred, []
    builder.emit_parallel_loops(remaining)
    return Nest(schedule, tuple(builder.block))


class _NestBuilder:
    """`bound` are the axes whose loops are open, and `ready` the nodes whose tiles are in UB there.

    `waiting` are the stores that are to be written in a reduction's loops, if it runs just once.
    """

    def __init__(self, kernel: Kernel, schedule: Schedule, layouts: Layouts) -> None:
        self.kernel = kernel
        self.schedule = schedule
        self.layouts = layouts
        self.whole = frozenset(filter(schedule.is_whole, kernel.axes))
        self.block: list[Statement] = []
        self.open_axes: frozenset[Axis] = self.whole
        self.available: dict[Node, View] = {}
        self.in_parallel_loop = False
        looping = [
            shared
            for shared in find_reduction_loops(kernel)
            if not self.whole.issuperset(shared.reductions[0].over)
        ]
        self.reduction_loops = {reduce: shared for shared in looping for reduce in shared.reductions}
        self.deferred = [store for shared in looping for store in shared.stores]

    @contextlib.contextmanager
    def loop(
        self, axes: Sequence[Axis], is_parallel: bool = False, share: Axis | None = None
    ) -> Iterator[None]:
        outer = self.block, self.open_axes, self.available, self.in_parallel_loop
        self.in_parallel_loop |= is_parallel
        self.block, self.open_axes, self.available = [], self.open_axes.union(axes), dict(self.available)
        yield
        loop = Loop(tuple(axes), tuple(self.block), is_parallel, share)
        self.block, self.open_axes, self.available, self.in_parallel_loop = outer
        self.block.append(loop)

    def unopened(self, axes: Iterable[Axis]) -> list[Axis]:
        return sorted(set(axes) - self.open_axes, key=lambda axis: self.schedule.loops.index(axis.name))

    def emit_parallel_loops(self, stores: Sequence[Store]) -> None:
        """Each store goes in the merged loop of its core axes, so that one core alone writes each tile."""
        nests: dict[tuple[Axis, ...], list[Store]] = {}
        for store in stores:
            axes = tuple(axis for axis in self.unopened(store.axes) if axis.name in self.schedule.cores)
            nests.setdefault(axes, []).append(store)
        for axes, inner_stores in nests.items():
            if axes:
                self.materialize(store.operands[0] for store in inner_stores)
            with self.loop(axes, is_parallel=True):
                self.emit_stores(inner_stores)

    def emit_stores(self, stores: Sequence[Store]) -> None:
        here: dict[Tensor, list[Store]] = {}
        deeper: dict[Axis, list[Store]] = {}
        for store in stores:
            if axes := self.unopened(store.axes):
                deeper.setdefault(axes[0], []).append(store)
            else:
                here.setdefault(store.tensor, []).append(store)
        # A tensor in one piece is computed with the rest, so that one vector function can make several.
        self.materialize(pieces[0].operands[0] for pieces in here.values() if len(pieces) == 1)
        for pieces in here.values():
            self.emit_pieces(pieces)
        for axis, inner_stores in deeper.items():
            self.materialize(store.operands[0] for store in inner_stores)
            with self.loop([axis]):
                self.emit_stores(inner_stores)

    def emit_pieces(self, pieces: list[Store]) -> None:
        assembly = self.layouts.assemble_concat(pieces)
        for number, piece in enumerate(pieces):
            self.materialize(piece.operands)
            if assembly:
                axes, target = self.layouts.ub_axes(piece.axes), assembly[1][number]
                self.block.append(self.layouts.move(self.views(piece.operands), target, axes))
            else:
                self.block += self.layouts.store(piece, self.views(piece.operands))
        if assembly:
            whole, (first, *_) = assembly
            assert first.buffer is not None
            self.block += self.layouts.store(whole, (View.of(first.node, first.buffer),))

    def materialize(self, roots: Iterable[Node]) -> None:
        """Computes all that the roots need, and the roots, as far as the open loops allow."""
        seen: set[tuple[Node, frozenset[Axis]]] = set()
        pending = [(root, self.open_axes, False) for root in roots][::-1]
        while pending:
            node, visible, operands_done = pending.pop()
            if isinstance(node, Constant | Counter) or (node in self.available and node.axes <= visible):
                continue
            if operands_done:
                if node.axes <= visible:
                    self.available[node] = self.emit_node(node)
            elif (node, visible) not in seen:
                seen.add((node, visible))
                pending.append((node, visible, True))
                if isinstance(node, Reduce):
                    visible = visible.difference(node.over) | self.whole
                pending += [(operand, visible, False) for operand in reversed(node.operands)]

    def views(self, nodes: Iterable[Node]) -> tuple[View, ...]:
        """Where the nodes are. A constant is nowhere: it is part of the instruction."""
        return tuple(
            View(node, None, node.position) if isinstance(node, Counter) else self.available[node]
            for node in dict.fromkeys(nodes)
            if not isinstance(node, Constant)
        )

    def emit_node(self, node: Node) -> View:
        if isinstance(node, Load):
            statements, view = self.layouts.load(node, tuple(map(self.view_in_buffer, node.operands)))
            self.block += statements
            return view
        if isinstance(node, Reduce):
            self.emit_reductions(self.reduction_loops.get(node) or ReductionLoop((node,), ()))
            return self.available[node]
        view, axes = self.layouts.new_view(node), self.layouts.ub_axes(node.axes)
        self.block.append(Compute(axes=axes, reads=self.views(node.operands), writes=(view,), steps=(node,)))
        return view

    def view_in_buffer(self, node: Node) -> View:
        if node in self.available:
            return self.available[node]
        view = self.layouts.new_view(node)
        self.block.append(self.layouts.move(self.views([node]), view, self.layouts.ub_axes(node.axes)))
        return view

    def emit_reductions(self, shared: ReductionLoop) -> None:
        first = shared.reductions[0]
        pipe: Pipe = "matrix" if self.layouts.uses_matrix_pipe(first) else "vector"
        accumulators: dict[Node, View] = {node: self.layouts.new_view(node) for node in shared.reductions}
        for node in shared.reductions:
            identity, accumulator = Constant(node.dtype, (), node.identity), accumulators[node]
            start = View(identity, accumulator.buffer, accumulator.position)
            self.block.append(Compute(axes=self.layouts.ub_axes(node.axes), writes=(start,), pipe=pipe))
        outer = self.open_axes, self.available | accumulators
        runs_once = self.in_parallel_loop and self.open_axes <= first.axes | self.whole
        stores = [store for store in shared.stores if runs_once and store in self.deferred]
        self.deferred = [store for store in self.deferred if store not in stores]
        # The reduction has loops of its own, even for an axis whose loop is already open around it.
        self.open_axes = self.open_axes.difference(first.over) | self.whole
        self.available = {
            other: view for other, view in self.available.items() if other.axes <= self.open_axes
        }
        axes = self.layouts.ub_axes(first.axes.union(first.over))
        with contextlib.ExitStack() as loops:
            for axis in self.unopened(first.over):
                loops.enter_context(self.loop([axis], share=first.share if axis == first.over[0] else None))
                self.materialize(operand for node in shared.reductions for operand in node.operands)
            for node in shared.reductions:
                reads, writes = self.views(node.operands), (accumulators[node],)
                self.block.append(Compute(axes=axes, reads=reads, writes=writes, accumulates=True, pipe=pipe))
            self.emit_stores(stores)
        self.open_axes, self.available = outer
