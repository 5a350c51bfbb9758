"""After a wrong result, finds the first value that went wrong.

Each kernel is checked on the inputs that it really got, so an error that it only inherited does not count.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from kernels.check.checker import CheckSpec
from kernels.check.compare import Mismatch, compare
from kernels.check.oracle import Oracle
from kernels.check.report import clip_line
from kernels.driver.planning import make_plan
from kernels.driver.program import Program, build, generate
from kernels.driver.testing.judge import run_plan
from kernels.ir.binding import Sizes
from kernels.ir.constants import Array
from kernels.ir.dtypes import BOOL
from kernels.ir.errors import KernelsError
from kernels.ir.graph import Graph, Instruction, Value
from kernels.ir.sizes import ZERO, Size
from kernels.runtime.execute import Launcher
from kernels.runtime.memory_plan import plan_memory
from kernels.runtime.plan import Plan, PlannedTensor, kernel_name

Part = tuple[Sequence[Instruction], Sequence[Value]]


class WrongKernel(NamedTuple):
    """A kernel that is wrong by itself: its number, its own graph, its inputs, and the mismatch."""

    number: int
    graph: Graph
    inputs: Mapping[str, Array]
    mismatch: Mismatch


def first_wrong_value(
    program: Program, plan: Plan, launcher: Launcher, inputs: Mapping[str, Array], spec: CheckSpec
) -> list[str]:
    """Return lines for a report that name the first wrong value.

    The first wrong kernel is found, and then compiled and run again with each op as a kernel of its own.
    """
    if len(program.graph) < 2:
        return []
    try:
        kernel = _find_wrong_kernel(program, plan, launcher, inputs, spec)
    except KernelsError as error:
        return [clip_line(f"the first value to go wrong could not be found: {error}")]
    if kernel is None:
        return ["with no memory shared between tensors, each kernel keeps within its own bound"] * (
            len(program.kernels) > 1
        )
    op, remarks = None, []
    if len(kernel.graph) > 1:
        with suppress(KernelsError):
            apart = generate(kernel.graph, program.device, "none")
            op = _find_wrong_kernel(apart, make_plan(apart, spec.sizes), build(apart), kernel.inputs, spec)
            remarks = [] if op else ["its ops are right when each is a kernel of its own"]
    mismatch = (op or kernel).mismatch
    heading = f"the first value to go wrong is '{mismatch.output}', in {kernel_name(kernel.number)}:"
    details = list(mismatch.lines[:3]) if op or len(program.kernels) > 1 else []
    return [clip_line(heading), *(clip_line(f"  {line}") for line in (*details, *remarks))]


def _find_wrong_kernel(
    program: Program, plan: Plan, launcher: Launcher, inputs: Mapping[str, Array], spec: CheckSpec
) -> WrongKernel | None:
    parts = [(group.instructions, group.results) for group in program.fused.groups]
    return first_wrong_kernel(program.fused.prepared, parts, plan, launcher, inputs, spec)


def first_wrong_kernel(
    graph: Graph,
    parts: Sequence[Part],
    plan: Plan,
    launcher: Launcher,
    inputs: Mapping[str, Array],
    spec: CheckSpec,
) -> WrongKernel | None:
    """Return the first kernel whose results are wrong for its own inputs, if there is one.

    `graph` is the one that was fused, and `parts` hold each kernel's instructions and results.
    """
    _, results = run_plan(
        dataclasses.replace(graph, assignments=()), _keep_all_results(plan), launcher, inputs
    )
    values = {**results, **inputs}
    for number, (instructions, outputs) in enumerate(parts):
        own, given = _kernel_as_graph(graph, instructions, outputs, values, spec.sizes)
        for mismatch in compare(own, given, values, oracle=Oracle(own, given, spec.numerics, values)):
            if not mismatch.inconclusive:
                return WrongKernel(number, own, given, mismatch)
    return None


def _keep_all_results(plan: Plan) -> Plan:
    """Return a Plan of the same launches in which all that they write is an output, and so is kept."""

    def unplaced(tensor: PlannedTensor) -> PlannedTensor:
        return dataclasses.replace(tensor, region="features") if tensor.region == "caller" else tensor

    launches = [
        dataclasses.replace(
            launch, arguments=tuple((unplaced(each), role) for each, role in launch.arguments)
        )
        for launch in plan.launches
    ]
    outputs = [
        (each.name, each) for launch in launches for each, role in launch.arguments if role == "output"
    ]
    return plan_memory(
        plan.device, bool(plan.borrowed), list(map(unplaced, plan.inputs)), launches, outputs, ()
    )


def _kernel_as_graph(
    graph: Graph,
    instructions: Sequence[Instruction],
    outputs: Sequence[Value],
    values: Mapping[str, Array],
    sizes: Sizes,
) -> tuple[Graph, dict[str, Array]]:
    """Return one kernel as a whole graph, and its inputs. An empty input for each size gives its value."""
    made = {instruction.result for instruction in instructions}
    reads = dict.fromkeys(value for each in instructions for value in each.reads if value not in made)
    constants = {value.name: graph.constants[value.name] for value in reads if value.name in graph.constants}
    namers = {Value(f"\0{name}", BOOL, (ZERO, Size.symbol(name))): extent for name, extent in sizes.items()}
    given = {value.name: values[value.name] for value in reads if value.name not in constants}
    given |= {value.name: np.empty((0, extent), bool) for value, extent in namers.items()}
    return Graph((*namers, *reads), tuple(instructions), tuple(outputs), constants=constants), given
