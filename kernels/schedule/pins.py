"""Validates a schedule that the user pinned, and fills in what it leaves out.

docs/compiler/device.md lists the keys. A pin that cannot work raises `UnsupportedError` with the reason.
"""

import dataclasses
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from kernels.ir.errors import UnsupportedError, suggestion
from kernels.schedule.automatic import loop_order, why_not_packed
from kernels.schedule.kernel import Kernel, Sort
from kernels.schedule.merge import Runs, can_merge
from kernels.schedule.reduction_loops import splittable_axes
from kernels.schedule.schedule import Schedule
from kernels.schedule.target import LoweringTarget

Names = Sequence[str]


@dataclass(frozen=True)
class SchedulePin:
    """The keys of a case's `schedule`. `merge` applies first, and the rest use the merged axes' names."""

    merge: Sequence[Names] = ()
    tile: Names = ()
    ub: Names | None = None
    cores: Names = ()
    loops: Names = ()
    share: str | None = None
    packed: bool = False


def pinned_runs(kernel: Kernel, pin: SchedulePin) -> Runs:
    """Return the runs of axes that a pin merges, after checking that they can merge."""
    _require_axes("merge", [name for run in pin.merge for name in run], kernel)
    for outer, inner in (pair for run in pin.merge for pair in itertools.pairwise(run)):
        if kernel.order.index(inner) != kernel.order.index(outer) + 1:
            raise _invalid(
                f"{outer} and {inner} cannot merge: the axes lie in the order {_listed(kernel.order)}"
            )
        if not can_merge(kernel, outer, inner):
            reason = "some tensor or reduction does not run through them as one"
            raise _invalid(
                f"{outer} and {inner} cannot merge: {reason}. To merge only their loops, list both in cores"
            )
    return pin.merge


def pinned_schedule(kernel: Kernel, pin: SchedulePin, backend: LoweringTarget) -> Schedule:
    """Return the schedule that a pin describes, for a kernel whose axes are already merged.

    Unless the pin has `ub`, a buffer spans the tiled axes, and the axes inside the first tiled one that are
    not in `cores`.
    """
    lists = {"tile": pin.tile, "ub": pin.ub or (), "cores": pin.cores, "loops": pin.loops}
    for key, names in (lists | {"share": [pin.share] if pin.share else []}).items():
        _require_axes(key, names, kernel)
    inside = (
        itertools.dropwhile(lambda name: name not in pin.tile, kernel.order) if pin.tile else kernel.order
    )
    ub = [name for name in inside if name in pin.tile or name not in pin.cores] if pin.ub is None else pin.ub
    whole = [name for name in ub if name not in pin.tile]
    for name in pin.tile:
        if name not in ub:
            raise _invalid(f"{name} is tiled, so ub must list it")
    for name in (*pin.cores, *pin.loops, pin.share or ""):
        if name in whole:
            raise _invalid(f"{name} is whole in UB, so it has no loop; add it to tile, or leave it out of ub")
    for name in pin.cores:
        if name not in kernel.stored:
            raise _invalid(
                f"{name} is reduced, so cores would write the same results; name it in share instead"
            )
    if kernel.serial_axis in pin.cores:
        raise _invalid(f"one core must go along {kernel.serial_axis} in order, so leave it out of cores")
    if isinstance(kernel.row_op, Sort) and kernel.row_op.along not in ub:
        raise _invalid(f"{kernel.row_op.along} is sorted, so tile or ub must list it")
    if pin.share and pin.share not in (axis.name for axis in splittable_axes(kernel)):
        raise _invalid(f"cores cannot share {pin.share}: every reduction of the kernel must run along it")

    def ordered(names: Collection[str]) -> tuple[str, ...]:
        return tuple(name for name in kernel.order if name in names)

    loops = tuple(dict.fromkeys([*pin.cores, *pin.loops, *loop_order(kernel)]))
    loops = tuple(sorted(loops, key=lambda name: name == kernel.serial_axis))
    schedule = Schedule(ordered(ub), ordered(pin.tile), tuple(pin.cores), loops, pin.share)
    if pin.packed and (reason := why_not_packed(kernel, schedule, backend)):
        raise _invalid(f"rows cannot be packed: {reason}")
    return dataclasses.replace(schedule, packed=pin.packed)


def _require_axes(key: str, names: Names, kernel: Kernel) -> None:
    """Check that the names under one key of a pin are axes of the kernel, and distinct."""
    for number, name in enumerate(names):
        if name not in kernel.order:
            known = f"its axes are {_listed(kernel.order)}" if kernel.order else "it has none"
            hint = suggestion(name, kernel.order) or " An axis of fixed extent 1 drops out."
            raise UnsupportedError(f"the schedule's {key} names the axis '{name}', but {known}.{hint}")
        if name in names[:number]:
            raise UnsupportedError(f"the schedule's {key} names {name} twice")


def _invalid(reason: str) -> UnsupportedError:
    return UnsupportedError(f"the schedule cannot work: {reason}")


def _listed(names: Names) -> str:
    return ", ".join(names)
