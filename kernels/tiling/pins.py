"""Holds a pinned tiling against a kernel's forms and the chip."""

from collections.abc import Sequence

from kernels.device.chip import Chip
from kernels.ir.errors import UnsupportedError, suggestion
from kernels.schedule.forms import Form
from kernels.tiling.tiling import TilingPin


def allows(pin: TilingPin, form: Form) -> bool:
    has_axes = set(pin.tiles) <= set(form.schedule.tiled)
    return (
        has_axes and pin.form in (None, form.name) and (pin.shares is None or form.schedule.split is not None)
    )


def check_pin(forms: Sequence[Form], chip: Chip, pin: TilingPin) -> None:
    names = [form.name for form in forms]
    tiled = list(dict.fromkeys(name for form in forms for name in form.schedule.tiled))
    if pin.form not in (None, *names):
        raise UnsupportedError(
            f"the tiling names the form '{pin.form}', but this kernel has {', '.join(names)}"
        )
    for name in pin.tiles:
        if name not in tiled:
            known = f"its tiled axes are {', '.join(tiled)}" if tiled else "it has no tiled axis"
            raise UnsupportedError(
                f"the tiling names the axis '{name}', but {known}.{suggestion(name, tiled)}"
            )
    if not any(allows(pin, form) for form in forms):
        raise UnsupportedError("no form of this kernel has all that the tiling names")
    # The host's threads take turns, so a pin there holds on any machine.
    if chip.simulated and (pin.cores or 1) > chip.cores:
        raise UnsupportedError(f"the tiling needs {pin.cores} cores, but {chip.name} has {chip.cores}")
    if (pin.buffers or 1) > chip.queue_depth:
        raise UnsupportedError(
            f"the tiling needs {pin.buffers} buffers a queue, but {chip.name} has {chip.queue_depth}"
        )
