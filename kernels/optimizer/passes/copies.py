"""Inserts the copies that a graph needs before it can be partitioned into kernels."""

import dataclasses
from collections.abc import Collection

from kernels.ir.graph import Graph, Instruction, Value, unique_name


def insert_copies(graph: Graph, strided: Collection[str]) -> Graph:
    """Copy each input that is returned or assigned, and each strided value that is reshaped.

    The first gives every output memory of its own, and the second makes the reshape's operand dense. The
    outputs keep their order, but a returned input's copy has a new name.
    """
    taken = {value.name for value in graph.inputs} | {instruction.result.name for instruction in graph}
    inputs = set(graph.inputs)
    instructions: list[Instruction] = []

    def copy_of(value: Value) -> Value:
        name = unique_name(f"{value.name}_copy", taken)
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
