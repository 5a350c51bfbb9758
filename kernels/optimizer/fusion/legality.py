"""Tests whether instructions can be one kernel, and cuts them apart until they can.

There is no list of fusable patterns. A part is legal if the scheduler can build its kernel, and if that
kernel's smallest tile fits UB.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from kernels.ir.errors import UnsupportedError
from kernels.ir.graph import Graph, Value, count_uses
from kernels.ir.sizes import Shape
from kernels.optimizer.fusion import profitability
from kernels.optimizer.fusion.partition import Part, connected_components, cut_at, cut_in_half, cut_off_last
from kernels.optimizer.fusion.target import FusionTarget
from kernels.optimizer.passes.decompose import decompose_instructions
from kernels.schedule.forms import prepare_kernel, tiled_form
from kernels.schedule.group import Group, Unfusable
from kernels.schedule.kernel import Constant, Convert, Kernel, Map, Node
from kernels.tiling.tiling import require_fit

# A node may have a buffer of its own, one in the DMA's layout, and copies that spilling makes of those.
_MAX_BUFFERS_PER_NODE = 6


@dataclass(frozen=True)
class FusedGroup:
    """A group that has passed as one kernel, with the kernel that was built to test it."""

    group: Group
    kernel: Kernel


class Legality:
    """Turns parts of one graph into legal kernels for one back end.

    With `checks_profitability`, it also cuts what could be one kernel but would cost more than two.
    """

    def __init__(
        self, graph: Graph, strides: Mapping[str, Shape], backend: FusionTarget, checks_profitability: bool
    ) -> None:
        self.uses = count_uses(graph)
        self._names = {value.name for value in graph.values}
        self._prefixes = dict(_sorted_prefixes(graph, self.uses))
        self._strides = strides
        self._backend = backend
        self._checks_profitability = checks_profitability

    def split_until_legal(self, parts: Iterable[Part]) -> Iterator[FusedGroup]:
        """Yield kernels for the parts in order, cutting each part until `try_fuse` accepts it.

        Whether a kernel fits UB is slower to find out, and is left to `split_until_fit`.
        """
        pending = list(parts)[::-1]
        while pending:
            outcome = self.try_fuse(pending.pop())
            if isinstance(outcome, FusedGroup):
                yield outcome
            else:
                pending += reversed([part for side in outcome for part in connected_components(side)])

    def split_until_fit(self, candidates: Iterable[FusedGroup]) -> Iterator[FusedGroup]:
        """Yield the kernels, halving each until its smallest tile fits, so that it can run at any size."""
        pending = list(candidates)[::-1]
        while pending:
            fused = pending.pop()
            if self._fits(fused):
                yield fused
            else:
                halves = cut_in_half(fused.group.instructions)
                parts = (part for half in halves for part in connected_components(half))
                pending += reversed(list(self.split_until_legal(parts)))

    def _fits(self, fused: FusedGroup) -> bool:
        """Say whether a kernel fits the device. Raise `UnsupportedError` for a single op that does not."""
        part, device, live = fused.group.instructions, self._backend.device, _peak_live_nodes(fused.kernel)
        if self._checks_profitability and live > profitability.MAX_LIVE_VALUES and len(part) > 1:
            return False
        # Lowering is slow, so it is skipped where there is plainly room to spare.
        max_buffers = _MAX_BUFFERS_PER_NODE * (live + device.vector_operands)
        has_room = max_buffers * device.alignment <= device.ub_bytes
        try:
            if not has_room or self._backend.has_few_queues:
                require_fit(tiled_form(fused.kernel, self._backend), device)
        except UnsupportedError as error:
            if len(part) == 1:
                raise UnsupportedError(f"cannot compile {part[0]}: {error}") from None
            return False
        return True

    def results_of(self, part: Part) -> tuple[Value, ...]:
        """Return the values of a part that are needed outside it."""
        inside = Counter(value for instruction in part for value in instruction.reads)
        return tuple(each.result for each in part if self.uses[each.result] > inside[each.result])

    def try_fuse(self, part: Part) -> FusedGroup | tuple[Part, Part]:
        """Return the part as one kernel or, if it cannot be one, the two parts to try instead."""
        products = [instruction.result for instruction in part if profitability.is_product(instruction)]
        if len(products) > 1:
            return cut_off_last(part, products)
        results = self.results_of(part)
        if self._checks_profitability and len(results) > profitability.MAX_OUTPUTS:
            return cut_in_half(part)
        prefixes = tuple((each.name, self._prefixes[each]) for each in results if each in self._prefixes)
        group = Group(tuple(part), results, decompose_instructions(part, self._names), prefixes)
        try:
            kernel = prepare_kernel(group, self._strides, self._backend)
            if self._checks_profitability:
                profitability.require_profitable(group, kernel, self._backend.device)
        except Unfusable as obstacle:
            if len(part) == 1:
                raise UnsupportedError(f"cannot compile {part[0]}: its positions are not affine") from None
            return cut_at(part, obstacle.name, set(results))
        limit = self._backend.max_reductions
        if self._checks_profitability and limit and len(kernel.reductions) > limit and len(part) > 1:
            return cut_in_half(part)
        return FusedGroup(group, kernel)


def _sorted_prefixes(graph: Graph, uses: Mapping[Value, int]) -> Iterator[tuple[Value, int]]:
    """Yield the result of each sort whose only use is a slice of its rows' first k keys, with that k."""
    sorts = {each.result for each in graph if each.op == "sort" and uses[each.result] == 1}
    for each in graph:
        if each.op == "slice" and each.reads and each.reads[0] in sorts:
            match each.attributes["index"][-1]:
                case (None | 0, int(k), 1) if k > 0:
                    yield each.reads[0], k


def _peak_live_nodes(kernel: Kernel) -> int:
    """Return an upper bound on the number of nodes that are in UB at once, without lowering the kernel.

    A node counts as freed after its last use only if all its readers have the same axes as it has, and are
    elementwise ops or a concat's pieces, which are written one at a time. Any other stays live throughout.
    """
    last_reader = {operand: node for node in kernel.nodes for operand in node.operands}
    pieces: set[Node] = {store for store in kernel.stores if store.concat_axis}
    long_lived = {
        operand
        for node in kernel.nodes
        for operand in node.operands
        if not (isinstance(node, Map | Convert) or node in pieces) or operand.axes != node.axes
    }
    live = peak = 0
    for node in kernel.nodes:
        if node not in long_lived:
            live += 1
        peak = max(peak, live)
        if node in pieces:
            live -= 1
        live -= sum(last_reader[operand] is node for operand in set(node.operands) - long_lived)
    return peak + sum(not isinstance(node, Constant) for node in long_lived)
