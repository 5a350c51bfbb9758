"""Computes once what the graph computes twice. Operands are never reordered: that could change a NaN."""

import dataclasses
from typing import Any

from kernels.ir.graph import Graph, Instruction, Operand, Value


def share_common_subexpressions(graph: Graph) -> Graph:
    first: dict[tuple[Any, ...], Value] = {}
    replacements: dict[Operand, Operand] = {}
    roots = set(graph.roots)
    instructions: list[Instruction] = []
    for instruction in graph:
        instruction = instruction.reading(replacements)
        # By spelling, since 0.0 == -0.0 and nan != nan.
        key = (instruction.op, instruction.operands, repr(instruction.attributes))
        earlier = first.setdefault(key, instruction.result)
        if earlier == instruction.result:
            instructions.append(instruction)
        else:
            replacements[instruction.result] = earlier
            if instruction.result in roots:
                is_copy = instruction.op == "copy"
                instructions.append(instruction if is_copy else Instruction.copy(earlier, instruction.result))
    return dataclasses.replace(graph, instructions=tuple(instructions)) if replacements else graph
