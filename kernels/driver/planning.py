"""Turns a Program and one set of sizes into a Plan: tiles each kernel, and places its tensors."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import numpy as np

from kernels.driver.program import PinError, Program, for_each_kernel
from kernels.ir.binding import Sizes, check_sizes, concrete_shape
from kernels.ir.constants import numpy_dtype
from kernels.ir.errors import GraphError, UnsupportedError
from kernels.ir.graph import Value, unique_name
from kernels.ir.sizes import dense_strides, shape_text
from kernels.runtime.memory_plan import plan_memory
from kernels.runtime.plan import Launch, Plan, PlannedTensor, Role, kernel_name
from kernels.schedule.kernel import Store, Tensor
from kernels.schedule.kernel_builder import kernel_tensors
from kernels.schedule.nest import Form
from kernels.tiling.tiling import Tiling, TilingPin

# Returns the cycles that each launch takes.
LaunchTimer = Callable[[Sequence[Launch]], Sequence[int]]
TilingChoice = TilingPin | Literal["measure"]
TilingChoices = TilingChoice | Sequence[TilingChoice]


def make_plan(
    program: Program,
    sizes: Sizes,
    tiling: TilingChoices | None = None,
    timer: LaunchTimer | None = None,
) -> Plan:
    """Return the Plan for running a program at these sizes. `tiling` pins or measures the tilings.

    Without a `timer`, a kernel whose tiling is to be measured gets the cost model's choice.
    """
    planner = _Planner(program, sizes)
    inputs = tuple(map(planner.tensor, program.graph.run_inputs))
    returned = zip(program.graph.outputs, program.fused.prepared.outputs, strict=True)
    outputs = tuple((value.name, planner.tensor(stored)) for value, stored in returned)
    for _, tensor in outputs:
        _require_distinct_elements(tensor)
    launches = itertools.starmap(planner.launch, enumerate(planner.tilings(tiling or TilingPin(), timer)))
    assignments = [
        (planner.tensor(each), planner.tensor(value)) for each, value in program.fused.prepared.assignments
    ]
    return plan_memory(
        program.device, program.backend.uses_caller_memory, inputs, list(launches), outputs, assignments
    )


def choose_tilings(program: Program, sizes: Sizes, tiling: TilingChoices, timer: LaunchTimer) -> list[Tiling]:
    """Return the tilings that `make_plan` would use."""
    return list(_Planner(program, sizes).tilings(tiling, timer))


class _Planner:
    """Makes the tensors, tilings and launches of one Plan."""

    def __init__(self, program: Program, sizes: Sizes) -> None:
        check_sizes(program.graph, sizes)
        self.program = program
        self.sizes = sizes
        self.names = {value.name for value in program.fused.prepared.values}
        self.tensor = functools.cache(self._tensor)

    def _tensor(self, value: Value) -> PlannedTensor:
        strides = concrete_shape(
            self.program.fused.strides.get(value.name) or dense_strides(value.shape), self.sizes
        )
        if min(strides, default=0) < 0:
            raise GraphError(
                f"the strides of '{value.name}' are {shape_text(strides)}, but none may be negative"
            )
        tensor = PlannedTensor(value.name, value.dtype, concrete_shape(value.shape, self.sizes), strides)
        graph = self.program.fused.prepared
        if value.name in graph.constants:
            return dataclasses.replace(tensor, region="weights", data=graph.constants[value.name])
        return dataclasses.replace(tensor, region="variables") if value.name in graph.variables else tensor

    def _own_tensor(self, number: int, tensor: Tensor, length: int) -> PlannedTensor:
        """Return a kernel's constant table or workspace, under a name that no value has."""
        name = unique_name(f"{kernel_name(number)}.{tensor.name}", self.names)
        if tensor.role == "workspace":
            return PlannedTensor(name, tensor.dtype, (length,), (1,))
        data = np.array(tensor.data, numpy_dtype(tensor.dtype)).tobytes()
        return PlannedTensor(name, tensor.dtype, (len(tensor.data),), (1,), "weights", data=data)

    def tilings(self, choices: TilingChoices, timer: LaunchTimer | None) -> Iterator[Tiling]:
        for number, choice in enumerate(for_each_kernel("tiling", choices, len(self.program.kernels))):
            try:
                yield self.tiling(number, choice, timer)
            except UnsupportedError as error:
                raise PinError("tiling", f"{kernel_name(number)}: {error}") from None

    def tiling(self, number: int, choice: TilingChoice, timer: LaunchTimer | None) -> Tiling:
        kernel, backend = self.program.kernels[number], self.program.backend
        if choice != "measure":
            return kernel.tiling or backend.tile(kernel.forms, self.sizes, choice)
        tiling_timer = (lambda each: timer([self.launch(number, one) for one in each])) if timer else None
        return backend.tile_by_measuring(kernel.forms, self.sizes, tiling_timer)

    def launch(self, number: int, tiling: Tiling) -> Launch:
        """Return the launch of kernel `number` with this tiling."""
        kernel = self.program.kernels[number]
        symbols = {**self.sizes, **tiling.symbols}
        values = {tensor: value for value, tensor in kernel_tensors(kernel.group).items()}
        arguments: list[tuple[PlannedTensor, Role]] = []
        for tensor in kernel.source.tensors:
            if tensor in values:
                planned = self.tensor(values[tensor])
            else:
                # The workspaces of the other forms stay empty.
                length = tensor.length if tensor in kernel.forms[tiling.form].tensors else None
                planned = self._own_tensor(number, tensor, length.evaluate(symbols) if length else 0)
            arguments.append((planned, "input" if tensor.role == "table" else tensor.role))
        # The tiles of the other forms are never read.
        data_words = (tiling.form, *(symbols.get(symbol, 1) for symbol in kernel.source.symbols))
        forms = tuple(dict.fromkeys(_forms_of(kernel.forms[tiling.form], symbols)))
        forms += ("measured_tiling",) * tiling.is_measured
        launch = Launch(number, tuple(arguments), data_words, tiling.cores, forms)
        return self.program.backend.configure_launch(launch, kernel.forms[tiling.form], tiling, symbols)


def _forms_of(form: Form, symbols: Sizes) -> Iterator[str]:
    """Yield the names, for `expect.uses`, of how a form concatenates and reduces at these sizes."""
    if sum(store.concat_axis is not None for store in form.kernel.stores) > 1:
        apart = not form.copies or any(
            isinstance(copy.access, Store) and copy.access.concat_axis for copy in form.copies
        )
        yield "concat_stores" if apart else "concat_in_ub"
    for reduce in form.kernel.reductions:
        if form.schedule.split:
            yield "split_reduction"
        elif any((axis.extent - form.schedule.tile(axis)).evaluate(symbols) > 0 for axis in reduce.over):
            yield "carried_reduction"
        else:
            yield "whole_rows"


def _require_distinct_elements(tensor: PlannedTensor) -> None:
    """Raise if an output's strides would put two of its elements at one address."""
    reach = 1
    for stride, extent in sorted(zip(tensor.strides, tensor.shape, strict=True)):
        if extent > 1 and stride < reach and tensor.span:
            layout = f"shape {shape_text(tensor.shape)} with strides {shape_text(tensor.strides)}"
            raise GraphError(f"the output '{tensor.name}' would overlap itself: {layout}")
        reach += (extent - 1) * stride
