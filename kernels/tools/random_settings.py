"""Hypothesis strategies for what must not change a result: the chip, the schedule and the tiling."""

from collections.abc import Sequence

from hypothesis import strategies as st

from kernels.device.chip import Chip
from kernels.device.files import load_chip
from kernels.schedule.forms import Form
from kernels.schedule.kernel import Kernel
from kernels.schedule.pins import SchedulePin
from kernels.schedule.split import splittable_axes
from kernels.tiling.tiling import TilingPin

# The passes read a chip's figures and never its name, so any mixture must work.
_ODD_FIGURES: dict[str, st.SearchStrategy[object]] = {
    "alignment": st.sampled_from([8, 64]),
    "packed_rows": st.booleans(),
    "copy_axes": st.integers(2, 3),
    "copy_rows": st.just(5),
    "nddma_axes": st.integers(0, 3),
    "in_queues": st.integers(2, 3),
    "out_queues": st.integers(2, 3),
    "queue_depth": st.just(1),
    "vector_ops": st.integers(1, 3),
    "vector_operands": st.integers(4, 5),
    "bf16_ops": st.just(["add", "exp", "matmul"]),
}


@st.composite
def figures(draw: st.DrawFn, chip: Chip) -> dict[str, object]:
    """Changes to the chip."""
    changes: dict[str, object] = {
        "ub_bytes": draw(st.sampled_from([chip.ub_bytes, 8192, 8192, 20_000])),
        # The host's own count differs from machine to machine.
        "cores": draw(st.sampled_from([chip.cores if chip.simulated else 2, 1, 3, 7])),
    }
    changes |= draw(st.just({}) | st.fixed_dictionaries({}, optional=_ODD_FIGURES))
    return {key: value for key, value in changes.items() if value != getattr(chip, key) or not chip.simulated}


@st.composite
def chips(draw: st.DrawFn, names: Sequence[str] = ("base", "v35", "host")) -> Chip:
    name = draw(st.sampled_from(names))
    return load_chip(name, **draw(figures(load_chip(name))))


@st.composite
def schedules(draw: st.DrawFn, kernel: Kernel) -> SchedulePin:
    """For a kernel whose axes have not been merged. Each axis is tiled, whole or a plain loop."""
    roles = {name: draw(st.sampled_from(["tiled", "tiled", "whole", "loop"])) for name in kernel.order}
    loops = draw(st.permutations([name for name in kernel.order if roles[name] != "whole"]))
    shareable = [axis.name for axis in splittable_axes(kernel) if axis.name in loops]
    return SchedulePin(
        tile=[name for name in kernel.order if roles[name] == "tiled"],
        ub=[name for name in kernel.order if roles[name] != "loop"],
        cores=[name for name in loops if name in kernel.stored and draw(st.booleans())],
        loops=loops,
        share=draw(st.sampled_from([None, *shareable])),
    )


@st.composite
def tilings(draw: st.DrawFn, form: Form, chip: Chip) -> TilingPin:
    """Small tiles, so that small tensors have many of them, and tails."""
    return TilingPin(
        form=form.name,
        tiles={name: draw(st.sampled_from([2, 1, 3, 7, 16])) for name in form.schedule.tiled},
        cores=draw(st.integers(1, chip.cores)),
        buffers=draw(st.integers(1, chip.queue_depth)),
        shares=draw(st.integers(1, 5)) if form.schedule.split else None,
    )
