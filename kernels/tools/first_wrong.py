"""Finds the first kernel that goes wrong, by judging each on the inputs that it really got."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kernels.check.acceptance import Acceptance
from kernels.check.compare import Mismatch, compare
from kernels.check.examination import Trial
from kernels.ir.binding import Array, Sizes
from kernels.ir.dtypes import BOOL
from kernels.ir.graph import Graph, Instruction, Value
from kernels.ir.sizes import ZERO, Size
from kernels.runtime.layout import laid_out
from kernels.runtime.plan import Binaries, Plan, PlannedTensor
from kernels.tools.judge import run_plan

Part = tuple[Sequence[Instruction], Sequence[Value]]


class Culprit(NamedTuple):
    """A kernel that is wrong by itself: its number, its own graph, the inputs that it got, and the fault."""

    number: int
    graph: Graph
    inputs: Mapping[str, Array]
    mismatch: Mismatch


def first_wrong_kernel(
    graph: Graph,
    parts: Sequence[Part],
    plan: Plan,
    binaries: Binaries,
    inputs: Mapping[str, Array],
    trial: Trial,
) -> Culprit | None:
    """`graph` is the one that was fused, and `parts` hold each kernel's instructions and results."""
    _, results = run_plan(dataclasses.replace(graph, assignments=()), _keeping_all(plan), binaries, inputs)
    values = {**results, **inputs}
    for number, (instructions, outputs) in enumerate(parts):
        own, given = _alone(graph, instructions, outputs, values, trial.sizes)
        for mismatch in compare(
            own, given, values, acceptance=Acceptance(own, given, trial.numerics, values)
        ):
            if not mismatch.inconclusive:
                return Culprit(number, own, given, mismatch)
    return None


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
