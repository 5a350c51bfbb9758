"""Constant folding: evaluates at compile time the exact ops whose operands are all constant.

It applies no algebraic identity: `x * 0` may be NaN or -0.0, and `x + 0.0` turns -0.0 into 0.0.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from kernels.ir.binding import concrete_shape
from kernels.ir.constants import Array, array_from_bytes, scalar_array
from kernels.ir.folding import fixed_result_shape, fold
from kernels.ir.graph import Graph, Instruction, Literal, Operand
from kernels.ir.ops import OPS


def fold_constants(graph: Graph) -> Graph:
    """Replace each foldable instruction by a literal if it is a scalar, and otherwise by a constant.

    An output is never folded, because some kernel must write it.
    """
    constants, inputs = dict(graph.constants), list(graph.inputs)
    literals: dict[Operand, Operand] = {}
    roots = set(graph.roots)
    instructions: list[Instruction] = []

    def data_of(operand: Operand) -> Array | None:
        if isinstance(operand, Literal):
            return scalar_array(operand.number, operand.dtype)
        data = constants.get(operand.name)
        return (
            None if data is None else array_from_bytes(data, operand.dtype, concrete_shape(operand.shape, {}))
        )

    for instruction in graph:
        instruction = instruction.replace_operands(literals)
        result = instruction.result
        known = instruction.operands and all(value.name in constants for value in instruction.reads)
        array = _evaluate(instruction, list(map(data_of, instruction.operands))) if known else None  # type: ignore[arg-type]
        if array is None or result in roots:
            instructions.append(instruction)
        elif result.shape:
            constants[result.name] = array.tobytes()
            inputs.append(result)
        else:
            literals[result] = Literal(float(array) if result.dtype.is_float else array.item(), result.dtype)
    if len(instructions) == len(graph):
        return graph
    return dataclasses.replace(
        graph, inputs=tuple(inputs), instructions=tuple(instructions), constants=constants
    )


def _evaluate(instruction: Instruction, operands: Sequence[Array]) -> Array | None:
    """Return an op's result, or None if it would enlarge the constants or could differ from a kernel's."""
    shape, is_float = fixed_result_shape(instruction), instruction.result.dtype.is_float
    if shape is None or math.prod(shape) > max(operand.size for operand in operands):
        return None
    if is_float and OPS[instruction.op].ulps:
        return None
    array = fold(instruction, operands)
    # A NaN that arithmetic makes has no fixed sign or payload.
    may_differ = array is not None and is_float and instruction.op != "transpose" and np.isnan(array).any()
    return None if may_differ else array
