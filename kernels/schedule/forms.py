"""A kernel's forms: the few lowerings that are compiled together, of which each run picks one."""

from collections.abc import Mapping

from kernels.ir.sizes import Shape
from kernels.schedule import automatic
from kernels.schedule.build import build_kernel
from kernels.schedule.group import Group
from kernels.schedule.kernel import Kernel
from kernels.schedule.lower import lower
from kernels.schedule.lowering import Form, LoweringTarget
from kernels.schedule.merge import contiguous_runs, merge_axes
from kernels.schedule.pins import SchedulePin, pinned_runs, pinned_schedule
from kernels.schedule.schedule import Schedule
from kernels.schedule.split import split_phases


def prepare_kernel(
    group: Group, strides: Mapping[str, Shape], backend: LoweringTarget, pin: SchedulePin | None = None
) -> Kernel:
    kernel = build_kernel(group, strides)
    kernel = merge_axes(kernel, pinned_runs(kernel, pin) if pin else contiguous_runs(kernel))
    return backend.legalize(kernel)


def make_form(name: str, kernel: Kernel, schedule: Schedule, backend: LoweringTarget) -> Form:
    parts = split_phases(kernel, schedule) if schedule.split else [(kernel, schedule)]
    phases = (
        backend.run_passes(lower(backend.layouts(phase, phase_schedule))) for phase, phase_schedule in parts
    )
    return Form(name, kernel, schedule, tuple(phases))


def tiled_form(kernel: Kernel, backend: LoweringTarget) -> Form:
    return make_form("tiled", kernel, automatic.tiled_schedule(kernel, backend), backend)


def pinned_form(
    group: Group, strides: Mapping[str, Shape], backend: LoweringTarget, pin: SchedulePin
) -> Form:
    kernel = prepare_kernel(group, strides, backend, pin)
    return make_form("pinned", kernel, pinned_schedule(kernel, pin, backend), backend)


def all_forms(tiled: Form, backend: LoweringTarget) -> tuple[Form, ...]:
    """Each form costs compile time, so whole rows get one only if they save reading a row again."""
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
