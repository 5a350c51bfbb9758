"""The schedules worth having for a kernel, read off its axes."""

import dataclasses

from kernels.schedule.affine import longest_axes
from kernels.schedule.kernel import Kernel, Load, Reduce, postorder
from kernels.schedule.lowering import LoweringTarget
from kernels.schedule.schedule import Schedule
from kernels.schedule.split import splittable_axes

# A reduced axis that is known to be shorter than this is not worth splitting over the cores.
_MIN_SPLIT_EXTENT = 16


def tiled_schedule(kernel: Kernel, backend: LoweringTarget) -> Schedule:
    """Every axis in UB is tiled, so this one serves any size."""
    ub = backend.ub_axes(kernel)
    # Spreading an axis that a reduction lacks would repeat that reduction for each of its tiles.
    would_repeat = {
        axis.name
        for store in kernel.stores
        for node in (postorder([store]) if kernel.reductions else ())
        if isinstance(node, Reduce) and node.over
        for axis in store.axes - node.axes
    }
    cores = tuple(name for name in kernel.order if name in kernel.stored - would_repeat)
    loops = sorted(loop_order(kernel), key=lambda name: name not in cores)
    schedule = Schedule(ub=ub, tiled=ub, cores=cores, loops=tuple(loops))
    return dataclasses.replace(schedule, packed=why_not_packed(kernel, schedule, backend) is None)


def loop_order(kernel: Kernel) -> list[str]:
    """The axes that more reductions vary along go further out, so that no reduction is repeated."""
    varying = [{axis.name for axis in reduce.axes} for reduce in kernel.reductions]
    return sorted(kernel.order, key=lambda name: -sum(name in axes for axes in varying))


def why_not_packed(kernel: Kernel, schedule: Schedule, backend: LoweringTarget) -> str | None:
    """Only the first of packed rows is aligned, so every instruction must take all of a tile's at once."""
    bounds = [bound for node in kernel.nodes if isinstance(node, Load) for bound in node.bounds]
    if not backend.packs_rows:
        return f"{backend.device.name} pads every row"
    if len(schedule.ub) > 2 or schedule.split:
        return "a buffer would span more than two axes"
    has_padded_window = any(len(bound.position.terms) > 1 for bound in bounds)
    if has_padded_window or any(reduce.is_product for reduce in kernel.reductions):
        return "a matrix product or a padded window may take them one at a time"
    return None


def rows_schedule(kernel: Kernel, tiled: Schedule) -> Schedule | None:
    """Whole rows in UB, so that a row is read once however many loops would run along it."""
    reduced = {axis.name for reduce in kernel.reductions if not reduce.is_product for axis in reduce.over}
    joint = kernel.stores[-1].joint
    if reduced:
        whole = reduced
    elif joint in kernel.order:
        whole = set(kernel.order[kernel.order.index(joint) :])
    else:
        whole = set(kernel.order[1:][-1:]) if not kernel.reductions else set()
    whole &= set(tiled.ub)
    if not whole:
        return None

    def without(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in names if name not in whole)

    return dataclasses.replace(tiled, tiled=without(tiled.tiled), cores=without(tiled.cores))


def split_schedule(kernel: Kernel, tiled: Schedule) -> Schedule | None:
    """For when the results are too few to keep the cores busy."""
    axes = splittable_axes(kernel)
    if not axes or any(reduce.is_product for reduce in kernel.reductions):
        return None
    (axis,) = longest_axes(axes[::-1])
    is_short = axis.extent.constant is not None and axis.extent.constant < _MIN_SPLIT_EXTENT
    # Once a reduction is only a few partial results, each core can afford to total them for itself.
    cores = tuple(name for name in tiled.loops if name in kernel.stored)
    return None if is_short else dataclasses.replace(tiled, cores=cores, split=axis.name, packed=False)
