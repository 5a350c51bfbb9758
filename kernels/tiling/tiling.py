"""Defines `Tiling` and `TilingPin`, and the checks on them that every back end makes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kernels.device.hardware import Device
from kernels.ir.errors import UnsupportedError, suggestion
from kernels.schedule.nest import Form
from kernels.schedule.schedule import DEPTH, SHARES, tile_symbol


@dataclass(frozen=True)
class Tiling:
    """The integers that a kernel runs with at some sizes."""

    # An index into the kernel's forms.
    form: int
    # The tile length of each tiled axis.
    tiles: Mapping[str, int]
    # How many cores each phase uses. On the host they are threads.
    cores: tuple[int, ...]
    # The buffers in a queue: 2 for double buffering.
    depth: int
    # How many shares a split reduction has.
    shares: int
    # The predicted cycles, or the simulated ones if `is_measured`. The host leaves it at 0.
    estimate: float = field(default=0.0, compare=False)
    is_measured: bool = False
    # On the host, each thread's work is cut into this many parts, which another thread may take over.
    parts: int = 1

    @property
    def symbols(self) -> dict[str, int]:
        """The value of each tiling symbol that a loop nest may use."""
        tiles = {tile_symbol(name): length for name, length in self.tiles.items()}
        return {**tiles, DEPTH: self.depth, SHARES: self.shares}


@dataclass(frozen=True)
class TilingPin:
    """The parts of a tiling that a user has fixed. The tiler chooses the rest."""

    form: str | None = None
    tiles: Mapping[str, int] = field(default_factory=dict)
    cores: int | None = None
    buffers: int | None = None
    shares: int | None = None


def pin_allows(pin: TilingPin, form: Form) -> bool:
    """Say whether a form has everything that a pin names."""
    has_axes = set(pin.tiles) <= set(form.schedule.tiled)
    has_shares = pin.shares is None or form.schedule.split is not None
    return has_axes and has_shares and pin.form in (None, form.name)


def check_tiling_pin(forms: Sequence[Form], pin: TilingPin, device: Device, queue_depth: int = 1) -> None:
    """Raise `UnsupportedError`, with the reason, if a pin suits none of a kernel's forms or the device."""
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
    if not any(pin_allows(pin, form) for form in forms):
        raise UnsupportedError("no form of this kernel has all that the tiling names")
    if (pin.buffers or 1) > queue_depth:
        raise UnsupportedError(
            f"the tiling needs {pin.buffers} buffers a queue, but {device.name} has {queue_depth}"
        )


def require_fit(form: Form, device: Device) -> None:
    """Raise `UnsupportedError` unless a form fits UB with tiles of one element.

    The form must have no whole axis. Its footprint then does not depend on the sizes.
    """
    smallest = {tile_symbol(name): 1 for name in form.schedule.tiled} | {DEPTH: 1}
    needed = form.footprint(smallest)
    if needed > device.ub_bytes:
        raise UnsupportedError(
            f"even the smallest tile needs {needed} bytes of UB, but {device.name} has {device.ub_bytes}"
        )
