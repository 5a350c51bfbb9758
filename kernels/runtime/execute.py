"""Carries out a Plan, on the simulator or on the host."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kernels.device.chip import Chip
from kernels.ir.binding import Array, numpy_dtype
from kernels.native.launch import Argument, LaunchRecord, launch_record, load_kernel, load_library
from kernels.runtime import memory
from kernels.runtime.plan import Launch, Plan, PlannedTensor
from kernels.runtime.trace import Trace
from kernels.simulator.binding import Simulator


@dataclass(frozen=True)
class Binaries:
    """The library of the simulator or of the host's runtime, and one for each kernel."""

    runtime: Path
    kernels: Sequence[Path]


@dataclass(frozen=True)
class Run:
    """`forms` are those that really ran. The host has no `stats`, and knows only its schedule's forms."""

    outputs: dict[str, Array]
    stats: Mapping[str, int]
    forms: frozenset[str]


def execute(plan: Plan, binaries: Binaries, inputs: Mapping[str, Array], trace: Trace | None = None) -> Run:
    simulator = (
        Simulator(binaries.runtime, plan.chip, trace.add if trace else None) if plan.chip.simulated else None
    )
    host = None if simulator else load_library(binaries.runtime)
    live = {tensor: memory.place(tensor, inputs[tensor.name]) for tensor in plan.inputs}
    last_use = {tensor: launch for launch in plan.launches for tensor, _ in launch.arguments}
    returned = {tensor for _, tensor in plan.outputs}
    for launch in plan.launches:
        live |= {tensor: memory.allocate(tensor) for tensor, _ in launch.arguments if tensor not in live}
        record = record_of(launch, plan.chip, binaries, live.__getitem__)
        if trace:
            trace.kernel = launch.name
        if simulator:
            simulator.launch(record)
        elif host:
            host.run_on_host(ctypes.byref(record))
        record.raise_fault(launch.name)
        for tensor, _ in launch.arguments:
            if last_use[tensor] is launch and tensor not in returned:
                del live[tensor]
    outputs = {name: memory.collect(tensor, live[tensor]) for name, tensor in plan.outputs}
    forms = frozenset(form for launch in plan.launches for form in launch.forms)
    return Run(outputs, simulator.stats, forms | simulator.forms) if simulator else Run(outputs, {}, forms)


def cycles_of(launches: Sequence[Launch], chip: Chip, binaries: Binaries) -> list[int]:
    """How long each launch takes on its own."""
    simulator = Simulator(binaries.runtime, chip)
    cycles = []
    for launch in launches:
        record = record_of(launch, chip, binaries, lambda tensor: np.empty(0, numpy_dtype(tensor.dtype)))
        cycles.append(simulator.time(record))
        record.raise_fault(launch.name)
    return cycles


def record_of(
    launch: Launch, chip: Chip, binaries: Binaries, span_of: Callable[[PlannedTensor], Array]
) -> LaunchRecord:
    arguments = [
        Argument(each.name, role, span_of(each), each.shape, each.strides) for each, role in launch.arguments
    ]
    kernel = load_kernel(binaries.kernels[launch.kernel])
    return launch_record(kernel, launch.tiling, arguments, launch.cores, chip.ub_bytes)
