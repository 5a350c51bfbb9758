"""Derives a kernel's default schedules from its axes: `tiled`, `rows` and `split`.

The last two are variations on the first. docs/compiler/device.md says when each is compiled.
"""

import dataclasses

from kernels.schedule.affine import longest_axes
from kernels.schedule.kernel import Kernel, Load, Reduce, Sort, postorder
from kernels.schedule.reduction_loops import splittable_axes
from kernels.schedule.schedule import Schedule
from kernels.schedule.target import LoweringTarget

# A reduced axis that is known to be shorter than this is not worth splitting over the cores.
_MIN_SPLIT_EXTENT = 16


def tiled_schedule(kernel: Kernel, backend: LoweringTarget) -> Schedule:
    """Return the schedule that tiles every axis in UB, and so fits at any size."""
    ub = backend.ub_axes(kernel)
    # Spreading an axis that a reduction does not vary along would repeat the reduction for each tile.
    would_repeat = {
        axis.name
        for store in kernel.stores
        for node in (postorder([store]) if kernel.reductions else ())
        if isinstance(node, Reduce) and node.over
        for axis in store.axes - node.axes
    }
    cores = tuple(
        name for name in kernel.order if name in kernel.stored - would_repeat - {kernel.serial_axis}
    )
    loops = sorted(loop_order(kernel), key=lambda name: name not in cores)
    schedule = Schedule(ub=ub, tiled=ub, cores=cores, loops=tuple(loops))
    return dataclasses.replace(schedule, packed=why_not_packed(kernel, schedule, backend) is None)


def loop_order(kernel: Kernel) -> list[str]:
    """Return the axes in nesting order, outermost first.

    An axis that more reductions vary along goes further out, so that no reduction is repeated. A scan's
    axis is innermost, so that only one tile's totals need be carried.
    """
    varying = [{axis.name for axis in reduce.axes} for reduce in kernel.reductions]
    return sorted(
        kernel.order, key=lambda name: (name == kernel.serial_axis, -sum(name in axes for axes in varying))
    )


def why_not_packed(kernel: Kernel, schedule: Schedule, backend: LoweringTarget) -> str | None:
    """Return why this schedule's rows in UB must be padded, or None if they can be packed.

    Only the first of a tile's packed rows is aligned, so every instruction must take all of them at once.
    """
    bounds = [bound for node in kernel.nodes if isinstance(node, Load) for bound in node.bounds]
    if not backend.packs_rows:
        return f"{backend.device.name} pads every row"
    if kernel.row_op:
        return "a scan or a sort takes them one at a time"
    if len(schedule.ub) > 2 or schedule.split:
        return "a buffer would span more than two axes"
    has_padded_window = any(len(bound.position.terms) > 1 for bound in bounds)
    if has_padded_window or any(reduce.is_product for reduce in kernel.reductions):
        return "a matrix product or a padded window may take them one at a time"
    return None


def rows_schedule(kernel: Kernel, tiled: Schedule) -> Schedule | None:
    """Return the schedule that keeps whole rows in UB, or None if the kernel has no such rows.

    A row is then read once, however many loops run along it. It spans the reduced or sorted axes; failing
    that, a concat's axis and those inside it; failing that, the last axis.
    """
    reduced = {axis.name for reduce in kernel.reductions if not reduce.is_product for axis in reduce.over}
    concat_axis = kernel.stores[-1].concat_axis
    if isinstance(kernel.row_op, Sort):
        whole = {kernel.row_op.along}
    elif reduced:
        whole = reduced
    elif concat_axis in kernel.order:
        whole = set(kernel.order[kernel.order.index(concat_axis) :])
    else:
        whole = set(kernel.order[1:][-1:]) if not kernel.reductions else set()
    whole &= set(tiled.ub)
    if not whole:
        return None

    def without(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in names if name not in whole)

    return dataclasses.replace(tiled, tiled=without(tiled.tiled), cores=without(tiled.cores))


def split_schedule(kernel: Kernel, tiled: Schedule) -> Schedule | None:
    """Return the schedule that splits a reduced axis over the cores, or None if no axis suits.

    It is for reductions with too few results to keep the cores busy.
    """
    axes = splittable_axes(kernel)
    if not axes or any(reduce.is_product for reduce in kernel.reductions):
        return None
    (axis,) = longest_axes(axes[::-1])
    is_short = axis.extent.constant is not None and axis.extent.constant < _MIN_SPLIT_EXTENT
    # Every stored axis may be spread here: all that a core repeats is combining a few partial results.
    cores = tuple(name for name in tiled.loops if name in kernel.stored)
    return None if is_short else dataclasses.replace(tiled, cores=cores, split=axis.name, packed=False)
