"""Runs the steps from a group to its forms: the lowered schedules that are compiled together."""

from collections.abc import Mapping

from kernels.ir.sizes import Shape
from kernels.schedule import automatic
from kernels.schedule.group import Group
from kernels.schedule.kernel import Kernel, Sort
from kernels.schedule.kernel_builder import build_kernel
from kernels.schedule.lower import lower
from kernels.schedule.merge import contiguous_runs, merge_axes
from kernels.schedule.nest import Form
from kernels.schedule.pins import SchedulePin, pinned_runs, pinned_schedule
from kernels.schedule.reduction_loops import split_phases
from kernels.schedule.schedule import Schedule
from kernels.schedule.sorting import merge_sort_phases
from kernels.schedule.target import LoweringTarget


def prepare_kernel(
    group: Group, strides: Mapping[str, Shape], backend: LoweringTarget, pin: SchedulePin | None = None
) -> Kernel:
    """Build a group's kernel, merge its axes, and legalize it for the back end.

    With a pin, only the axes that the pin names are merged. Raise `Unfusable` as `build_kernel` does.
    """
    kernel = build_kernel(group, strides)
    kernel = merge_axes(kernel, pinned_runs(kernel, pin) if pin else contiguous_runs(kernel))
    return backend.legalize(kernel)


def make_form(name: str, kernel: Kernel, schedule: Schedule, backend: LoweringTarget) -> Form:
    """Lower a kernel under a schedule, and run the back end's passes on each phase."""
    sort = kernel.row_op
    if isinstance(sort, Sort) and sort.along in schedule.tiled:
        nests = merge_sort_phases(kernel, sort, schedule, backend)
    else:
        parts = split_phases(kernel, schedule) if schedule.split else _scatter_phases(kernel, schedule)
        nests = [lower(backend.layouts(*part)) for part in parts]
    return Form(name, kernel, schedule, tuple(map(backend.run_passes, nests)))


def _scatter_phases(kernel: Kernel, schedule: Schedule) -> list[tuple[Kernel, Schedule]]:
    """Return a kernel whole, or for a scatter the copy of its tensor and then the writes over that."""
    if not kernel.stores[-1].lookup:
        return [(kernel, schedule)]
    return [(Kernel(kernel.order, (store,)), schedule) for store in kernel.stores]


def tiled_form(kernel: Kernel, backend: LoweringTarget) -> Form:
    """Return the form that fits at any size. Every kernel without a pinned schedule has it."""
    return make_form("tiled", kernel, automatic.tiled_schedule(kernel, backend), backend)


def pinned_form(
    group: Group, strides: Mapping[str, Shape], backend: LoweringTarget, pin: SchedulePin
) -> Form:
    """Return the only form of a group whose schedule is pinned."""
    kernel = prepare_kernel(group, strides, backend, pin)
    return make_form("pinned", kernel, pinned_schedule(kernel, pin, backend), backend)


def all_forms(tiled: Form, backend: LoweringTarget) -> tuple[Form, ...]:
    """Return the tiled form, and the other forms that are worth compiling beside it.

    Each form costs compile time, so `rows` is kept only if the back end expects a gain from it.
    """
    forms = [tiled]
    if schedule := automatic.rows_schedule(tiled.kernel, tiled.schedule):
        rows = make_form("rows", tiled.kernel, schedule, backend)
        if backend.gains_from_whole_rows(rows, tiled):
            forms.append(rows)
    for name, schedule in backend.extra_schedules(tiled).items():
        forms.append(make_form(name, tiled.kernel, schedule, backend))
    if schedule := automatic.split_schedule(tiled.kernel, tiled.schedule):
        forms.append(make_form("split", tiled.kernel, schedule, backend))
    return tuple(forms)
