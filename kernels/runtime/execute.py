"""Carries out a Plan, on the simulator or on the host."""

import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernels.ir.binding import Array
from kernels.native.launch import Argument, launch_record, load_kernel, load_library
from kernels.runtime import memory
from kernels.runtime.plan import Plan
from kernels.simulator.binding import Simulator, Tracer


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


def execute(plan: Plan, binaries: Binaries, inputs: Mapping[str, Array], tracer: Tracer | None = None) -> Run:
    simulator = Simulator(binaries.runtime, plan.chip, tracer) if plan.chip.simulated else None
    host = None if simulator else load_library(binaries.runtime)
    live = {tensor: memory.place(tensor, inputs[tensor.name]) for tensor in plan.inputs}
    last_use = {tensor: launch for launch in plan.launches for tensor, _ in launch.arguments}
    returned = {tensor for _, tensor in plan.outputs}
    for launch in plan.launches:
        live |= {tensor: memory.allocate(tensor) for tensor, _ in launch.arguments if tensor not in live}
        arguments = [Argument(t.name, role, live[t], t.shape, t.strides) for t, role in launch.arguments]
        kernel = load_kernel(binaries.kernels[launch.kernel])
        record = launch_record(kernel, launch.tiling, arguments, launch.cores, plan.chip.ub_bytes)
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


def cycles_of(plan: Plan, binaries: Binaries) -> int:
    """How long the plan takes. That does not depend on the data, so zeros serve."""
    zeros = {tensor.name: memory.zeros(tensor) for tensor in plan.inputs}
    return execute(plan, binaries, zeros).stats["cycles"]
