"""Runs the optimizer: a policy's passes, with the verifier after each, and then its fusion."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from kernels.device.hardware import Device
from kernels.ir.dot import dot_text
from kernels.ir.errors import GraphError, suggestion_or_list
from kernels.ir.graph import Graph
from kernels.ir.sizes import Shape
from kernels.ir.verify import verify, verify_order
from kernels.optimizer.fusion.auto import auto_groups
from kernels.optimizer.fusion.classic import classic_parts
from kernels.optimizer.fusion.cost_splitting import CostSplitter
from kernels.optimizer.fusion.legality import FusedGroup, Legality
from kernels.optimizer.fusion.target import FusionTarget
from kernels.optimizer.passes.constant_folding import fold_constants
from kernels.optimizer.passes.copies import insert_copies
from kernels.optimizer.passes.cse import eliminate_common_subexpressions
from kernels.optimizer.passes.dead_code import eliminate_dead_code
from kernels.optimizer.passes.decompose import decompose
from kernels.optimizer.passes.expand import expand_ops
from kernels.schedule.group import Group


@dataclass(frozen=True)
class _Policy:
    """A value of `fusion`: the passes to run, and the function that then groups the instructions."""

    passes: Sequence[Callable[[Graph], Graph]]
    groups: Callable[[Graph, Legality], list[FusedGroup]]


def _classic_groups(graph: Graph, legality: Legality) -> list[FusedGroup]:
    return list(legality.split_until_legal(classic_parts(graph)))


def _single_op_groups(graph: Graph, legality: Legality) -> list[FusedGroup]:
    return list(legality.split_until_legal([instruction] for instruction in graph))


# The passes of `auto`, in order. The other policies take the graph as written, but for dead code and the
# ops that must be expanded.
_PASSES = (
    expand_ops,
    decompose,
    fold_constants,
    eliminate_common_subexpressions,
    eliminate_dead_code,
)

POLICIES = {
    "auto": _Policy(_PASSES, auto_groups),
    "classic": _Policy((eliminate_dead_code, expand_ops), _classic_groups),
    "none": _Policy((eliminate_dead_code, expand_ops), _single_op_groups),
}


@dataclass(frozen=True, repr=False)
class FusedGraph:
    """A graph partitioned into kernels, as `kernels.optimize` returns it."""

    # The graph as the user wrote it.
    source: Graph
    # The graph after the passes. The groups hold its instructions.
    prepared: Graph
    device: Device
    fusion: str
    strides: Mapping[str, Shape]
    fused: tuple[FusedGroup, ...]

    @property
    def groups(self) -> list[Group]:
        """One group for each kernel, in the order in which they run."""
        return [fused.group for fused in self.fused]

    def to_dot(self) -> str:
        """Return the graph as Graphviz text, with shapes, and a cluster for each kernel."""
        return dot_text(
            self.prepared, {f"kernel_{n}": group.instructions for n, group in enumerate(self.groups)}
        )

    def __repr__(self) -> str:
        lines = []
        for number, group in enumerate(self.groups):
            lines.append(
                f"kernel_{number}: reads [{', '.join(group.inputs)}], writes [{', '.join(group.outputs)}]"
            )
            lines += [f"  {instruction}" for instruction in group.instructions]
        return "\n".join(lines)


def optimize(source: Graph, backend: FusionTarget, fusion: str, strides: Mapping[str, Shape]) -> FusedGraph:
    """Rewrite a graph and partition it into kernels, under the policy named `fusion`.

    `strides` covers the inputs and outputs that are not dense. Raise `UnsupportedError` if some op cannot be
    compiled even on its own.
    """
    if not isinstance(fusion, str) or fusion not in POLICIES:
        hint = suggestion_or_list(fusion, POLICIES, "policies")
        raise GraphError(f"unknown fusion policy '{fusion}'.{hint}")
    graph, policy = source, POLICIES[fusion]
    for rewrite in policy.passes:
        before, graph = graph, rewrite(graph)
        # A pass that had nothing to do returns the same object.
        if graph is not before:
            verify(graph, before, rewrite.__name__)
    graph = insert_copies(graph, strides)
    legality = Legality(graph, strides, backend, checks_profitability=fusion == "auto")
    fused = tuple(legality.split_until_fit(policy.groups(graph, legality)))
    if fusion == "auto" and (cost_model := backend.cost_model):
        fused = tuple(CostSplitter(eliminate_dead_code(source), legality, backend, cost_model).split(fused))
    verify_order(graph, [each.group.instructions for each in fused])
    return FusedGraph(source, graph, backend.device, fusion, strides, fused)
