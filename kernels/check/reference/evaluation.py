"""Evaluates a graph with NumPy, one instruction at a time, as the number rules specify.

Each op widens its operands to the type that it computes in, and rounds its result to its dtype. Where the
rules leave a target some freedom, as in functions and sums, the reference computes in extended precision, and
so is at least as accurate as any target.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kernels.check.reference.exact import EXACT_OPS
from kernels.check.reference.functions import FUNCTIONS
from kernels.check.reference.movement import evaluate_movement, is_movement
from kernels.check.reference.reductions import (
    PRODUCTS,
    accumulator_dtype,
    as_rows,
    contract,
    layer_norm,
    reduce_rows,
    softmax,
)
from kernels.check.reference.rounding import bitcast, cast, constant, extended_dtype, narrow, widen
from kernels.check.reference.sorting import evaluate_sort
from kernels.check.reference.sums import is_partial_sum, partial_sums
from kernels.ir.binding import Sizes, bind
from kernels.ir.capacity import require_memory, tensor_bytes
from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.graph import Graph, Instruction, Literal
from kernels.ir.ops import OPS
from kernels.ir.parser import as_graph


def reference(graph: Graph | str, inputs: Mapping[str, Any]) -> dict[str, Array]:
    """Evaluate a graph, or its text, on `inputs` and return the outputs by name.

    The outputs are fresh arrays, which share no memory with the inputs or with one another.
    """
    graph = as_graph(graph)
    tensors = tensor_bytes((each.result for each in graph.live_instructions()), bind(graph, inputs)[1])
    require_memory("the reference", sum(tensors.values()), tensors)
    values = all_values(graph, inputs)
    return {output.name: np.array(values[output.name], order="C") for output in graph.outputs}


def all_values(graph: Graph, inputs: Mapping[str, Any]) -> dict[str, Array]:
    """Return the inputs and every value that an output depends on, by name.

    The arrays may share memory.
    """
    values, sizes = bind(graph, inputs)
    for instruction in graph.live_instructions():
        values[instruction.result.name] = evaluate(instruction, operand_arrays(instruction, values), sizes)
    return values


def operand_arrays(instruction: Instruction, values: Mapping[str, Array]) -> list[Array]:
    """Return an instruction's operands: each value from `values`, and each literal as a 0-d array."""
    return [
        constant(operand.number, operand.dtype) if isinstance(operand, Literal) else values[operand.name]
        for operand in instruction.operands
    ]


def is_approximate(instruction: Instruction) -> bool:
    """Return whether the instruction is a float function, whose last digits a target may get wrong."""
    return instruction.op in FUNCTIONS and instruction.result.dtype.is_float


def evaluate(instruction: Instruction, operands: Sequence[Array], sizes: Sizes) -> Array:
    """Return the result of one instruction, rounded to its dtype."""
    dtype = instruction.result.dtype
    with np.errstate(all="ignore"):
        if is_movement(instruction):
            return evaluate_movement(instruction, operands, sizes)
        if instruction.op == "cast":
            return cast(operands[0], instruction.operands[0].dtype, dtype)
        if instruction.op == "bitcast":
            return bitcast(operands[0], dtype)
        wide = [widen(array, each.dtype) for array, each in zip(operands, instruction.operands, strict=True)]
        if instruction.op in PRODUCTS:
            # Matmuls and convolutions. We sum in `working`, which is wider than a target's accumulator.
            accumulator = accumulator_dtype(instruction)
            working = extended_dtype(accumulator) if dtype.is_float else numpy_dtype(dtype)
            total = contract(instruction, wide[0].astype(working), wide[1].astype(working))
            # A target holds the total in its accumulator first, and converts it from there.
            return cast(narrow(total, accumulator), accumulator, dtype)
        return narrow(_evaluate_unrounded(instruction, wide, sizes), dtype)


def _evaluate_unrounded(instruction: Instruction, operands: Sequence[Array], sizes: Sizes) -> Array:
    """Evaluate any other op, without the final rounding."""
    name, attributes, dtype = instruction.op, instruction.attributes, instruction.operands[0].dtype
    family = OPS[name].family
    if family == "elementwise" and not is_approximate(instruction):
        return EXACT_OPS[name](*operands, **attributes)
    if family == "sort":
        return evaluate_sort(instruction, operands[0], sizes)
    if family in ("reduction", "matrix") and not is_partial_sum(instruction):
        return reduce_rows(*as_rows(instruction, operands[0]), dtype)
    x, *rest = (
        array.astype(extended_dtype(dtype)) if array.dtype.kind == "f" else array for array in operands
    )
    if is_partial_sum(instruction):
        terms, total, _ = partial_sums(instruction, [x, *rest], sizes)
        return total(terms)
    match name:
        case "cumprod":
            return np.asarray(x.cumprod(attributes["axis"], x.dtype))
        case "softmax":
            return softmax(x, attributes["axis"])
        case "layer_norm":
            return layer_norm(x, rest[0], rest[1], constant(attributes["epsilon"], dtype.wide))
    return FUNCTIONS[name](x, *rest, **attributes)
