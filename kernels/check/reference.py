"""Evaluates a graph with NumPy, one instruction at a time, by the number rules."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kernels.check.exact import EXACT_OPS
from kernels.check.functions import FUNCTIONS
from kernels.check.movement import evaluate_movement
from kernels.check.products import PRODUCTS, accumulator_dtype, contract
from kernels.check.reductions import as_rows, layer_norm, reduce_rows, segment_sum, softmax
from kernels.check.rounding import cast, constant, extended_dtype, narrow, widen
from kernels.ir.binding import Array, Sizes, bind, numpy_dtype
from kernels.ir.graph import Graph, Instruction, Literal
from kernels.ir.ops import OPS
from kernels.ir.parser import as_graph


def reference(graph: Graph | str, inputs: Mapping[str, Any]) -> dict[str, Array]:
    """The outputs of a program or its text, by name, in fresh arrays."""
    graph = as_graph(graph)
    values = all_values(graph, inputs)
    return {output.name: np.array(values[output.name], order="C") for output in graph.outputs}


def all_values(graph: Graph, inputs: Mapping[str, Any]) -> dict[str, Array]:
    """The inputs, and every value that an output depends on. They may share memory."""
    values, sizes = bind(graph, inputs)
    for instruction in graph.live_instructions():
        values[instruction.result.name] = evaluate(instruction, operand_arrays(instruction, values), sizes)
    return values


def operand_arrays(instruction: Instruction, values: Mapping[str, Array]) -> list[Array]:
    return [
        constant(operand.number, operand.dtype) if isinstance(operand, Literal) else values[operand.name]
        for operand in instruction.operands
    ]


def is_approximate(instruction: Instruction) -> bool:
    """Whether this is an elementwise function whose last digits a target may get wrong."""
    return instruction.op in FUNCTIONS and instruction.result.dtype.is_float


def evaluate(instruction: Instruction, operands: Sequence[Array], sizes: Sizes) -> Array:
    """One instruction's result, in its dtype."""
    dtype = instruction.result.dtype
    with np.errstate(all="ignore"):
        if OPS[instruction.op].family == "movement":
            return evaluate_movement(instruction, operands, sizes)
        if instruction.op == "cast":
            return cast(operands[0], instruction.operands[0].dtype, dtype)
        wide = [widen(array, of.dtype) for array, of in zip(operands, instruction.operands, strict=True)]
        if instruction.op in PRODUCTS:
            accumulator = accumulator_dtype(instruction)
            working = extended_dtype(accumulator) if dtype.is_float else numpy_dtype(dtype)
            total = contract(instruction, wide[0].astype(working), wide[1].astype(working))
            return cast(narrow(total, accumulator), accumulator, dtype)
        return narrow(_evaluate_unrounded(instruction, wide), dtype)


def _evaluate_unrounded(instruction: Instruction, operands: Sequence[Array]) -> Array:
    name, attributes, dtype = instruction.op, instruction.attributes, instruction.operands[0].dtype
    if OPS[name].family == "elementwise" and not is_approximate(instruction):
        return EXACT_OPS[name](*operands, **attributes)
    if name not in (*FUNCTIONS, "segment_sum", "softmax", "layer_norm"):
        return reduce_rows(*as_rows(instruction, operands[0]), dtype)
    x, *rest = (array.astype(extended_dtype(dtype)) if dtype.is_float else array for array in operands)
    match name:
        case "segment_sum":
            return segment_sum(instruction, x)
        case "softmax":
            return softmax(x, attributes["axis"])
        case "layer_norm":
            return layer_norm(x, rest[0], rest[1], constant(attributes["epsilon"], dtype.wide))
    return FUNCTIONS[name](x, *rest, **attributes)
