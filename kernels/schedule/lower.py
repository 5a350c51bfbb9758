"""Lowers a `Kernel` under a `Schedule` to a loop nest.

One algorithm serves every kernel. Loops are opened around the stores, outermost first. Before each loop is
opened, every node whose axes are all open already is computed, so each value lands in the outermost loop that
it can. Loop-invariant code motion, scalars kept in UB and a product's epilogue all follow from that.

A reduction opens loops of its own over the reduced axes. A scan carries its totals through the innermost
loop. The back end's `Layouts` decides what buffers, loads and stores look like. Every value gets a new buffer
here, and `passes/` later makes them share memory.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from kernels.schedule.affine import Axis
from kernels.schedule.kernel import Constant, Counter, Load, Node, Reduce, RowOp, Scan, Sort, Store, Tensor
from kernels.schedule.nest import Compute, Loop, Nest, Pipe, Statement, View
from kernels.schedule.reduction_loops import ReductionLoop, find_reduction_loops
from kernels.schedule.target import Layouts


def lower(layouts: Layouts) -> Nest:
    """Return the loop nest for the kernel and the schedule of `layouts`."""
    kernel, schedule, builder = layouts.kernel, layouts.schedule, NestBuilder(layouts)
    builder.emit_parallel_loops([store for store in kernel.stores if store not in builder.deferred])
    # Deferred stores that no reduction's loop could take need loops of their own after all.
    remaining, builder.deferred = builder.deferred, []
    builder.emit_parallel_loops(remaining)
    return Nest(schedule, tuple(builder.block))


class NestBuilder:
    """Appends statements to the innermost open block, and tracks which values are available there."""

    def __init__(self, layouts: Layouts) -> None:
        self.kernel = kernel = layouts.kernel
        self.schedule = schedule = layouts.schedule
        self.layouts = layouts
        self.whole = frozenset(filter(schedule.is_whole, kernel.axes))
        self.block: list[Statement] = []
        # The axes whose loops are open. A whole axis needs no loop, so it always counts as open.
        self.open_axes: frozenset[Axis] = self.whole
        # The nodes whose tiles have been computed, in this block or in one around it.
        self.available: dict[Node, View] = {}
        self.in_parallel_loop = False
        # Where a scan keeps its running totals.
        self.carry: View | None = None
        looping = [
            shared
            for shared in find_reduction_loops(kernel)
            if not self.whole.issuperset(shared.reductions[0].over)
        ]
        self.reduction_loops = {reduce: shared for shared in looping for reduce in shared.reductions}
        # Stores that are held back, to be written inside a reduction's loop if that loop runs only once.
        self.deferred = [store for shared in looping for store in shared.stores]

    @contextlib.contextmanager
    def loop(
        self, axes: Sequence[Axis], is_parallel: bool = False, share: Axis | None = None
    ) -> Iterator[None]:
        """Put the statements that are emitted inside the `with` block in a loop over `axes`."""
        outer = self.block, self.open_axes, self.available, self.in_parallel_loop
        self.in_parallel_loop |= is_parallel
        self.block, self.open_axes, self.available = [], self.open_axes.union(axes), dict(self.available)
        yield
        loop = Loop(tuple(axes), tuple(self.block), is_parallel, share)
        self.block, self.open_axes, self.available, self.in_parallel_loop = outer
        self.block.append(loop)

    def unopened(self, axes: Iterable[Axis]) -> list[Axis]:
        """Return those of `axes` that still need a loop, in the schedule's nesting order."""
        return sorted(set(axes) - self.open_axes, key=lambda axis: self.schedule.loops.index(axis.name))

    def emit_parallel_loops(self, stores: Sequence[Store]) -> None:
        """Emit each store inside a parallel loop over those of its axes that are spread over the cores.

        Just one core then writes each tile. A store with no such axis runs on a single core.
        """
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
        """Emit the stores whose axes are all open, and then open further loops for the rest."""
        here: dict[Tensor, list[Store]] = {}
        deeper: dict[Axis, list[Store]] = {}
        for store in stores:
            if axes := self.unopened(store.axes):
                deeper.setdefault(axes[0], []).append(store)
            else:
                here.setdefault(store.tensor, []).append(store)
        # Compute single-piece tensors before storing any, so that one vector function can produce several.
        self.materialize(pieces[0].operands[0] for pieces in here.values() if len(pieces) == 1)
        for pieces in here.values():
            self.emit_pieces(pieces)
        for axis, inner_stores in deeper.items():
            self.materialize(store.operands[0] for store in inner_stores)
            if isinstance(scan := self.kernel.row_op, Scan) and scan.along == axis.name:
                self.carry = self.new_carry(scan)
            with self.loop([axis]):
                self.emit_stores(inner_stores)

    def emit_pieces(self, pieces: list[Store]) -> None:
        """Compute and store one tile of a tensor. Only a concat has more than one piece."""
        assembly = self.layouts.assemble_concat(pieces)
        for number, piece in enumerate(pieces):
            self.materialize(piece.operands)
            if assembly:
                axes, target = self.layouts.ub_axes(piece.axes), assembly[1][number]
                self.block.append(self.layouts.move(self.views(piece.operands), target, axes))
            else:
                index = tuple(map(self.view_in_buffer, piece.operands[1:]))
                self.block += self.layouts.store(piece, self.views(piece.operands[:1]), index)
        if assembly:
            whole, (first, *_) = assembly
            assert first.buffer is not None
            self.block += self.layouts.store(whole, (View.of(first.node, first.buffer),))

    def materialize(self, roots: Iterable[Node]) -> None:
        """Compute the roots and the nodes that they depend on, as far as the open loops allow.

        A node that needs a further loop is skipped, but its loop-invariant operands are still computed.
        """
        seen: set[tuple[Node, frozenset[Axis]]] = set()
        # A depth-first walk. `visible` holds the open axes that a node may use.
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
                    # Inside a reduction its axes mean its own loops, which are not open yet.
                    visible = visible.difference(node.over) | self.whole
                pending += [(operand, visible, False) for operand in reversed(node.operands)]

    def views(self, nodes: Iterable[Node]) -> tuple[View, ...]:
        """Return the views of available nodes, each once. A constant has none: it is an immediate."""
        return tuple(
            View(node, None, node.position) if isinstance(node, Counter) else self.available[node]
            for node in dict.fromkeys(nodes)
            if not isinstance(node, Constant)
        )

    def emit_node(self, node: Node) -> View:
        """Emit the statements that compute a node from its available operands, and return its view."""
        if isinstance(node, Load):
            statements, view = self.layouts.load(node, tuple(map(self.view_in_buffer, node.operands)))
            self.block += statements
            return view
        if isinstance(node, Reduce):
            self.emit_reductions(self.reduction_loops.get(node) or ReductionLoop((node,), ()))
            return self.available[node]
        view, axes = self.layouts.new_view(node), self.layouts.ub_axes(node.axes)
        if isinstance(node, RowOp):
            row = self.view_in_buffer(node.operands[0])
            # A scan reads and writes its totals. A sort needs a second buffer to merge into.
            extra = (
                (self.carry or self.new_carry(node))
                if isinstance(node, Scan)
                else self.layouts.new_view(node)
            )
            reads = (row, extra) if isinstance(node, Scan) else (row,)
            needed = node.needed if isinstance(node, Sort) else 0
            self.block.append(
                Compute(axes=axes, reads=reads, writes=(view, extra), routine=node.routine, needed=needed)
            )
        else:
            self.block.append(
                Compute(axes=axes, reads=self.views(node.operands), writes=(view,), steps=(node,))
            )
        return view

    def new_carry(self, scan: Scan) -> View:
        """Return a new buffer with a scan's identity for each row of a tile."""
        start, axes = Constant(scan.dtype, (), scan.identity), self.layouts.ub_axes(scan.axes)
        across = tuple(axis for axis in axes if axis.name != scan.along)
        carry = self.layouts.new_view(start, across)
        self.block.append(Compute(axes=across, writes=(carry,)))
        return carry

    def view_in_buffer(self, node: Node) -> View:
        """Return a view of an index or a row, writing it to a buffer first if it is a constant or counter."""
        if node in self.available:
            return self.available[node]
        view = self.layouts.new_view(node)
        self.block.append(self.layouts.move(self.views([node]), view, self.layouts.ub_axes(node.axes)))
        return view

    def emit_reductions(self, shared: ReductionLoop) -> None:
        """Initialise the accumulators of reductions that share a loop, and emit the loop that fills them."""
        first = shared.reductions[0]
        pipe: Pipe = "matrix" if self.layouts.uses_matrix_pipe(first) else "vector"
        accumulators: dict[Node, View] = {node: self.layouts.new_view(node) for node in shared.reductions}
        for node in shared.reductions:
            identity, accumulator = Constant(node.dtype, (), node.identity), accumulators[node]
            start = View(identity, accumulator.buffer, accumulator.position)
            self.block.append(Compute(axes=self.layouts.ub_axes(node.axes), writes=(start,), pipe=pipe))
        outer = self.open_axes, self.available | accumulators
        # A reduction that is repeated, by every core or by an outer loop, would repeat the stores too.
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
