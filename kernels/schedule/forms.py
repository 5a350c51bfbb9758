"""A kernel's forms: the few lowerings that are compiled together, of which each run picks one."""

from collections.abc import Mapping
from dataclasses import dataclass

from kernels.backends.host.compiler.legalize import widen_factors
from kernels.backends.host.compiler.prefetch import prefetch_rows
from kernels.backends.simulator.compiler.legalize import absorb_broadcasts, widen_bf16
from kernels.backends.simulator.compiler.peel import peel_axes
from kernels.backends.simulator.compiler.spill import spill_queues
from kernels.device.chip import Chip
from kernels.ir.sizes import Shape
from kernels.schedule import automatic
from kernels.schedule.build import build_kernel
from kernels.schedule.group import Group
from kernels.schedule.kernel import Kernel, Tensor
from kernels.schedule.lower import lower
from kernels.schedule.merge import contiguous_runs, merge_axes
from kernels.schedule.nest import Compute, Copy, Loop, Nest, work_in
from kernels.schedule.passes.assign import assign_buffers
from kernels.schedule.passes.join import join_computes
from kernels.schedule.pins import SchedulePin, pinned_runs, pinned_schedule
from kernels.schedule.schedule import Schedule
from kernels.schedule.split import split_phases
from kernels.schedule.sweeps import sweeps_of

_CHIP_PASSES = (join_computes, spill_queues, peel_axes, assign_buffers)
_HOST_PASSES = (join_computes, prefetch_rows, assign_buffers)


@dataclass(frozen=True)
class Form:
    """One schedule, lowered. All cores finish a phase before any starts the next."""

    name: str
    kernel: Kernel
    schedule: Schedule
    phases: tuple[Nest, ...]

    @property
    def copies(self) -> list[Copy]:
        return [work for nest in self.phases for work in work_in(nest.body) if isinstance(work, Copy)]

    def footprint(self, symbols: Mapping[str, int]) -> int:
        """The bytes of UB that it needs, given the sizes and the tiling's symbols."""
        return max(int(nest.footprint.evaluate(symbols)) for nest in self.phases)

    @property
    def tensors(self) -> list[Tensor]:
        works = (work for nest in self.phases for work in work_in(nest.body))
        return list(dict.fromkeys(tensor for work in works for tensor in work.tensors))


def kernel_for(
    group: Group, strides: Mapping[str, Shape], chip: Chip, pin: SchedulePin | None = None
) -> Kernel:
    kernel = build_kernel(group, strides)
    kernel = merge_axes(kernel, pinned_runs(kernel, pin) if pin else contiguous_runs(kernel))
    return absorb_broadcasts(widen_bf16(kernel, chip), chip) if chip.simulated else widen_factors(kernel)


def make_form(name: str, kernel: Kernel, schedule: Schedule, chip: Chip) -> Form:
    phases = []
    for part, own in split_phases(kernel, schedule) if schedule.split else [(kernel, schedule)]:
        nest = lower(part, own, chip)
        for chip_pass in _CHIP_PASSES if chip.simulated else _HOST_PASSES:
            nest = chip_pass(nest, chip)
        phases.append(nest)
    return Form(name, kernel, schedule, tuple(phases))


def tiled_form(kernel: Kernel, chip: Chip) -> Form:
    return make_form("tiled", kernel, automatic.tiled_schedule(kernel, chip), chip)


def pinned_form(group: Group, strides: Mapping[str, Shape], chip: Chip, pin: SchedulePin) -> Form:
    kernel = kernel_for(group, strides, chip, pin)
    return make_form("pinned", kernel, pinned_schedule(kernel, pin, chip), chip)


def all_forms(tiled: Form, chip: Chip) -> tuple[Form, ...]:
    """Each form costs compile time, so whole rows get one only if they save reading a row again."""
    forms = [tiled]
    if schedule := automatic.rows_schedule(tiled.kernel, tiled.schedule):
        rows = make_form("rows", tiled.kernel, schedule, chip)
        if _saves_a_copy(rows, tiled, chip) if chip.simulated else _revisits_rows(tiled.kernel):
            forms.append(rows)
    if chip.simulated and (schedule := automatic.columns_schedule(tiled.kernel, tiled.schedule)):
        forms.append(make_form("columns", tiled.kernel, schedule, chip))
    if schedule := automatic.split_schedule(tiled.kernel, tiled.schedule):
        forms.append(make_form("split", tiled.kernel, schedule, chip))
    return tuple(forms)


def _revisits_rows(kernel: Kernel) -> bool:
    folded = {axis.name for reduce in kernel.reductions if not reduce.is_product for axis in reduce.over}
    return bool(folded) and (len(sweeps_of(kernel)) > 1 or not folded.isdisjoint(kernel.stored))


def _saves_a_copy(rows: Form, tiled: Form, chip: Chip) -> bool:
    return _copies_in_loops(rows) < _copies_in_loops(tiled) and not _shuffles_long_pieces(rows, chip)


def _copies_in_loops(form: Form) -> int:
    loops = [statement for nest in form.phases for statement in nest.body if isinstance(statement, Loop)]
    return sum(isinstance(work, Copy) for work in work_in(loops))


def _shuffles_long_pieces(form: Form, chip: Chip) -> bool:
    """Placing a concat's piece at an unaligned offset only beats storing it if its rows are under a burst."""
    moves = (work for work in work_in(form.phases[0].body) if isinstance(work, Compute) and work.unaligned)
    rows = (move.axes[-1].extent * move.writes[0].node.dtype.bytes for move in moves)
    return any(row.constant is None or row.constant >= chip.burst_bytes for row in rows)
