"""Decides which reductions share a loop, and splits reductions over the cores.

Sibling reductions along the same axes run in one loop, together with the stores that read the same data. A
row that is too long for UB is then still read only once.

A split reduction is a rewrite of one kernel into several, called phases. In each phase but the last, every
core reduces its share of the split axis, and stores the partial result in a workspace in GM. A later phase
that needs the result combines the partial ones.
"""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

from kernels.ir.sizes import Size, dense_strides, product
from kernels.schedule.affine import Affine, Axis
from kernels.schedule.kernel import Kernel, Load, Node, Reduce, Store, Tensor, postorder
from kernels.schedule.schedule import SHARES, Schedule

# Both axes run over the shares. A core writes its partial result along `_SHARE`, which is spread over the
# cores, and reads everyone's along `_PART`, which is whole in UB.
_SHARE = Axis("share", Size.symbol(SHARES))
_PART = Axis("part", Size.symbol(SHARES))


@dataclass(frozen=True)
class ReductionLoop:
    """Reductions that run in the same loop, and the stores that are written in that loop."""

    reductions: tuple[Reduce, ...]
    stores: tuple[Store, ...]


def find_reduction_loops(kernel: Kernel) -> list[ReductionLoop]:
    """Group a kernel's reductions into loops, each after the loops whose results it needs.

    Reductions share a loop if they have the same axes and depend on the same earlier reductions. A product
    always has a loop to itself.
    """
    siblings: dict[object, list[Reduce]] = {}
    for reduce in kernel.reductions:
        earlier = frozenset(node for node in postorder(reduce.operands) if isinstance(node, Reduce))
        key = reduce if reduce.is_product else (reduce.axes, reduce.over, earlier)
        siblings.setdefault(key, []).append(reduce)
    loops: list[ReductionLoop] = []
    for reductions in siblings.values():
        taken = {store for loop in loops for store in loop.stores}
        stores = [store for store in kernel.stores if store not in taken]
        loops.append(ReductionLoop(tuple(reductions), _stores_in_loop(reductions, stores)))
    return loops


def _stores_in_loop(reductions: list[Reduce], stores: list[Store]) -> tuple[Store, ...]:
    """Return the stores to write in these reductions' loop, because they share a load with it.

    It takes all the stores that have exactly the loop's axes, or none. If one must wait for a reduction's
    result it needs a second loop anyway, and that loop can serve them all.
    """
    first = reductions[0]
    axes = first.axes.union(first.over) - {first.share}
    same_axes = tuple(store for store in stores if store.axes == axes and store.concat_axis is None)
    before = set(postorder(node for reduce in reductions for node in reduce.operands))
    needed = postorder(same_axes)
    shares_a_load = any(isinstance(node, Load) and node.axes == axes and node in before for node in needed)
    must_wait = any(isinstance(node, Reduce) and node not in before for node in needed)
    return same_axes if shares_a_load and not must_wait and not first.is_product else ()


def splittable_axes(kernel: Kernel) -> tuple[Axis, ...]:
    """Return the axes that every reduction of the kernel runs along, outermost first."""
    if not kernel.reductions or kernel.row_op:
        return ()
    return kernel.in_order(set.intersection(*(set(reduce.over) for reduce in kernel.reductions)))


def split_phases(kernel: Kernel, schedule: Schedule) -> list[tuple[Kernel, Schedule]]:
    """Rewrite a kernel into phases that split its reductions along `schedule.reduction_loops`.

    Each reduction loop becomes a phase that stores partial results, and a last phase does the rest.
    """
    workspaces = {
        reduce: Tensor(
            f"partials{number}", reduce.dtype, "workspace", product(_workspace_shape(kernel, reduce))
        )
        for number, reduce in enumerate(kernel.reductions)
    }
    order = (_SHARE.name, _PART.name, *kernel.order)
    schedule = dataclasses.replace(
        schedule,
        ub=(_PART.name, *schedule.ub),
        cores=(_SHARE.name, *schedule.cores),
        loops=(_SHARE.name, *schedule.loops),
    )
    phases, loops = [], find_reduction_loops(kernel)
    for loop in loops:
        partials = (
            _store_partials(kernel, reduce, workspaces[reduce], schedule) for reduce in loop.reductions
        )
        phases.append(_read_totals_from_workspaces(Kernel(order, (*loop.stores, *partials)), workspaces))
    rest = tuple(store for store in kernel.stores if all(store not in loop.stores for loop in loops))
    phases.append(_read_totals_from_workspaces(Kernel(order, rest), workspaces))
    return [(phase, schedule) for phase in phases]


def _store_partials(kernel: Kernel, reduce: Reduce, workspace: Tensor, schedule: Schedule) -> Store:
    """Return the store of one share's partial result."""
    # The split axis goes first, because `Reduce.share` applies to `over[0]`.
    over = sorted(reduce.over, key=lambda axis: axis.name != schedule.split)
    partial = dataclasses.replace(reduce, over=tuple(over), share=_SHARE)
    axes = (_SHARE, *kernel.in_order(reduce.axes))
    return Store(reduce.dtype, (partial,), workspace, _workspace_position(kernel, reduce, _SHARE), axes)


def _read_totals_from_workspaces(phase: Kernel, workspaces: Mapping[Reduce, Tensor]) -> Kernel:
    """Replace each earlier reduction in a phase by a reduction over its partial results."""
    combined: dict[Node, Node] = {}
    for reduce, workspace in workspaces.items():
        parts = Load(reduce.dtype, (), workspace, _workspace_position(phase, reduce, _PART))
        combined[reduce] = dataclasses.replace(reduce, operands=(parts,), over=(_PART,))
    return phase.rewrite(lambda node: node, replacing=combined)


def _workspace_shape(kernel: Kernel, reduce: Reduce) -> tuple[Size, ...]:
    """Return the shape of a reduction's workspace: one result for each share."""
    return tuple(axis.extent for axis in (_SHARE, *kernel.in_order(reduce.axes)))


def _workspace_position(kernel: Kernel, reduce: Reduce, share: Axis) -> Affine:
    axes = (share, *kernel.in_order(reduce.axes))
    return Affine.build(zip(axes, dense_strides(_workspace_shape(kernel, reduce)), strict=True))
