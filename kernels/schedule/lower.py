"""The one lowering, from Kernel to Nest. Each value sits in the outermost loop that binds its axes."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from kernels.schedule.affine import Axis
from kernels.schedule.kernel import Constant, Counter, Kernel, Load, Node, Reduce, Store, Tensor
from kernels.schedule.layout import Layouts
from kernels.schedule.nest import Compute, Loop, Nest, Pipe, Statement, View
from kernels.schedule.schedule import Schedule
from kernels.schedule.sweeps import Sweep, sweeps_of


def lower(layouts: Layouts) -> Nest:
    """Return the loop nest for the kernel and the schedule of `layouts`."""
    kernel, schedule = layouts.kernel, layouts.schedule
    lowering = _Lowering(kernel, schedule, layouts)
    lowering.spread([store for store in kernel.stores if store not in lowering.waiting])
    left, lowering.waiting = lowering.waiting, []
    lowering.spread(left)
    return Nest(schedule, tuple(lowering.block))


class _Lowering:
    """`bound` are the axes whose loops are open, and `ready` the nodes whose tiles are in UB there.

    `waiting` are the stores that are to be written in a reduction's loops, if it runs just once.
    """

    def __init__(self, kernel: Kernel, schedule: Schedule, layouts: Layouts) -> None:
        self.kernel = kernel
        self.schedule = schedule
        self.layouts = layouts
        self.whole = frozenset(filter(schedule.is_whole, kernel.axes))
        self.block: list[Statement] = []
        self.bound: frozenset[Axis] = self.whole
        self.ready: dict[Node, View] = {}
        self.is_spread = False
        looping = [
            sweep for sweep in sweeps_of(kernel) if not self.whole.issuperset(sweep.reductions[0].over)
        ]
        self.sweeps = {reduce: sweep for sweep in looping for reduce in sweep.reductions}
        self.waiting = [store for sweep in looping for store in sweep.stores]

    @contextlib.contextmanager
    def loop(self, axes: Sequence[Axis], spread: bool = False, share: Axis | None = None) -> Iterator[None]:
        outer = self.block, self.bound, self.ready, self.is_spread
        self.is_spread |= spread
        self.block, self.bound, self.ready = [], self.bound.union(axes), dict(self.ready)
        yield
        loop = Loop(tuple(axes), tuple(self.block), spread, share)
        self.block, self.bound, self.ready, self.is_spread = outer
        self.block.append(loop)

    def unbound(self, axes: Iterable[Axis]) -> list[Axis]:
        return sorted(set(axes) - self.bound, key=lambda axis: self.schedule.loops.index(axis.name))

    def spread(self, stores: Sequence[Store]) -> None:
        """Each store goes in the merged loop of its core axes, so that one core alone writes each tile."""
        nests: dict[tuple[Axis, ...], list[Store]] = {}
        for store in stores:
            axes = tuple(axis for axis in self.unbound(store.axes) if axis.name in self.schedule.cores)
            nests.setdefault(axes, []).append(store)
        for axes, own in nests.items():
            if axes:
                self.provide(store.operands[0] for store in own)
            with self.loop(axes, spread=True):
                self.place(own)

    def place(self, stores: Sequence[Store]) -> None:
        here: dict[Tensor, list[Store]] = {}
        deeper: dict[Axis, list[Store]] = {}
        for store in stores:
            if axes := self.unbound(store.axes):
                deeper.setdefault(axes[0], []).append(store)
            else:
                here.setdefault(store.tensor, []).append(store)
        # A tensor in one piece is computed with the rest, so that one vector function can make several.
        self.provide(pieces[0].operands[0] for pieces in here.values() if len(pieces) == 1)
        for pieces in here.values():
            self.write(pieces)
        for axis, own in deeper.items():
            self.provide(store.operands[0] for store in own)
            with self.loop([axis]):
                self.place(own)

    def write(self, pieces: list[Store]) -> None:
        assembly = self.layouts.assembly(pieces)
        for number, piece in enumerate(pieces):
            self.provide(piece.operands)
            if assembly:
                axes, target = self.layouts.ub_axes(piece.axes), assembly[1][number]
                self.block.append(self.layouts.move(self.views(piece.operands), target, axes))
            else:
                self.block += self.layouts.store(piece, self.views(piece.operands))
        if assembly:
            whole, (first, *_) = assembly
            assert first.buffer is not None
            self.block += self.layouts.store(whole, (View.of(first.node, first.buffer),))

    def provide(self, roots: Iterable[Node]) -> None:
        """Computes all that the roots need, and the roots, as far as the open loops allow."""
        seen: set[tuple[Node, frozenset[Axis]]] = set()
        pending = [(root, self.bound, False) for root in roots][::-1]
        while pending:
            node, visible, operands_done = pending.pop()
            if isinstance(node, Constant | Counter) or (node in self.ready and node.axes <= visible):
                continue
            if operands_done:
                if node.axes <= visible:
                    self.ready[node] = self.compute(node)
            elif (node, visible) not in seen:
                seen.add((node, visible))
                pending.append((node, visible, True))
                if isinstance(node, Reduce):
                    visible = visible.difference(node.over) | self.whole
                pending += [(operand, visible, False) for operand in reversed(node.operands)]

    def views(self, nodes: Iterable[Node]) -> tuple[View, ...]:
        """Where the nodes are. A constant is nowhere: it is part of the instruction."""
        return tuple(
            View(node, None, node.position) if isinstance(node, Counter) else self.ready[node]
            for node in dict.fromkeys(nodes)
            if not isinstance(node, Constant)
        )

    def compute(self, node: Node) -> View:
        if isinstance(node, Load):
            statements, view = self.layouts.load(node, tuple(map(self.in_buffer, node.operands)))
            self.block += statements
            return view
        if isinstance(node, Reduce):
            self.reduce(self.sweeps.get(node) or Sweep((node,), ()))
            return self.ready[node]
        view, axes = self.layouts.view(node), self.layouts.ub_axes(node.axes)
        self.block.append(Compute(axes=axes, reads=self.views(node.operands), writes=(view,), steps=(node,)))
        return view

    def in_buffer(self, node: Node) -> View:
        if node in self.ready:
            return self.ready[node]
        view = self.layouts.view(node)
        self.block.append(self.layouts.move(self.views([node]), view, self.layouts.ub_axes(node.axes)))
        return view

    def reduce(self, sweep: Sweep) -> None:
        first = sweep.reductions[0]
        pipe: Pipe = "matrix" if self.layouts.uses_matrix_pipe(first) else "vector"
        totals: dict[Node, View] = {node: self.layouts.view(node) for node in sweep.reductions}
        for node in sweep.reductions:
            start = View(Constant(node.dtype, (), node.identity), totals[node].buffer, totals[node].position)
            self.block.append(Compute(axes=self.layouts.ub_axes(node.axes), writes=(start,), pipe=pipe))
        outer = self.bound, self.ready | totals
        runs_once = self.is_spread and self.bound <= first.axes | self.whole
        stores = [store for store in sweep.stores if runs_once and store in self.waiting]
        self.waiting = [store for store in self.waiting if store not in stores]
        # The reduction has loops of its own, even for an axis whose loop is already open around it.
        self.bound = self.bound.difference(first.over) | self.whole
        self.ready = {other: view for other, view in self.ready.items() if other.axes <= self.bound}
        axes = self.layouts.ub_axes(first.axes.union(first.over))
        with contextlib.ExitStack() as loops:
            for axis in self.unbound(first.over):
                loops.enter_context(self.loop([axis], share=first.share if axis == first.over[0] else None))
                self.provide(operand for node in sweep.reductions for operand in node.operands)
            for node in sweep.reductions:
                reads, writes = self.views(node.operands), (totals[node],)
                self.block.append(Compute(axes=axes, reads=reads, writes=writes, accumulates=True, pipe=pipe))
            self.place(stores)
        self.bound, self.ready = outer
