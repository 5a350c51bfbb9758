"""Divides a graph into kernels. `auto` tries all that is connected as one, and cuts only where it must."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from kernels.device.chip import Chip
from kernels.ir.errors import GraphError, UnsupportedError, suggestion
from kernels.ir.graph import Graph
from kernels.ir.printer import instruction_text
from kernels.ir.sizes import Shape
from kernels.optimize.partition import Part, components, cut_at, halves
from kernels.schedule.forms import Form, kernel_for, tiled_form
from kernels.schedule.group import Group
from kernels.schedule.kernel import Kernel
from kernels.schedule.rules.place import Unfusable
from kernels.tiling.search import require_fit

POLICIES = ("auto", "none")


@dataclass(frozen=True)
class Fused:
    """A group, with the form that proved that it lowers and fits at any size."""

    group: Group
    form: Form


def fuse(graph: Graph, strides: Mapping[str, Shape], chip: Chip, policy: str) -> list[Fused]:
    """The graph's kernels, in an order in which they can run."""
    if policy not in POLICIES:
        hint = suggestion(str(policy), POLICIES) or f" The policies are {', '.join(POLICIES)}."
        raise GraphError(f"unknown fusion policy '{policy}'.{hint}")
    parts: list[Part] = (
        components(graph.instructions) if policy == "auto" else [[instruction] for instruction in graph]
    )
    return list(_settle(graph, parts, strides, chip))


def _settle(graph: Graph, parts: list[Part], strides: Mapping[str, Shape], chip: Chip) -> Iterator[Fused]:
    uses = Counter([*graph.outputs, *(value for instruction in graph for value in instruction.reads)])
    pending = parts[::-1]
    while pending:
        part = pending.pop()
        inside = Counter(value for instruction in part for value in instruction.reads)
        group = Group(tuple(part), tuple(i.result for i in part if uses[i.result] > inside[i.result]))
        try:
            kernel = kernel_for(group, strides, chip)
            _require_nested_reductions(kernel)
            form = tiled_form(kernel, chip)
            require_fit(form, chip)
        except (Unfusable, UnsupportedError) as obstacle:
            if len(part) == 1:
                reason = (
                    obstacle if isinstance(obstacle, UnsupportedError) else "its positions are not affine"
                )
                raise UnsupportedError(f"cannot compile {instruction_text(part[0])}: {reason}") from None
            cut = (
                cut_at(part, obstacle.name, set(group.results))
                if isinstance(obstacle, Unfusable)
                else halves(part)
            )
            pending += reversed([piece for side in cut for piece in components(side)])
        else:
            yield Fused(group, form)


def _require_nested_reductions(kernel: Kernel) -> None:
    """Unless one reduction's loops lie inside the other's, one of them is repeated for every tile."""
    reductions = sorted(
        (reduce for reduce in kernel.reductions if reduce.over), key=lambda reduce: len(reduce.axes)
    )
    for outer, inner in itertools.pairwise(reductions):
        if not outer.axes <= inner.axes:
            raise Unfusable(outer.origin)
