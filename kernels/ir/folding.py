"""The constant folder: evaluates an instruction whose operands are all known, by the number rules.

The optimiser and the ONNX importer both use it. An op or a case that is not handled here is left for a kernel
to compute. The folder shares no code with the checker's reference, so that a mistake here shows as a wrong
result.
"""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from kernels.ir.binding import concrete_shape
from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.dtypes import F32, DType
from kernels.ir.graph import Instruction
from kernels.ir.ops import OPS
from kernels.ir.sizes import Size

_Function = Callable[..., Any]

# The elementwise op that each reduction repeats.
REDUCTION_STEPS = {"sum": "add", "prod": "mul", "max": "maximum", "min": "minimum"}


def _with_ordered_zeros(choose: _Function, is_negative: _Function) -> _Function:
    """Return `maximum` or `minimum` with -0 below 0. NumPy leaves open which zero it picks."""
    return lambda a, b: np.where(
        a == b, np.where(is_negative(np.signbit(a), np.signbit(b)), -abs(a), abs(a)), choose(a, b)
    )


_COMMON_OPS: Mapping[str, _Function] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "abs": np.absolute,
    "sign": np.sign,
    "fmod": np.fmod,
    "remainder": np.remainder,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "where": np.where,
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{f"logical_{name}": getattr(np, f"logical_{name}") for name in ("and", "or", "xor", "not")},
}
_INTEGER_OPS: Mapping[str, _Function] = {
    **_COMMON_OPS,
    # Integer division rounds towards zero. NumPy raises an error for a negative integer exponent.
    "div": lambda a, b: (a - np.fmod(a, b)) // b,
    "floor_div": np.floor_divide,
    "pow": lambda a, b: None if (b < 0).any() else np.power(a, b),
    "relu": lambda x: np.maximum(x, 0),
    **{f"bitwise_{name}": getattr(np, f"bitwise_{name}") for name in ("and", "or", "xor", "not")},
}
# These are computed in f64, which puts the approximate ones well inside their bounds.
_FLOAT_OPS: Mapping[str, _Function] = {
    **_COMMON_OPS,
    **{name: getattr(np, name) for name in ("sqrt", "reciprocal", "floor", "ceil", "round", "exp", "log")},
    **{name: getattr(np, name) for name in ("isnan", "isinf", "isfinite")},
    "div": np.divide,
    "pow": np.power,
    "maximum": _with_ordered_zeros(np.maximum, np.logical_and),
    "minimum": _with_ordered_zeros(np.minimum, np.logical_or),
}


def fixed_result_shape(instruction: Instruction) -> tuple[int, ...] | None:
    """Return the result's shape, or None if it or an attribute depends on a named size."""
    shape = instruction.result.shape
    return None if _has_symbols((*shape, *instruction.attributes.values())) else concrete_shape(shape, {})


def fold(instruction: Instruction, operands: Sequence[Array]) -> Array | None:
    """Return an instruction's result, or None if it must be left to a kernel.

    An approximate op, such as `exp`, gets a result within its bound, which may differ from a kernel's.
    """
    result, shape = instruction.result, fixed_result_shape(instruction)
    if shape is None:
        return None
    with np.errstate(all="ignore"):
        if OPS[instruction.op].family == "movement":
            array = move_elements(instruction, operands, shape)
        elif instruction.op == "cast":
            array = _cast(operands[0], instruction.operands[0].dtype, result.dtype)
        else:
            array = _compute(instruction, operands)
        return None if array is None else np.asarray(array).reshape(shape).astype(numpy_dtype(result.dtype))


def move_elements(instruction: Instruction, operands: Sequence[Array], shape: tuple[int, ...]) -> Any:
    """Apply an op that only rearranges elements, or return None if it cannot be folded.

    The elements may be any objects, so the ONNX importer uses this on arrays of `Size` too.
    """
    attributes = instruction.attributes
    match instruction.op:
        case "arange":
            return np.arange(*shape) * attributes["step"].constant + attributes["start"].constant
        case "broadcast":
            return np.broadcast_to(operands[0], shape)
        case "transpose":
            return operands[0].transpose(attributes["axes"])
        case "slice":
            return operands[0][*(slice(*e) if isinstance(e, tuple) else e for e in attributes["index"]), ...]
        case "concat":
            return np.concatenate(operands, attributes["axis"])
        case "pad":
            return np.pad(operands[0], attributes["widths"], constant_values=attributes["value"])
        case "gather" | "take_along_axis":
            x, indices, axis = *operands, attributes["axis"]
            take: _Function = np.take if instruction.op == "gather" else np.take_along_axis
            return (
                None if out_of_range(indices, x.shape[axis]).size else take(x, indices.astype(np.intp), axis)
            )
    return operands[0] if instruction.op == "reshape" else None


def out_of_range(indices: Array, extent: int) -> Array:
    """Return those of a gather's indices that lie outside an axis. Negative indices count from its end."""
    return np.extract((indices < -extent) | (indices >= extent), indices)


def reduce_axes(function: Any, array: Array, axes: Sequence[int]) -> Any:
    """Reduce an array along each of `axes` with a ufunc, keeping those axes with length 1."""
    return functools.reduce(lambda rest, axis: function.reduce(rest, axis, keepdims=True), axes, array)


def _has_symbols(value: object) -> bool:
    if isinstance(value, tuple):
        return any(map(_has_symbols, value))
    return isinstance(value, Size) and value.constant is None


def _cast(x: Array, source: DType, target: DType) -> Array | None:
    """Return an array that NumPy will convert to `target` as the number rules require, or None."""
    if source.is_storage:
        # NumPy does not convert between every two of ml_dtypes' types.
        x = x.astype(numpy_dtype(source.wide))
    if target.is_integer and source.is_float:
        # NumPy does not saturate.
        whole = np.trunc(x.astype(np.float64))
        return whole if ((target.lowest <= whole) & (whole < target.highest)).all() else None
    if target.is_float and target.wide is not target:
        # NumPy may reach a narrow float by way of f32, and must not round on the way.
        single = x.astype(np.float32)
        return single if source.wide is F32 or (single.astype(x.dtype) == x).all() else None
    return x


def _compute(instruction: Instruction, operands: Sequence[Array]) -> Any:
    """Evaluate an elementwise op or an integer reduction, or return None if it is not supported."""
    op, is_float = instruction.op, instruction.operands[-1].dtype.is_float
    function = (_FLOAT_OPS if is_float else _INTEGER_OPS).get(REDUCTION_STEPS.get(op, op))
    if function is None:
        return None
    if op in REDUCTION_STEPS:
        # A float result would depend on the order of the terms, and NumPy has no maximum of nothing.
        is_foldable = not is_float and (operands[0].size or op in ("sum", "prod"))
        return reduce_axes(function, operands[0], instruction.attributes["axis"]) if is_foldable else None
    if not is_float:
        return function(*operands)
    result = function(*(operand.astype(np.float64) for operand in operands))
    return np.asarray(result).astype(numpy_dtype(instruction.result.dtype.wide))
