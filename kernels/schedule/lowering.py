"""Declares what scheduling needs from a back end: `LoweringTarget`, and the `Layouts` that it makes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from kernels.device.chip import Device
from kernels.schedule.kernel import Kernel, Tensor
from kernels.schedule.layout import Layouts
from kernels.schedule.nest import Copy, Nest, work_in
from kernels.schedule.schedule import Schedule


@dataclass(frozen=True)
class Form:
    """A kernel lowered under one schedule. All cores finish a phase before any starts the next."""

    name: str
    kernel: Kernel
    schedule: Schedule
    phases: tuple[Nest, ...]

    @property
    def copies(self) -> list[Copy]:
        """The DMA transfers of all phases."""
        return [op for nest in self.phases for op in work_in(nest.body) if isinstance(op, Copy)]

    def footprint(self, symbols: Mapping[str, int]) -> int:
        """Return the bytes of UB that the form needs, given the sizes and the tiling's symbols."""
        return max(int(nest.footprint.evaluate(symbols)) for nest in self.phases)

    @property
    def tensors(self) -> list[Tensor]:
        """The tensors that any phase reads or writes, each once."""
        ops = (op for nest in self.phases for op in work_in(nest.body))
        return list(dict.fromkeys(tensor for op in ops for tensor in op.tensors))


class LoweringTarget(ABC):
    """The part of a back end that the shared scheduling code calls. The methods are in calling order."""

    device: Device

    @abstractmethod
    def legalize(self, kernel: Kernel) -> Kernel:
        """Rewrite a kernel to use only operations that the device has. No result may change."""

    @abstractmethod
    def ub_axes(self, kernel: Kernel) -> tuple[str, ...]:
        """Return the names of the axes that a buffer spans by default."""

    @property
    @abstractmethod
    def packs_rows(self) -> bool:
        """Whether a buffer's rows may follow one another without padding."""

    @abstractmethod
    def layouts(self, kernel: Kernel, schedule: Schedule) -> Layouts:
        """Return the maker of buffers, loads and stores for one schedule."""

    @abstractmethod
    def run_passes(self, nest: Nest) -> Nest:
        """Fit a freshly lowered loop nest to the device, and allocate its buffers."""

    @abstractmethod
    def gains_from_whole_rows(self, rows: Form, tiled: Form) -> bool:
        """Say whether the form that keeps whole rows in UB is worth compiling beside the tiled one."""

    def extra_schedules(self, tiled: Form) -> dict[str, Schedule]:
        """Return the further schedules that only this back end has, by the name of their form."""
        return {}
