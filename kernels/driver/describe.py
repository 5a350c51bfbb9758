"""Prints schedules and tilings for `kernels show`, in the form in which a case would pin them."""

from collections.abc import Iterator, Mapping

from kernels.driver.program import GeneratedKernel, Program
from kernels.ir.sizes import shape_text
from kernels.runtime.plan import kernel_name
from kernels.schedule.nest import Form
from kernels.tiling.tiling import Tiling


def schedules_text(program: Program) -> Iterator[str]:
    """Yield lines that give each kernel's axes, and the schedule of each of its forms."""
    for number, kernel in enumerate(program.kernels):
        axes = ", ".join(f"{axis.name} = {axis.extent}" for axis in kernel.forms[0].kernel.axes)
        yield f"{kernel_name(number)}: {axes or 'no axes'}"
        yield from (f"  schedule: {_schedule_pin(form)}  # {form.name}" for form in kernel.forms)


def tiling_text(
    number: int, kernel: GeneratedKernel, tiling: Tiling, sizes: Mapping[str, int]
) -> Iterator[str]:
    """Yield lines that give one kernel's chosen form, its use of the unified buffer (UB), and its tiling."""
    form = kernel.forms[tiling.form]
    ub_bytes = form.footprint({**sizes, **tiling.symbols})
    pin = {
        "tile": tiling.tiles and _mapping(tiling.tiles),
        "cores": max(tiling.cores),
        "buffers": tiling.depth,
    }
    pin["shares"] = tiling.shares if form.schedule.split else 0
    cycles = f", about {tiling.estimate:.0f} cycles" if tiling.estimate else ""
    yield f"{kernel_name(number)}: {form.name}, {ub_bytes} bytes of UB{cycles}"
    yield f"  tiling: {_mapping({key: value for key, value in pin.items() if value})}"


def _schedule_pin(form: Form) -> str:
    schedule = form.schedule
    whole = set(schedule.ub) - set(schedule.tiled)
    loops = [name for name in schedule.loops if name not in whole and name not in schedule.cores]
    lists = {
        "merge": [shape_text(run) for run in form.kernel.merged],
        "tile": schedule.tiled,
        "ub": schedule.ub,
        "cores": schedule.cores,
        "loops": loops if len(loops) > 1 else (),
    }
    pin = {key: shape_text(names) for key, names in lists.items() if names or key == "ub"}
    pin |= {"share": schedule.split} if schedule.split else {}
    return _mapping(pin | ({"packed": "true"} if schedule.packed else {}))


def _mapping(entries: Mapping[str, object]) -> str:
    return "{" + ", ".join(f"{key}: {value}" for key, value in entries.items()) + "}"
