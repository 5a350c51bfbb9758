"""The elementwise ops whose every bit the number rules fix. Operands arrive in the type they compute in."""

from collections.abc import Callable, Mapping

import numpy as np

from kernels.check.fused import fma
from kernels.check.rounding import as_bits
from kernels.ir.binding import Array

DIVISIONS = ("div", "floor_div", "remainder", "fmod")


def maximum(a: Array, b: Array) -> Array:
    return signed_extreme(np.maximum, np.bitwise_and, a, b)


def minimum(a: Array, b: Array) -> Array:
    return signed_extreme(np.minimum, np.bitwise_or, a, b)


def signed_extreme(choose: np.ufunc, merge_signs: np.ufunc, a: Array, b: Array) -> Array:
    result = np.asarray(choose(a, b))
    if result.dtype.kind == "f":
        # Equal floats differ at most in the sign of a zero, which NumPy leaves to the processor.
        merge_signs(as_bits(a), as_bits(b), out=as_bits(result), where=a == b)
    return result


def _clip(x: Array, low: Array, high: Array) -> Array:
    return minimum(maximum(x, low), high)


def _where(condition: Array, a: Array, b: Array) -> Array:
    return np.where(condition if condition.dtype == bool else condition != 0, a, b)


def _scalar_like(x: Array, number: float) -> Array:
    return np.array(number).astype(x.dtype)


def _unless_integer(function: np.ufunc) -> Callable[[Array], Array]:
    return lambda x: function(x) if x.dtype.kind == "f" else x


def _divide(a: Array, b: Array) -> Array:
    return np.asarray(a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b)


def _integer_power(base: Array, exponent: Array) -> Array:
    # The bases 1 and -1 are their own reciprocals, so only the exponent's parity matters to them.
    power = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, power)


def _shift(function: np.ufunc, x: Array, count: Array, beyond: Array) -> Array:
    valid = (count >= 0) & (count < 8 * x.itemsize)
    return np.where(valid, function(x, (count * valid).astype(x.dtype)), beyond)


def _logical(function: np.ufunc) -> Callable[..., Array]:
    return lambda *operands: function(*(operand != 0 for operand in operands))


EXACT_OPS: Mapping[str, Callable[..., Array]] = {
    "abs": np.abs,
    "copy": lambda x: x,
    "neg": np.negative,
    "sign": np.sign,
    "floor": _unless_integer(np.floor),
    "ceil": _unless_integer(np.ceil),
    "round": _unless_integer(np.rint),
    "trunc": _unless_integer(np.trunc),
    "relu": lambda x: maximum(x, _scalar_like(x, 0)),
    "relu6": lambda x: _clip(x, _scalar_like(x, 0), _scalar_like(x, 6)),
    "reciprocal": lambda x: 1 / x,
    "sqrt": np.sqrt,
    "leaky_relu": lambda x, alpha: np.where(x >= 0, x, _scalar_like(x, alpha) * x),
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "floor_div": np.floor_divide,
    "remainder": np.remainder,
    "fmod": np.fmod,
    "pow": _integer_power,
    "maximum": maximum,
    "minimum": minimum,
    "copysign": np.copysign,
    "axpy": lambda x, y, alpha: x + _scalar_like(y, alpha) * y,
    "fma": fma,
    "clip": _clip,
    "where": _where,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "isnan": np.isnan,
    "isinf": np.isinf,
    "isfinite": np.isfinite,
    "signbit": lambda x: np.signbit(x) if x.dtype.kind == "f" else x < 0,
    "logical_and": _logical(np.logical_and),
    "logical_or": _logical(np.logical_or),
    "logical_xor": _logical(np.logical_xor),
    "logical_not": _logical(np.logical_not),
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "bitwise_not": np.invert,
    "shift_left": lambda x, count: _shift(np.left_shift, x, count, _scalar_like(x, 0)),
    "shift_right": lambda x, count: _shift(np.right_shift, x, count, np.negative((x < 0).astype(x.dtype))),
}
