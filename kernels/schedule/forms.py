"""Runs the steps from a group to its forms: the lowered schedules that are compiled together."""

from collections.abc import Mapping

from kernels.ir.sizes import Shape
from kernels.schedule import automatic
from kernels.schedule.group import Group
from kernels.schedule.kernel import Kernel
from kernels.schedule.kernel_builder import build_kernel
from kernels.schedule.lower import lower
from kernels.schedule.merge import contiguous_runs, merge_axes
from kernels.schedule.nest import Form
from kernels.schedule.pins import SchedulePin, pinned_runs, pinned_schedule
from kernels.schedule.reduction_loops import split_phases
from kernels.schedule.schedule import Schedule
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
    parts = split_phases(kernel, schedule) if schedule.split else [(kernel, schedule)]
    phases = (
        backend.run_passes(lower(backend.layouts(phase, phase_schedule))) for phase, phase_schedule in parts
    )
    return Form(name, kernel, schedule, tuple(phases))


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
