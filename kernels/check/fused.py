"""A multiply and add with one rounding, which NumPy lacks."""

import math
from fractions import Fraction

import numpy as np

from kernels.check.rounding import round_to_odd
from kernels.ir.binding import Array


def fma(a: Array, b: Array, c: Array) -> Array:
    """`a * b + c` for f32 or f64 operands."""
    if a.dtype == np.float32:
        return _sum_rounded_to_odd(a.astype(np.float64) * b, c.astype(np.float64)).astype(np.float32)
    a, b, c = np.broadcast_arrays(a, b, c)
    finite_factors = np.isfinite(a) & np.isfinite(b)
    ordinary = finite_factors & np.isfinite(c) & (a != 0) & (b != 0)
    # Boldo and Melquiond's emulation. It holds while no step overflows or underflows.
    product, product_error = _two_product(a, b)
    total, total_error = _two_sum(c, product)
    emulated = total + _sum_rounded_to_odd(total_error, product_error)
    result = np.where(ordinary, emulated, np.where(finite_factors & np.isinf(c), c, product + c))
    extreme = ordinary & ~(_has_moderate_exponent(a) & _has_moderate_exponent(b) & _has_moderate_exponent(c))
    result[extreme] = [
        _fma_by_fractions(*row) for row in zip(a[extreme], b[extreme], c[extreme], strict=True)
    ]
    return result


def _has_moderate_exponent(x: Array) -> Array:
    return np.asarray(np.abs(np.frexp(x)[1]) < 400)


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def _sum_rounded_to_odd(a: Array, b: Array) -> Array:
    return round_to_odd(*_two_sum(a, b))


def _split(x: Array) -> tuple[Array, Array]:
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def _two_product(a: Array, b: Array) -> tuple[Array, Array]:
    (a_high, a_low), (b_high, b_low), product = _split(a), _split(b), a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _fma_by_fractions(a: float, b: float, c: float) -> float:
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
