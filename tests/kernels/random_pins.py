"""Hypothesis strategies for what must not change a result: the chip, the schedule and the tiling."""

from hypothesis import strategies as st

from kernels.device.chip_files import load_device
from kernels.fuzz.random_cases import figures
from kernels.schedule.kernel import Sort
from kernels.schedule.pins import SchedulePin
from kernels.schedule.reduction_loops import splittable_axes
from kernels.tiling.tiling import TilingPin


@st.composite
def chips(draw, names=("base", "v35", "host")):
    name = draw(st.sampled_from(names))
    return load_device(name, **draw(figures(load_device(name))))


@st.composite
def schedules(draw, kernel):
    """For a kernel whose axes have not been merged. Each axis is tiled, whole or a plain loop."""
    roles = {name: draw(st.sampled_from(["tiled", "tiled", "whole", "loop"])) for name in kernel.order}
    if isinstance(kernel.row_op, Sort) and roles[kernel.row_op.along] == "loop":
        roles[kernel.row_op.along] = "tiled"
    loops = draw(st.permutations([name for name in kernel.order if roles[name] != "whole"]))
    shareable = [axis.name for axis in splittable_axes(kernel) if axis.name in loops]
    return SchedulePin(
        tile=[name for name in kernel.order if roles[name] == "tiled"],
        ub=[name for name in kernel.order if roles[name] != "loop"],
        cores=[
            name
            for name in loops
            if name in kernel.stored and name != kernel.serial_axis and draw(st.booleans())
        ],
        loops=loops,
        share=draw(st.sampled_from([None, *shareable])),
    )


@st.composite
def tilings(draw, form, chip):
    """Small tiles, so that small tensors have many of them, and tails."""
    return TilingPin(
        form=form.name,
        tiles={name: draw(st.sampled_from([2, 1, 3, 7, 16])) for name in form.schedule.tiled},
        cores=draw(st.integers(1, chip.cores)),
        buffers=draw(st.integers(1, getattr(chip, "queue_depth", 1))),
        shares=draw(st.integers(1, 5)) if form.schedule.split else None,
    )
