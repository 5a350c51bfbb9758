"""Turns a graph into a Program: C for one device, valid at every size. `build` then compiles that C."""

import dataclasses
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from kernels.backends.backend import Backend
from kernels.backends.registry import backend_for
from kernels.codegen.source import Source, kernel_source
from kernels.device.hardware import Device, processor_count
from kernels.ir.errors import GraphError, UnsupportedError, suggestion
from kernels.ir.graph import Graph
from kernels.ir.sizes import Shape, dense_strides
from kernels.ir.syntax import parse_size
from kernels.optimizer.pipeline import FusedGraph, optimize
from kernels.runtime.execute import Launcher
from kernels.runtime.plan import Binaries, kernel_name
from kernels.schedule.forms import all_forms, pinned_form, tiled_form
from kernels.schedule.group import Group
from kernels.schedule.nest import Form
from kernels.schedule.pins import SchedulePin
from kernels.tiling.tiling import Tiling
from kernels.toolchain.cache import cached_kernel, cached_runtime

Schedules = SchedulePin | Sequence[SchedulePin | None] | None


class PinError(UnsupportedError):
    """A case's pinned schedule or tiling cannot work. `key` is the case's key that holds it."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


@dataclass(frozen=True)
class GeneratedKernel:
    """One kernel's instructions, forms and C. If it has a `tiling`, that one is built into the C."""

    group: Group
    forms: tuple[Form, ...]
    source: Source
    tiling: Tiling | None = None


@dataclass(frozen=True)
class Program:
    """A graph with the C of all its kernels, in the order in which they run."""

    backend: Backend
    fused: FusedGraph
    kernels: tuple[GeneratedKernel, ...]

    @property
    def graph(self) -> Graph:
        """The graph as the user gave it, before any pass."""
        return self.fused.source

    @property
    def device(self) -> Device:
        return self.backend.device


def generate(
    graph: Graph,
    device: Device,
    fusion: str = "auto",
    strides: Mapping[str, Shape] | None = None,
    schedule: Schedules = None,
) -> Program:
    """Optimise a graph and generate its C. `strides` are for inputs and outputs that are not dense."""
    return generate_fused(optimize(graph, backend_for(device), fusion, strides or {}), schedule)


def generate_fused(graph: FusedGraph, schedule: Schedules = None, tile_early: bool = False) -> Program:
    """Generate the C for a graph that has been optimised.

    `tile_early` lets the back end build a tiling into a kernel of fixed sizes. None can be pinned afterwards.
    """
    backend, kernels = backend_for(graph.device), []
    for number, pin in enumerate(for_each_kernel("schedule", schedule, len(graph.fused))):
        group, kernel = graph.fused[number].group, graph.fused[number].kernel
        try:
            forms = (
                (pinned_form(group, graph.strides, backend, pin),)
                if pin
                else all_forms(tiled_form(kernel, backend), backend)
            )
        except UnsupportedError as error:
            raise PinError("schedule", f"{kernel_name(number)}: {error}") from None
        is_fixed = tile_early and not any(axis.extent.symbols for axis in kernel.axes)
        tiling = backend.tile_at_compile_time(forms) if is_fixed else None
        if tiling:
            forms, tiling = (forms[tiling.form],), dataclasses.replace(tiling, form=0)
        known = tiling.symbols if tiling else {}
        source = kernel_source(group, forms, graph.source.symbols, graph.device, backend.printer(), known)
        kernels.append(GeneratedKernel(group, forms, source, tiling))
    return Program(backend, graph, tuple(kernels))


def build(program: Program) -> Launcher:
    """Compile a program's C, or take the binaries from the user's cache, and return what runs them."""
    toolchain = program.backend.toolchain
    texts = [kernel.source.text for kernel in program.kernels]
    with ThreadPoolExecutor(processor_count()) as compilers:
        runtime = compilers.submit(cached_runtime, toolchain)
        distinct = list(dict.fromkeys(texts))
        paths = compilers.map(lambda text: cached_kernel(text, toolchain), distinct)
        built = dict(zip(distinct, paths, strict=True))
        return program.backend.launcher(Binaries(runtime.result(), [built[text] for text in texts]))


def for_each_kernel(key: str, pins: Any, count: int) -> Sequence[Any]:
    """Return a pin for each of `count` kernels, from a list of them or from one that serves all."""
    if isinstance(pins, str) or not isinstance(pins, Sequence):
        return [pins] * count
    if len(pins) != count:
        raise PinError(key, f"the {key} lists {len(pins)} entries, but the graph has {count} kernel(s)")
    return pins


def read_strides(graph: Graph, given: Mapping[str, Sequence[int | str]]) -> dict[str, Shape]:
    """Parse strides, given as numbers and expressions for inputs and outputs. Dense ones are left out."""
    kept = {*graph.constants, *graph.variables}
    values = {value.name: value for value in (*graph.run_inputs, *graph.outputs) if value.name not in kept}
    strides = {}
    for name, texts in given.items():
        if name not in values:
            raise GraphError(
                f"there are strides for '{name}', which is no input or output.{suggestion(name, values)}"
            )
        if len(texts) != len(values[name].shape):
            raise GraphError(f"'{name}' has {len(values[name].shape)} axes, but {len(texts)} strides")
        try:
            own = tuple(parse_size(text, graph.symbols) for text in texts)
        except GraphError as error:
            raise GraphError(f"the strides of '{name}': {error.message}") from None
        if own != dense_strides(values[name].shape):
            strides[name] = own
    return strides
