"""Splits reductions over the cores, by rewriting one Kernel into phases that meet in a workspace."""

import dataclasses
from collections.abc import Mapping

from kernels.ir.sizes import Size, dense_strides, product
from kernels.schedule.affine import Affine, Axis
from kernels.schedule.kernel import Kernel, Load, Node, Reduce, Store, Tensor
from kernels.schedule.schedule import SHARES, Schedule
from kernels.schedule.sweeps import find_reduction_loops

# Both axes run over the shares. A core writes its partial result along `_SHARE`, which is spread over the
# cores, and reads everyone's along `_PART`, which is whole in UB.
_SHARE = Axis("share", Size.symbol(SHARES))
_PART = Axis("part", Size.symbol(SHARES))


def splittable_axes(kernel: Kernel) -> tuple[Axis, ...]:
    """Return the axes that every reduction of the kernel runs along, outermost first."""
    if not kernel.reductions:
        return ()
    return kernel.in_order(set.intersection(*(set(reduce.over) for reduce in kernel.reductions)))


def split_phases(kernel: Kernel, schedule: Schedule) -> list[tuple[Kernel, Schedule]]:
    """Rewrite a kernel into phases that split its reductions along `schedule.split`.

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
