"""Carries out a Plan, on the simulator or on the host."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from kernels.backends.host.runtime.launcher import HostSteps
from kernels.backends.simulator.runtime.binding import Argument, LaunchRecord, Simulator, launch_record
from kernels.device.chip import Chip
from kernels.ir.binding import Array
from kernels.runtime import memory
from kernels.runtime.loading import Lasting, Loaded
from kernels.runtime.plan import Binaries, Launch, Plan
from kernels.runtime.trace import Trace
from kernels.toolchain.loader import load_kernel

__all__ = ["Binaries", "Run", "Watch", "cycles_of", "execute"]

# Gives a block for a kernel to run in, from its number and a function that finds its tensors by name.
Watch = Callable[[int, Callable[[str], Array | None]], contextlib.AbstractContextManager[None]]


@dataclass(frozen=True)
class Run:
    """`forms` are those that really ran. The host has no `stats`, and knows only its schedule's forms,
    but its `steps` can be run again.
    """

    outputs: dict[str, Array]
    stats: Mapping[str, int]
    forms: frozenset[str]
    steps: HostSteps | None = None


def execute(
    plan: Plan,
    binaries: Binaries,
    inputs: Mapping[str, Array],
    lasting: Lasting,
    out: Mapping[str, Array] | None = None,
    trace: Trace | None = None,
    watch: Watch | None = None,
) -> Run:
    loaded = Loaded(plan, lasting, inputs, out or {})
    forms = frozenset(form for launch in plan.launches for form in launch.forms)

    def watched(launch: Launch) -> contextlib.AbstractContextManager[None]:
        find = functools.partial(loaded.argument, launch)
        return watch(launch.kernel, find) if watch else contextlib.nullcontext()

    if watch and not plan.chip.simulated:
        for launch in plan.launches:
            with watched(launch):
                HostSteps(dataclasses.replace(plan, launches=(launch,)), binaries, loaded).run(loaded.bases)
        return Run(loaded.finish(), {}, forms)
    if not plan.chip.simulated:
        steps = HostSteps(plan, binaries, loaded)
        steps.run(loaded.bases)
        return Run(loaded.finish(), {}, forms, steps)
    simulator = Simulator(binaries.runtime, plan.chip, trace.add if trace else None)
    for launch in plan.launches:
        addresses = loaded.addresses(launch.name, dict(launch.arguments))
        record = record_of(launch, binaries, addresses)
        for tensor in (tensor for tensor, role in launch.arguments if role != "input"):
            memory.junked(loaded.span(launch.name, tensor))
        if trace:
            trace.kernel = launch.name
        with watched(launch):
            simulator.launch(record)
            record.raise_fault(launch.name)
    return Run(loaded.finish(), simulator.stats, forms | simulator.forms)


def cycles_of(launches: Sequence[Launch], chip: Chip, binaries: Binaries) -> list[int]:
    """How long each launch takes on its own."""
    simulator = Simulator(binaries.runtime, chip)
    cycles = []
    for launch in launches:
        record = record_of(launch, binaries, [0] * len(launch.arguments))
        cycles.append(simulator.time(record))
        record.raise_fault(launch.name)
    return cycles


def record_of(launch: Launch, binaries: Binaries, addresses: Sequence[int]) -> LaunchRecord:
    arguments = [
        Argument(each.name, role, address, each.dtype.bytes, each.span, each.shape, each.strides)
        for (each, role), address in zip(launch.arguments, addresses, strict=True)
    ]
    kernel = load_kernel(binaries.kernels[launch.kernel])
    return launch_record(kernel, launch.tiling, arguments, launch.cores)
