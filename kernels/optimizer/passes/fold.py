"""Works out at compile time the exact ops whose operands are all constant.

It uses no identity: `x * 0` may be NaN or -0.0, and `x + 0.0` turns -0.0 into 0.0.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from kernels.ir.binding import concrete, scalar_array
from kernels.ir.constants import Array, array_of, numpy_dtype
from kernels.ir.dtypes import F32, F64, DType
from kernels.ir.graph import Graph, Instruction, Literal, Operand

# Only where NumPy's function is the number rules' own, at every edge.
_ARITHMETIC: Mapping[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "abs": np.absolute,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_FLOAT_ARITHMETIC: Mapping[str, Callable[..., Array]] = {"div": np.divide, "sqrt": np.sqrt}


def fold_constants(graph: Graph) -> Graph:
    """A scalar result becomes a literal, and any other a constant."""
    constants, inputs = dict(graph.constants), list(graph.inputs)
    literals: dict[Operand, Operand] = {}
    roots = set(graph.roots)
    instructions: list[Instruction] = []

    def data_of(operand: Operand) -> Array | None:
        if isinstance(operand, Literal):
            return scalar_array(operand.number, operand.dtype)
        data = constants.get(operand.name)
        return None if data is None else array_of(data, operand.dtype, concrete(operand.shape, {}))

    for instruction in graph:
        instruction = instruction.reading(literals)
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
    """None for an op that is not folded. Nor is one that would grow the weights, or whose NaN may differ."""
    op, source, result = instruction.op, instruction.operands[0].dtype, instruction.result
    if any(size.constant is None for size in result.shape):
        return None
    shape = concrete(result.shape, {})
    if math.prod(shape) > max(operand.size for operand in operands):
        return None
    function = _ARITHMETIC.get(op) or (_FLOAT_ARITHMETIC.get(op) if source.is_float else None)
    with np.errstate(all="ignore"):
        if function:
            array = function(*(operand.astype(numpy_dtype(source.wide)) for operand in operands))
        elif op == "transpose":
            return operands[0].transpose(instruction.attributes["axes"])
        elif op == "reshape" or (op == "cast" and _rounds_once(source, result.dtype)):
            array = operands[0].astype(numpy_dtype(source.wide)).reshape(shape)
        else:
            return None
        return None if np.isnan(array).any() else np.asarray(array).astype(numpy_dtype(result.dtype))


def _rounds_once(source: DType, target: DType) -> bool:
    """NumPy does not saturate a float to an integer, and may reach 16 bits by way of f32."""
    if not target.is_float:
        return not source.is_float
    return target in (F32, F64) or source.wide is F32
