"""Converts between dtypes with correct rounding, and describes the float formats.

Three types matter for an op. Its *dtype* is what its result is stored in. It *computes in* `dtype.wide`,
which is f32 for the narrower floats, 8 bits for the 4-bit integers, and otherwise the dtype itself. The
reference may use an *extended* type beyond that.

A cast must round once, but the way to a narrow float leads through f32, and rounding twice can turn a near
tie into a tie. So the first step rounds to odd: it truncates, and sets the last bit if anything was lost.
"""

import functools
import math
from typing import Any

import ml_dtypes
import numpy as np

from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.dtypes import BOOL, F64, DType, Number

_EXPONENT_BITS = np.int64(0x7FF << 52)


def widen(array: Array, dtype: DType) -> Array:
    """Convert `array` to the type that `dtype` computes in. It is not copied if it has that type."""
    return array.astype(numpy_dtype(dtype.wide), copy=False)


def extended_dtype(dtype: DType) -> np.dtype[Any]:
    """Return a float type with more precision than the one that `dtype` computes in.

    For f64 it is `long double`, which on some machines is no wider.
    """
    return np.dtype(np.longdouble if dtype is F64 else np.float64)


@functools.cache
def float_info(dtype: DType) -> "np.finfo[Any]":
    """Return the `finfo` of a float dtype, bf16 included."""
    limits: np.finfo[Any] = ml_dtypes.finfo(numpy_dtype(dtype))  # type: ignore[no-untyped-call]
    return limits


def spacing(x: Array, dtype: DType) -> Array:
    """Return one ulp of `dtype` at each element of `x`: the distance between its floats there.

    The result is f64.
    """
    binade = (np.asarray(x, np.float64).view(np.int64) & _EXPONENT_BITS).view(np.float64)
    return np.asarray(
        np.maximum(binade, float(float_info(dtype).smallest_normal)) * 2.0 ** (1 - dtype.precision)
    )


def narrow(array: Array, dtype: DType) -> Array:
    """Round an op's result as a target does: to the type that `dtype` computes in, and then to `dtype`."""
    return widen(np.asarray(array), dtype).astype(numpy_dtype(dtype), copy=False)


def as_bits(array: Array) -> Array:
    """Return a view of `array` as unsigned integers of the same width."""
    return array.view(f"u{array.itemsize}")


def cast(array: Array, source: DType, target: DType) -> Array:
    """Convert `array` from `source` to `target` as the `cast` op does, with one rounding.

    Floats become integers by truncation and saturate, and NaN becomes 0. Integers wrap.
    """
    if source is target:
        return array
    array = widen(array, source)
    if target is BOOL:
        return np.asarray(array != 0)
    if target.is_integer and source.is_float:
        return _saturate(array, target)
    if target.is_float and target.wide is not target and not np.can_cast(array.dtype, np.float32):
        # Rounding to odd on the way keeps the evidence of which side of a tie the number lay on.
        array = _to_odd_f32(array if source.is_float else _to_odd_f64(array))
    return narrow(array, target)


def bitcast(array: Array, target: DType) -> Array:
    """Return the bits of `array` as a dtype of the same width."""
    return np.asarray(array).view(numpy_dtype(target))


def constant(number: Number, dtype: DType) -> Array:
    """Return a Python number as a 0-d array of `dtype`, correctly rounded.

    If `dtype` is not a float, the number must fit it.
    """
    if not dtype.is_float:
        return np.array(number, numpy_dtype(dtype))
    if isinstance(number, int):
        # A cast to a narrower float follows, and needs the dropped digits folded into the last one.
        spare = 0 if dtype is F64 else max(abs(number).bit_length() - 53, 0)
        kept, dropped = divmod(abs(number), 1 << spare)
        try:
            magnitude = float((kept | bool(dropped)) << spare)
        except OverflowError:
            magnitude = math.inf
        number = -magnitude if number < 0 else magnitude
    with np.errstate(all="ignore"):
        return cast(np.array(number, np.float64), F64, dtype)


def round_to_odd(nearest: Array, error: Array) -> Array:
    """Return `nearest + error` rounded to odd, given that `nearest` is that sum rounded to nearest."""
    inexact = (error > 0) | (error < 0)
    too_far = inexact & (np.signbit(error) != np.signbit(nearest))
    return np.asarray((as_bits(np.asarray(nearest)) - too_far) | inexact).view(nearest.dtype)


def _to_odd_f32(array: Array) -> Array:
    nearest = array.astype(np.float32)
    return round_to_odd(nearest, array - nearest)


def _to_odd_f64(integers: Array) -> Array:
    """Convert integers to f64, with any bits that do not fit folded into a sticky bit."""
    if integers.itemsize < 8:
        return integers.astype(np.float64)
    magnitude = np.abs(integers).astype(np.uint64)
    low = np.uint64(0x7FF)
    folded = (magnitude | ((magnitude & low) + low)) & ~low
    exact = np.where(magnitude >> 53 != 0, folded, magnitude).astype(np.float64)
    return np.where(integers < 0, -exact, exact)


def _saturate(array: Array, target: DType) -> Array:
    """Truncate floats to an integer dtype, clamping at its limits. NaN becomes 0."""
    # Both limits are zero or powers of two, so every float type holds them exactly.
    above, below = array >= float(target.highest + 1), array <= float(target.lowest)
    result = np.where(above | below | np.isnan(array), 0, array).astype(numpy_dtype(target.wide))
    result[above], result[below] = target.highest, target.lowest
    return narrow(result, target)


def is_subnormal(array: Array, dtype: DType) -> Array:
    """Return where an array's elements are subnormal in a dtype, and so may be flushed.

    No integer is. Nor is a storage float, whose subnormals are much of its range.
    """
    if not dtype.is_float or dtype.is_storage:
        return np.zeros(array.shape, bool)
    return np.asarray((array != 0) & (np.abs(array) < float_info(dtype).smallest_normal))
