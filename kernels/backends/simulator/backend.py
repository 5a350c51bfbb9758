"""Implements `Backend` for simulated chips."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kernels.backends.backend import Backend, TilingTimer
from kernels.backends.simulator.compiler import schedules
from kernels.backends.simulator.compiler.cost_model import gm_bytes
from kernels.backends.simulator.compiler.layouts import DmaLayouts
from kernels.backends.simulator.compiler.legalize import absorb_broadcasts, peel_axes, widen_bf16
from kernels.backends.simulator.compiler.printer import ChipPrinter
from kernels.backends.simulator.compiler.spill import spill_queues
from kernels.backends.simulator.compiler.tiler import best_tilings, measured_tiling
from kernels.backends.simulator.runtime.launcher import SimulatorLauncher
from kernels.backends.toolchains import simulator_toolchain
from kernels.device.hardware import Chip
from kernels.optimizer.fusion.target import CostModel
from kernels.runtime.plan import Binaries
from kernels.schedule.kernel import Kernel
from kernels.schedule.nest import Form, Nest
from kernels.schedule.passes.buffer_allocation import allocate_buffers
from kernels.schedule.passes.join import join_computes
from kernels.schedule.schedule import Schedule
from kernels.tiling.tiling import Tiling, TilingPin
from kernels.toolchain.flags import Toolchain

# With this many incoming and outgoing queues, spilling always succeeds.
_ENOUGH_QUEUES = 3


@dataclass
class SimulatorBackend(Backend):
    """Compiles for any chip. It reads the chip's figures, and never its name."""

    device: Chip
    uses_caller_memory = False

    def legalize(self, kernel: Kernel) -> Kernel:
        return absorb_broadcasts(widen_bf16(kernel, self.device), self.device)

    def ub_axes(self, kernel: Kernel) -> tuple[str, ...]:
        return schedules.ub_axes(kernel)

    @property
    def packs_rows(self) -> bool:
        # An NDDMA with one axis loads a row at a time, and each load must start at an aligned address.
        return self.device.packed_rows and self.device.nddma_axes != 1

    def layouts(self, kernel: Kernel, schedule: Schedule) -> DmaLayouts:
        return DmaLayouts(kernel, schedule, self.device)

    def run_passes(self, nest: Nest) -> Nest:
        chip = self.device
        nest = join_computes(nest, chip, can_join=lambda compute: bool(compute.steps))
        nest = peel_axes(spill_queues(nest, chip), chip)
        return allocate_buffers(nest, {"in": chip.in_queues, "out": chip.out_queues})

    def gains_from_whole_rows(self, rows: Form, tiled: Form) -> bool:
        return schedules.saves_a_copy(rows, tiled, self.device)

    def extra_schedules(self, tiled: Form) -> dict[str, Schedule]:
        columns = schedules.columns_schedule(tiled.kernel, tiled.schedule)
        return {"columns": columns} if columns else {}

    @property
    def has_few_queues(self) -> bool:
        return min(self.device.in_queues, self.device.out_queues) < _ENOUGH_QUEUES

    @property
    def cost_model(self) -> CostModel:
        return self._best_cost

    def _best_cost(self, forms: Sequence[Form], sizes: Mapping[str, int]) -> tuple[float, float]:
        """Return the predicted cycles and GM bytes of a kernel's best tiling."""
        tiling = self.tile(forms, sizes, TilingPin())
        return tiling.estimate, gm_bytes(forms[tiling.form], tiling, sizes)

    def tile(self, forms: Sequence[Form], sizes: Mapping[str, int], pin: TilingPin) -> Tiling:
        return best_tilings(forms, self.device, sizes, pin)[0]

    def tile_by_measuring(
        self, forms: Sequence[Form], sizes: Mapping[str, int], timer: TilingTimer | None
    ) -> Tiling:
        if timer is None:
            return self.tile(forms, sizes, TilingPin())
        return measured_tiling(forms, self.device, sizes, timer)

    def printer(self) -> ChipPrinter:
        return ChipPrinter()

    @property
    def toolchain(self) -> Toolchain:
        return simulator_toolchain()

    def launcher(self, binaries: Binaries) -> SimulatorLauncher:
        return SimulatorLauncher(self.device, binaries)
