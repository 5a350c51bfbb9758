"""Graph to C, for one chip. Nothing here needs a C compiler or knows a run's sizes."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kernels.backends.host.compiler.tiler import host_tiling
from kernels.codegen.source import Source, kernel_source
from kernels.device.chip import Chip
from kernels.ir.errors import GraphError, UnsupportedError, suggestion
from kernels.ir.graph import Graph
from kernels.ir.sizes import Shape, dense_strides
from kernels.ir.syntax import parse_size
from kernels.optimizer.pipeline import FusedGraph, optimize
from kernels.runtime.plan import kernel_name
from kernels.schedule.forms import Form, all_forms, pinned_form, tiled_form
from kernels.schedule.group import Group
from kernels.schedule.pins import SchedulePin
from kernels.tiling.tiling import Tiling, TilingPin

Schedules = SchedulePin | Sequence[SchedulePin | None] | None


class PinError(UnsupportedError):
    """A pin cannot work. `key` is the case's key that holds it."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


@dataclass(frozen=True)
class GeneratedKernel:
    """With a `tiling`, its C holds that one alone."""

    group: Group
    forms: tuple[Form, ...]
    source: Source
    tiling: Tiling | None = None


@dataclass(frozen=True)
class Program:
    fused: FusedGraph
    kernels: tuple[GeneratedKernel, ...]

    @property
    def graph(self) -> Graph:
        """As the user gave it."""
        return self.fused.source

    @property
    def chip(self) -> Chip:
        return self.fused.chip


def generate(
    graph: Graph,
    chip: Chip,
    fusion: str = "auto",
    strides: Mapping[str, Shape] | None = None,
    schedule: Schedules = None,
) -> Program:
    """`strides` are those of the inputs and outputs that are not dense."""
    return generate_fused(optimize(graph, chip, fusion, strides or {}), schedule)


def generate_fused(graph: FusedGraph, schedule: Schedules = None, settle: bool = False) -> Program:
    """Where no tiling will be pinned, `settle` has the host's kernels of fixed sizes choose theirs now."""
    chip, kernels = graph.chip, []
    for number, pin in enumerate(for_each_kernel("schedule", schedule, len(graph.fused))):
        group, kernel = graph.fused[number].group, graph.fused[number].kernel
        try:
            forms = (
                (pinned_form(group, graph.strides, chip, pin),)
                if pin
                else all_forms(tiled_form(kernel, chip), chip)
            )
        except UnsupportedError as error:
            raise PinError("schedule", f"{kernel_name(number)}: {error}") from None
        tiling = None
        if settle and not chip.simulated and not any(axis.extent.symbols for axis in kernel.axes):
            tiling = host_tiling(forms, chip, {}, TilingPin())
            forms, tiling = (forms[tiling.form],), dataclasses.replace(tiling, form=0)
        source = kernel_source(group, forms, graph.source.symbols, chip, tiling.symbols if tiling else {})
        kernels.append(GeneratedKernel(group, forms, source, tiling))
    return Program(graph, tuple(kernels))


def for_each_kernel(key: str, pins: Any, count: int) -> Sequence[Any]:
    """One pin serves every kernel. A list has one for each."""
    if isinstance(pins, str) or not isinstance(pins, Sequence):
        return [pins] * count
    if len(pins) != count:
        raise PinError(key, f"the {key} lists {len(pins)} entries, but the graph has {count} kernel(s)")
    return pins


def read_strides(graph: Graph, given: Mapping[str, Sequence[int | str]]) -> dict[str, Shape]:
    """Strides from numbers and expressions, by the name of an input or an output."""
    kept = {*graph.constants, *graph.variables}
    values = {value.name: value for value in (*graph.fed, *graph.outputs) if value.name not in kept}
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
