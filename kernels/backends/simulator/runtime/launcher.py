"""Runs a program's kernels on the simulator, through ctypes.

The structures here mirror those of `c/launch.h` and `c/simulator.h`, field by field, and must change with
them. They have no version, since the library is always built from the C files beside this one.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from kernels.backends.simulator.runtime.binding import Argument, LaunchRecord, Simulator, launch_record
from kernels.device.chip import Chip
from kernels.runtime.execute import Launched, LaunchHook
from kernels.runtime.loading import Loaded
from kernels.runtime.memory import junked
from kernels.runtime.plan import Binaries, Launch, Plan
from kernels.runtime.trace import Trace
from kernels.toolchain.loader import load_kernel


@dataclass(frozen=True)
class SimulatorLauncher:
    """Implements `runtime.execute.Launcher` for a simulated chip."""

    chip: Chip
    binaries: Binaries

    def launch(self, plan: Plan, memory: Loaded, trace: Trace | None, hook: LaunchHook | None) -> Launched:
        simulator = Simulator(self.binaries.runtime, self.chip, trace.add if trace else None)
        for launch in plan.launches:
            record = self.record(launch, memory.addresses(launch.name, dict(launch.arguments)))
            # Fill outputs with junk, so that an element that the kernel misses cannot keep a right value.
            for tensor in (tensor for tensor, role in launch.arguments if role != "input"):
                junked(memory.span(launch.name, tensor))
            if trace:
                trace.kernel = launch.name
            with hook(launch) if hook else contextlib.nullcontext():
                simulator.launch(record)
                record.raise_fault(launch.name)
        return Launched(simulator.stats, frozenset(simulator.forms))

    def time(self, launches: Sequence[Launch]) -> list[int]:
        simulator = Simulator(self.binaries.runtime, self.chip)
        cycles = []
        for launch in launches:
            # Timing moves no data, so the tensors need no addresses.
            record = self.record(launch, [0] * len(launch.arguments))
            cycles.append(simulator.time(record))
            record.raise_fault(launch.name)
        return cycles

    def record(self, launch: Launch, addresses: Sequence[int]) -> LaunchRecord:
        """Describe a launch to the simulator, with its tensors at `addresses`."""
        arguments = [
            Argument(each.name, role, address, each.dtype.bytes, each.span, each.shape, each.strides)
            for (each, role), address in zip(launch.arguments, addresses, strict=True)
        ]
        kernel = load_kernel(self.binaries.kernels[launch.kernel])
        return launch_record(kernel, launch.tiling, arguments, launch.cores)
