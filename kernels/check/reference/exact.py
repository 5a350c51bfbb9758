"""Defines the elementwise ops for which the number rules fix every bit of the result.

Operands arrive in the type that the op computes in. Most ops are NumPy's own. The functions here cover the
cases where NumPy differs from the rules or lacks the op: signed zeros, integer division and powers, shifts
out of range, and the fused multiply-add.
"""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction

import numpy as np

from kernels.check.reference.rounding import as_bits, round_to_odd
from kernels.ir.constants import Array

DIVISIONS = ("div", "floor_div", "remainder", "fmod")


def maximum(a: Array, b: Array) -> Array:
    """Return the elementwise maximum. NaN propagates, and +0 is above -0."""
    return signed_extreme(np.maximum, np.bitwise_and, a, b)


def minimum(a: Array, b: Array) -> Array:
    """Return the elementwise minimum. NaN propagates, and -0 is below +0."""
    return signed_extreme(np.minimum, np.bitwise_or, a, b)


def signed_extreme(choose: np.ufunc, merge_signs: np.ufunc, a: Array, b: Array) -> Array:
    """Return `choose(a, b)`, with a definite sign where the operands are +0 and -0.

    `merge_signs` combines the bits of equal operands: `bitwise_and` prefers +0, and `bitwise_or` prefers -0.
    """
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
    """Return a rounding function that leaves integers alone, since NumPy may turn them into floats."""
    return lambda x: function(x) if x.dtype.kind == "f" else x


def _divide(a: Array, b: Array) -> Array:
    """Divide floats as usual, and integers with truncation towards zero."""
    return np.asarray(a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b)


def _integer_power(base: Array, exponent: Array) -> Array:
    """Return the wrapping integer power. A negative exponent gives the reciprocal, truncated."""
    # The bases 1 and -1 are their own reciprocals, so only the exponent's parity matters to them.
    power = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, power)


def _shift(function: np.ufunc, x: Array, count: Array, beyond: Array) -> Array:
    """Shift `x` by `count`, or give `beyond` where the count is negative or at least the width."""
    valid = (count >= 0) & (count < 8 * x.itemsize)
    return np.where(valid, function(x, (count * valid).astype(x.dtype)), beyond)


def _logical(function: np.ufunc) -> Callable[..., Array]:
    return lambda *operands: function(*(operand != 0 for operand in operands))


def fma(a: Array, b: Array, c: Array) -> Array:
    """Return `a * b + c` with a single rounding, for f32 or f64 operands."""
    if a.dtype == np.float32:
        # The product of two f32 is exact in f64, and rounding the sum to odd avoids double rounding.
        return _sum_rounded_to_odd(a.astype(np.float64) * b, c.astype(np.float64)).astype(np.float32)
    a, b, c = np.broadcast_arrays(a, b, c)
    finite_factors = np.isfinite(a) & np.isfinite(b)
    ordinary = finite_factors & np.isfinite(c) & (a != 0) & (b != 0)
    # Boldo and Melquiond's emulation, which is valid while no step overflows or underflows.
    product, product_error = _two_product(a, b)
    total, total_error = _two_sum(c, product)
    emulated = total + _sum_rounded_to_odd(total_error, product_error)
    result = np.where(ordinary, emulated, np.where(finite_factors & np.isinf(c), c, product + c))
    # The few elements for which a step might do so take slow, exact rational arithmetic.
    extreme = ordinary & ~(_has_moderate_exponent(a) & _has_moderate_exponent(b) & _has_moderate_exponent(c))
    result[extreme] = [
        _fma_by_fractions(*row) for row in zip(a[extreme], b[extreme], c[extreme], strict=True)
    ]
    return result


def _has_moderate_exponent(x: Array) -> Array:
    return np.asarray(np.abs(np.frexp(x)[1]) < 400)


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """Return the rounded sum and its exact rounding error (Knuth's TwoSum)."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def _sum_rounded_to_odd(a: Array, b: Array) -> Array:
    return round_to_odd(*_two_sum(a, b))


def _split(x: Array) -> tuple[Array, Array]:
    """Split each f64 into two halves whose products are exact (Veltkamp's splitting)."""
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def _two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """Return the rounded product and its exact rounding error (Dekker's TwoProduct)."""
    (a_high, a_low), (b_high, b_low), product = _split(a), _split(b), a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _fma_by_fractions(a: float, b: float, c: float) -> float:
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


# Each takes the op's operands by position and its attributes by name.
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
