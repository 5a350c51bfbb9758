"""Tries instructions as one kernel, and cuts them apart for as long as the compiler objects."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from kernels.ir.errors import UnsupportedError
from kernels.ir.graph import Graph, Value, uses_in
from kernels.ir.sizes import Shape
from kernels.optimizer.fusion import profitability
from kernels.optimizer.fusion.partition import Part, components, cut_at, halves, peel_last
from kernels.optimizer.fusion.target import FusionTarget
from kernels.optimizer.passes.decompose import steps_of
from kernels.schedule.forms import kernel_for, tiled_form
from kernels.schedule.group import Group
from kernels.schedule.kernel import Constant, Convert, Kernel, Map, Node
from kernels.schedule.rules.place import Unfusable
from kernels.tiling.tiling import require_fit

# A node has at most this many buffers: its own, one in the DMA's layout, and twins for want of queues.
_BUFFERS_A_NODE = 6


@dataclass(frozen=True)
class Fused:
    group: Group
    kernel: Kernel


class Legality:
    """If `checks_profitability`, it also cuts what could be one kernel but would cost more than two."""

    def __init__(
        self, graph: Graph, strides: Mapping[str, Shape], backend: FusionTarget, checks_profitability: bool
    ) -> None:
        self.uses = uses_in(graph)
        self._names = {value.name for value in graph.values}
        self._strides = strides
        self._backend = backend
        self._checks_profitability = checks_profitability

    def settle(self, parts: Iterable[Part]) -> Iterator[Fused]:
        """Kernels for the parts, in their order. Whether each fits UB is left for `fitted`."""
        pending = list(parts)[::-1]
        while pending:
            outcome = self.attempt(pending.pop())
            if isinstance(outcome, Fused):
                yield outcome
            else:
                pending += reversed([piece for side in outcome for piece in components(side)])

    def fitted(self, candidates: Iterable[Fused]) -> Iterator[Fused]:
        """Halves each kernel until its smallest tile fits, so that it can run at any size."""
        pending = list(candidates)[::-1]
        while pending:
            fused = pending.pop()
            if self._fits(fused):
                yield fused
            else:
                sides = halves(fused.group.instructions)
                pending += reversed([*self.settle(piece for side in sides for piece in components(side))])

    def _fits(self, fused: Fused) -> bool:
        """Raises `UnsupportedError` if it does not and is a single op."""
        part, device, live = fused.group.instructions, self._backend.device, _most_live(fused.kernel)
        if self._checks_profitability and live > profitability.MOST_LIVE and len(part) > 1:
            return False
        # Lowering is slow, so it is skipped where there is plainly room to spare.
        has_room = _BUFFERS_A_NODE * (live + device.vector_operands) * device.alignment <= device.ub_bytes
        try:
            if not has_room or self._backend.has_few_queues:
                require_fit(tiled_form(fused.kernel, self._backend), device)
        except UnsupportedError as error:
            if len(part) == 1:
                raise UnsupportedError(f"cannot compile {part[0]}: {error}") from None
            return False
        return True

    def results_of(self, part: Part) -> tuple[Value, ...]:
        """The values of the part that are needed outside it."""
        inside = Counter(value for instruction in part for value in instruction.reads)
        return tuple(each.result for each in part if self.uses[each.result] > inside[each.result])

    def attempt(self, part: Part) -> Fused | tuple[Part, Part]:
        """The part as one kernel, or else cut in two."""
        products = [instruction.result for instruction in part if profitability.is_product(instruction)]
        if len(products) > 1:
            return peel_last(part, products)
        results = self.results_of(part)
        if self._checks_profitability and len(results) > profitability.MOST_OUTPUTS:
            return halves(part)
        group = Group(tuple(part), results, steps_of(part, self._names))
        try:
            kernel = kernel_for(group, self._strides, self._backend)
            if self._checks_profitability:
                profitability.require_worthwhile(group, kernel, self._backend.device)
        except Unfusable as obstacle:
            if len(part) == 1:
                raise UnsupportedError(f"cannot compile {part[0]}: its positions are not affine") from None
            return cut_at(part, obstacle.name, set(results))
        return Fused(group, kernel)


def _most_live(kernel: Kernel) -> int:
    """No fewer than the nodes that are in UB at once.

    A node is let go only if its readers have its axes, and are Maps or a concat's pieces, which are written
    one at a time.
    """
    last_reader = {operand: node for node in kernel.nodes for operand in node.operands}
    pieces: set[Node] = {store for store in kernel.stores if store.joint}
    held = {
        operand
        for node in kernel.nodes
        for operand in node.operands
        if not (isinstance(node, Map | Convert) or node in pieces) or operand.axes != node.axes
    }
    live = most = 0
    for node in kernel.nodes:
        live += node not in held
        most = max(most, live)
        live -= (node in pieces) + sum(last_reader[operand] is node for operand in set(node.operands) - held)
    return most + sum(not isinstance(node, Constant) for node in held)
