"""Adds the copies that a graph needs before it can be cut into kernels."""

import dataclasses
from collections.abc import Collection

from kernels.ir.graph import Graph, Instruction, Value
from kernels.ir.names import unused


def with_copies(graph: Graph, strided: Collection[str]) -> Graph:
    """An input that is returned or assigned gets memory of its own, and one with `strided` gaps is packed
    for a reshape. The outputs stay in their order, but a returned input's copy has another name.
    """
    taken = {value.name for value in graph.inputs} | {instruction.result.name for instruction in graph}
    inputs = set(graph.inputs)
    instructions: list[Instruction] = []

    def copy_of(value: Value) -> Value:
        name = unused(f"{value.name}_copy", taken)
        taken.add(name)
        instructions.append(Instruction.copy(value, dataclasses.replace(value, name=name)))
        return instructions[-1].result

    for instruction in graph:
        if instruction.op == "reshape" and any(value.name in strided for value in instruction.reads):
            instruction = dataclasses.replace(instruction, operands=(copy_of(instruction.reads[0]),))
        instructions.append(instruction)
    outputs = tuple(copy_of(value) if value in inputs else value for value in graph.outputs)
    assignments = tuple(
        (variable, copy_of(value) if value in inputs else value) for variable, value in graph.assignments
    )
    return dataclasses.replace(
        graph, instructions=tuple(instructions), outputs=outputs, assignments=assignments
    )
