"""Splits reductions over the cores, by rewriting one Kernel into phases that meet in a workspace."""

import dataclasses
from collections.abc import Mapping

from kernels.ir.sizes import Size, dense_strides, product
from kernels.schedule.affine import Affine, Axis
from kernels.schedule.kernel import Kernel, Load, Node, Reduce, Store, Tensor
from kernels.schedule.schedule import SHARES, Schedule
from kernels.schedule.sweeps import find_reduction_loops

# A core writes the partial result of its own share, and later reads those of all the parts.
_SHARE = Axis("share", Size.symbol(SHARES))
_PART = Axis("part", Size.symbol(SHARES))


def splittable_axes(kernel: Kernel) -> tuple[Axis, ...]:
    """The axes that every reduction runs along."""
    if not kernel.reductions:
        return ()
    return kernel.in_order(set.intersection(*(set(reduce.over) for reduce in kernel.reductions)))


def split_phases(kernel: Kernel, schedule: Schedule) -> list[tuple[Kernel, Schedule]]:
    """A phase for each sweep, which stores its partial results, and one for the rest of the kernel."""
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
    over = sorted(reduce.over, key=lambda axis: axis.name != schedule.split)
    partial = dataclasses.replace(reduce, over=tuple(over), share=_SHARE)
    axes = (_SHARE, *kernel.in_order(reduce.axes))
    return Store(reduce.dtype, (partial,), workspace, _workspace_position(kernel, reduce, _SHARE), axes)


def _read_totals_from_workspaces(phase: Kernel, workspaces: Mapping[Reduce, Tensor]) -> Kernel:
    """The phase with each earlier reduction read from its workspace."""
    combined: dict[Node, Node] = {}
    for reduce, workspace in workspaces.items():
        parts = Load(reduce.dtype, (), workspace, _workspace_position(phase, reduce, _PART))
        combined[reduce] = dataclasses.replace(reduce, operands=(parts,), over=(_PART,))
    return phase.rewrite(lambda node: node, replacing=combined)


def _workspace_shape(kernel: Kernel, reduce: Reduce) -> tuple[Size, ...]:
    return tuple(axis.extent for axis in (_SHARE, *kernel.in_order(reduce.axes)))


def _workspace_position(kernel: Kernel, reduce: Reduce, share: Axis) -> Affine:
    axes = (share, *kernel.in_order(reduce.axes))
    return Affine.build(zip(axes, dense_strides(_workspace_shape(kernel, reduce)), strict=True))
