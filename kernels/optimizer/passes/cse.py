"""Common subexpression elimination: computes once what the graph computes twice."""

import dataclasses
from typing import Any

from kernels.ir.graph import Graph, Instruction, Operand, Value


def eliminate_common_subexpressions(graph: Graph) -> Graph:
    """Replace each instruction by an earlier one with the same op, operands and attributes.

    Operands are never reordered, since that could change which NaN results. A duplicate that is an output
    becomes a copy, so that it keeps its name.
    """
    first: dict[tuple[Any, ...], Value] = {}
    replacements: dict[Operand, Operand] = {}
    roots = set(graph.roots)
    instructions: list[Instruction] = []
    for instruction in graph:
        instruction = instruction.replace_operands(replacements)
        # Attributes are compared as text, because 0.0 == -0.0 and nan != nan.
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
