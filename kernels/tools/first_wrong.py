"""Finds the first kernel that goes wrong, by judging each on the inputs that it really got."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from kernels.check.compare import compare
from kernels.ir.binding import Array, Sizes
from kernels.ir.dtypes import BOOL
from kernels.ir.errors import KernelsError
from kernels.ir.graph import Graph, Instruction, Value
from kernels.ir.sizes import ZERO, Size
from kernels.runtime.layout import laid_out
from kernels.runtime.plan import Binaries, Plan, PlannedTensor, kernel_name
from kernels.tools.judge import run_plan

Part = tuple[Sequence[Instruction], Sequence[Value]]


def first_wrong_value(
    graph: Graph,
    parts: Sequence[Part],
    plan: Plan,
    binaries: Binaries,
    inputs: Mapping[str, Array],
    sizes: Sizes,
) -> list[str]:
    """`graph` is the one that was fused, and `parts` hold each kernel's instructions and results."""
    try:
        _, results = run_plan(
            dataclasses.replace(graph, assignments=()), _keeping_all(plan), binaries, inputs
        )
        values = {**results, **inputs}
        for number, (instructions, outputs) in enumerate(parts):
            own, given = _alone(graph, instructions, outputs, values, sizes)
            for mismatch in compare(own, given, values):
                if not mismatch.inconclusive:
                    heading = f"the first value to go wrong is '{mismatch.output}', in {kernel_name(number)}:"
                    return [heading, *(f"  {line}" for line in mismatch.lines[:2])]
    except KernelsError as error:
        return [f"the first value to go wrong could not be found: {error}"]
    return ["with no memory shared between tensors, each kernel keeps within its own bound"]


def _keeping_all(plan: Plan) -> Plan:
    """The same launches, with all that they write as outputs, so that nothing is overwritten."""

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
    return laid_out(plan.chip, list(map(unplaced, plan.inputs)), launches, outputs, ())


def _alone(
    graph: Graph,
    instructions: Sequence[Instruction],
    outputs: Sequence[Value],
    values: Mapping[str, Array],
    sizes: Sizes,
) -> tuple[Graph, dict[str, Array]]:
    """One kernel as a graph, and its inputs. An empty one for each size is there only to name it."""
    made = {instruction.result for instruction in instructions}
    reads = dict.fromkeys(value for each in instructions for value in each.reads if value not in made)
    constants = {value.name: graph.constants[value.name] for value in reads if value.name in graph.constants}
    namers = {Value(f"\0{name}", BOOL, (ZERO, Size.symbol(name))): extent for name, extent in sizes.items()}
    given = {value.name: values[value.name] for value in reads if value.name not in constants}
    given |= {value.name: np.empty((0, extent), bool) for value, extent in namers.items()}
    return Graph((*namers, *reads), tuple(instructions), tuple(outputs), constants=constants), given
