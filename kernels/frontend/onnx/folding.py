"""Works out an instruction whose operands are all known, by the number rules."""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from kernels.frontend.onnx.known import Known
from kernels.frontend.onnx.size_arithmetic import SIZE_FUNCTIONS, is_nonzero
from kernels.ir.binding import concrete
from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.dtypes import BOOL, F32, F64, DType
from kernels.ir.errors import GraphError
from kernels.ir.graph import Instruction
from kernels.ir.ops import OPS
from kernels.ir.sizes import Size

# A result that is larger than this and than its operands is left to a kernel, to keep the weights small.
_MOST_MADE = 1024

_Function = Callable[..., Any]


def _extreme(choose: _Function, tie: _Function) -> _Function:
    """NumPy leaves open which zero it picks."""
    return lambda a, b: np.where(
        a == b, np.where(tie(np.signbit(a), np.signbit(b)), -abs(a), abs(a)), choose(a, b)
    )


_FOR_ALL: Mapping[str, _Function] = {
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
_FOR_INTEGERS: Mapping[str, _Function] = {
    **_FOR_ALL,
    "div": lambda a, b: (a - np.fmod(a, b)) // b,
    "pow": lambda a, b: None if (b < 0).any() else np.power(a, b),
    "relu": lambda x: np.maximum(x, 0),
    **{f"bitwise_{name}": getattr(np, f"bitwise_{name}") for name in ("and", "or", "xor", "not")},
}
# Functions are worked in f64, which puts them well inside their bounds.
_FOR_FLOATS: Mapping[str, _Function] = {
    **_FOR_ALL,
    **{name: getattr(np, name) for name in ("sqrt", "reciprocal", "floor", "ceil", "round", "exp", "log")},
    "div": np.divide,
    "pow": np.power,
    "maximum": _extreme(np.maximum, np.logical_and),
    "minimum": _extreme(np.minimum, np.logical_or),
}
_REDUCTIONS = {"sum": "add", "prod": "mul", "max": "maximum", "min": "minimum"}


def fold(instruction: Instruction, operands: Sequence[Known]) -> Known | None:
    """None if it is left to a kernel."""
    result, attributes = instruction.result, instruction.attributes
    if any(size.constant is None for size in result.shape) or _has_symbols(tuple(attributes.values())):
        return None
    shape = concrete(result.shape, {})
    if math.prod(shape) > max(_MOST_MADE, sum(operand.array.size for operand in operands)):
        return None
    symbolic = any(operand.is_symbolic for operand in operands)
    if symbolic and any(operand.dtype.is_float for operand in operands):
        return None
    arrays = [
        np.array(operand.sizes, object).reshape(operand.array.shape) if symbolic else operand.array
        for operand in operands
    ]
    with np.errstate(all="ignore"):
        if instruction.op == "gather":
            array = None if operands[1].is_symbolic else _gather(arrays[0], operands[1].array, **attributes)
        elif OPS[instruction.op].family == "movement":
            array = _move(instruction, arrays, shape)
        elif instruction.op == "cast":
            array = _cast(operands[0], result.dtype)
        else:
            array = _compute(instruction, arrays, symbolic)
        return None if array is None else Known.of(np.asarray(array).reshape(shape), result.dtype)


def _has_symbols(value: object) -> bool:
    if isinstance(value, tuple):
        return any(map(_has_symbols, value))
    return isinstance(value, Size) and value.constant is None


def _gather(x: Array, indices: Array, axis: int) -> Any:
    if (outside := indices[(indices < -x.shape[axis]) | (indices >= x.shape[axis])]).size:
        raise GraphError(f"the index {outside[0]} is out of range for an axis of {x.shape[axis]}")
    return np.take(x, indices.astype(np.intp), axis)


def _move(instruction: Instruction, arrays: Sequence[Array], shape: tuple[int, ...]) -> Any:
    attributes = instruction.attributes
    match instruction.op:
        case "arange":
            return np.arange(*shape) * attributes["step"].constant + attributes["start"].constant
        case "broadcast":
            return np.broadcast_to(arrays[0], shape)
        case "transpose":
            return arrays[0].transpose(attributes["axes"])
        case "slice":
            return arrays[0][*(slice(*e) if isinstance(e, tuple) else e for e in attributes["index"]), ...]
        case "concat":
            return np.concatenate(arrays, attributes["axis"])
        case "pad":
            return np.pad(arrays[0], attributes["widths"], constant_values=attributes["value"])
    return arrays[0] if instruction.op == "reshape" else None


def _cast(x: Known, dtype: DType) -> Any:
    if x.is_symbolic:
        if dtype is BOOL:
            return np.frompyfunc(is_nonzero, 1, 1)(x.array)
        # No tensor has an axis that would wrap in 32 bits.
        return x.array if dtype.kind == "signed" and dtype.bytes >= 4 else None
    if dtype.is_integer and x.dtype.is_float:
        whole = np.trunc(x.array.astype(np.float64))
        return whole if ((dtype.lowest <= whole) & (whole < dtype.highest)).all() else None
    if dtype.is_float and dtype.bytes == 2:
        # NumPy may reach 16 bits by way of f32, and must not round on the way.
        single = x.array.astype(np.float32)
        return single if x.dtype.wide is F32 or (single.astype(x.array.dtype) == x.array).all() else None
    return x.array


def _compute(instruction: Instruction, arrays: Sequence[Array], symbolic: bool) -> Any:
    op, source, dtype = instruction.op, instruction.operands[-1].dtype, instruction.result.dtype
    name = _REDUCTIONS.get(op, op)
    if symbolic:
        function = SIZE_FUNCTIONS.get(name)
        function = function and np.frompyfunc(function, 2 if op in _REDUCTIONS else len(arrays), 1)
    else:
        function = (_FOR_FLOATS if source.is_float else _FOR_INTEGERS).get(name)
    if function is None:
        return None
    if op in _REDUCTIONS:
        if source.is_float or not arrays[0].size:
            return None
        return functools.reduce(
            lambda x, axis: function.reduce(x, axis, keepdims=True),  # type: ignore[union-attr]
            instruction.attributes["axis"],
            arrays[0],
        )
    if not source.is_float:
        return function(*arrays)
    result = function(*(array.astype(numpy_dtype(F64)) for array in arrays))
    return np.asarray(result).astype(numpy_dtype(dtype.wide))
