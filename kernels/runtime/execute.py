"""Carries out a Plan, on the simulator or on the host."""

import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernels.device.chip import Chip
from kernels.ir.binding import Array
from kernels.native.launch import Argument, LaunchRecord, launch_record, load_kernel, load_library
from kernels.runtime import memory
from kernels.runtime.loading import Lasting, Loaded
from kernels.runtime.plan import Launch, Plan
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


def execute(
    plan: Plan,
    binaries: Binaries,
    inputs: Mapping[str, Array],
    lasting: Lasting,
    out: Mapping[str, Array] | None = None,
    trace: Trace | None = None,
) -> Run:
    chip, loaded = plan.chip, Loaded(plan, lasting, inputs, out or {})
    simulator = Simulator(binaries.runtime, chip, trace.add if trace else None) if chip.simulated else None
    host = None if simulator else load_library(binaries.runtime)
    for launch in plan.launches:
        record = record_of(launch, chip, binaries, loaded.addresses(launch.name, dict(launch.arguments)))
        for tensor, role in launch.arguments:
            if role != "input" and (chip.simulated or not tensor.is_dense):
                memory.junked(loaded.span(launch.name, tensor))
        if trace:
            trace.kernel = launch.name
        if simulator:
            simulator.launch(record)
        elif host:
            host.run_on_host(ctypes.byref(record))
        record.raise_fault(launch.name)
    outputs, forms = loaded.finish(), frozenset(form for launch in plan.launches for form in launch.forms)
    return Run(outputs, simulator.stats, forms | simulator.forms) if simulator else Run(outputs, {}, forms)


def cycles_of(launches: Sequence[Launch], chip: Chip, binaries: Binaries) -> list[int]:
    """How long each launch takes on its own."""
    simulator = Simulator(binaries.runtime, chip)
    cycles = []
    for launch in launches:
        record = record_of(launch, chip, binaries, [0] * len(launch.arguments))
        cycles.append(simulator.time(record))
        record.raise_fault(launch.name)
    return cycles


def record_of(launch: Launch, chip: Chip, binaries: Binaries, addresses: Sequence[int]) -> LaunchRecord:
    arguments = [
        Argument(each.name, role, address, each.dtype.bytes, each.span, each.shape, each.strides)
        for (each, role), address in zip(launch.arguments, addresses, strict=True)
    ]
    kernel = load_kernel(binaries.kernels[launch.kernel])
    return launch_record(kernel, launch.tiling, arguments, launch.cores, chip.ub_bytes)
