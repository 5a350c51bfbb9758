"""Folds instructions during an import, including those whose operands hold symbolic sizes.

Operands that hold only numbers go to the shared constant folder, `ir/folding.py`. This module adds integer
arithmetic on `Size` elements, which keeps a model's shape computations symbolic.

A `Size` has no comparisons or branches, so they are written with `min` and `max`, and a boolean is 0 or 1.
Each formula is exact for all values of the symbols, and simplifies when its outcome can be proved.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from kernels.frontend.importing.tensors import KnownTensor
from kernels.ir import folding
from kernels.ir.dtypes import BOOL
from kernels.ir.errors import GraphError
from kernels.ir.graph import Instruction
from kernels.ir.ops import OPS
from kernels.ir.sizes import ONE, ZERO, Size, maximum, minimum

# A result that is larger than this and than its operands is left to a kernel, to keep the weights small.
_MAX_NEW_ELEMENTS = 1024
_GATHERS = ("gather", "take_along_axis")


def fold(instruction: Instruction, operands: Sequence[KnownTensor]) -> KnownTensor | None:
    """Return an instruction's result, or None if it must be left to a kernel.

    A `gather` with a known index that is out of range raises `GraphError`.
    """
    shape = folding.fixed_result_shape(instruction)
    if shape is None or math.prod(shape) > max(_MAX_NEW_ELEMENTS, sum(each.array.size for each in operands)):
        return None
    if instruction.op in _GATHERS:
        if operands[1].is_symbolic:
            return None
        extent = operands[0].array.shape[instruction.attributes["axis"]]
        outside = folding.out_of_range(operands[1].array, extent)
        if outside.size:
            raise GraphError(f"the index {outside[0]} is out of range for an axis of {extent}")
    if any(operand.is_symbolic for operand in operands):
        array = _fold_sizes(instruction, operands, shape)
    else:
        array = folding.fold(instruction, [operand.array for operand in operands])
    return (
        None if array is None else KnownTensor.of(np.asarray(array).reshape(shape), instruction.result.dtype)
    )


def _fold_sizes(instruction: Instruction, operands: Sequence[KnownTensor], shape: tuple[int, ...]) -> Any:
    """Evaluate an instruction on arrays of `Size` objects, or return None if the op is not supported."""
    op, dtype = instruction.op, instruction.result.dtype
    if any(operand.dtype.is_float for operand in operands):
        return None
    arrays = [np.array(operand.sizes, object).reshape(operand.array.shape) for operand in operands]
    if op in _GATHERS:
        return folding.move_elements(instruction, [arrays[0], operands[1].array], shape)
    if OPS[op].family == "movement":
        return folding.move_elements(instruction, arrays, shape)
    if op == "cast" and dtype is BOOL:
        return np.frompyfunc(_is_nonzero, 1, 1)(arrays[0])
    if op == "cast":
        # No tensor has an axis that would wrap in 32 bits.
        return arrays[0] if dtype.kind == "signed" and dtype.bytes >= 4 else None
    function = _SIZE_OPS.get(folding.REDUCTION_STEPS.get(op, op))
    if function and op in folding.REDUCTION_STEPS:
        return folding.reduce_axes(np.frompyfunc(function, 2, 1), arrays[0], instruction.attributes["axis"])
    return function and np.frompyfunc(function, len(arrays), 1)(*arrays)


def _is_positive(x: Size) -> Size:
    """Return a size that is 1 where `x` > 0, and otherwise 0."""
    return ZERO if (-x).never_negative else minimum(maximum(x, 0), 1)


def _is_nonzero(x: Size) -> Size:
    """Return a size that is 1 where `x` != 0, and otherwise 0."""
    return _is_positive(x) + _is_positive(-x)


def _magnitude(x: Size) -> Size:
    return maximum(x, -x)


def _divide(a: Size, b: Size) -> Size:
    """Divide and round towards zero, as the IR's `div` does. `Size`'s own `//` rounds down."""
    if b.constant and (exact := a.divide_exactly(b)) is not None:
        return exact
    divisor = _magnitude(b)
    quotient = maximum(a, 0) // divisor - (ZERO if a.never_negative else maximum(-a, 0) // divisor)
    return quotient if b.never_negative else quotient * (_is_positive(b) - _is_positive(-b))


def _where(condition: Size, a: Size, b: Size) -> Size:
    return b + condition * (a - b)


# The elementwise IR ops that can be applied to sizes. By the number rules, a remainder by zero is zero.
_SIZE_OPS: Mapping[str, Callable[..., Size]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": _magnitude,
    "div": _divide,
    "floor_div": lambda a, b: a // b * _is_nonzero(b),
    "remainder": lambda a, b: (a - a // b * b) * _is_nonzero(b),
    "fmod": lambda a, b: (a - _divide(a, b) * b) * _is_nonzero(b),
    "maximum": maximum,
    "minimum": minimum,
    "relu": lambda x: maximum(x, 0),
    "where": _where,
    "eq": lambda a, b: ONE - _is_nonzero(a - b),
    "lt": lambda a, b: _is_positive(b - a),
    "le": lambda a, b: _is_positive(b - a + 1),
    "gt": lambda a, b: _is_positive(a - b),
    "ge": lambda a, b: _is_positive(a - b + 1),
    "logical_not": lambda x: ONE - x,
    "logical_and": operator.mul,
    "logical_or": maximum,
    "logical_xor": lambda a, b: _is_nonzero(a - b),
}
