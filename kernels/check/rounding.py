"""Conversions between dtypes. Each rounds once."""

import functools
import math
from typing import Any

import ml_dtypes
import numpy as np

from kernels.ir.binding import Array, numpy_dtype
from kernels.ir.dtypes import BOOL, F64, DType
from kernels.ir.graph import Number

_EXPONENT_BITS = np.int64(0x7FF << 52)


def widen(array: Array, dtype: DType) -> Array:
    """`array`, of `dtype`, in the type that its arithmetic is done in."""
    return array.astype(numpy_dtype(dtype.wide), copy=False)


def extended_dtype(dtype: DType) -> np.dtype[Any]:
    """A float type with digits to spare over the one that `dtype` computes in, where the machine has one."""
    return np.dtype(np.longdouble if dtype is F64 else np.float64)


@functools.cache
def float_info(dtype: DType) -> "np.finfo[Any]":
    limits: np.finfo[Any] = ml_dtypes.finfo(numpy_dtype(dtype))  # type: ignore[no-untyped-call]
    return limits


def spacing(x: Array, dtype: DType) -> Array:
    """Return the distance between the floats of `dtype` around each f64 element: one ulp."""
    binade = (np.asarray(x, np.float64).view(np.int64) & _EXPONENT_BITS).view(np.float64)
    return np.asarray(
        np.maximum(binade, float(float_info(dtype).smallest_normal)) * 2.0 ** (1 - dtype.precision)
    )


def narrow(array: Array, dtype: DType) -> Array:
    """The result of an op: rounded to the type that it computes in, and from there to `dtype`."""
    return widen(np.asarray(array), dtype).astype(numpy_dtype(dtype), copy=False)


def as_bits(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")


def cast(array: Array, source: DType, target: DType) -> Array:
    if source is target:
        return array
    array = widen(array, source)
    if target is BOOL:
        return np.asarray(array != 0)
    if target.is_integer and source.is_float:
        return _saturate(array, target)
    if target.wide is not target and not np.can_cast(array.dtype, np.float32):
        # Rounding to odd on the way keeps the evidence of which side of a tie the number lay on.
        array = _to_odd_f32(array if source.is_float else _to_odd_f64(array))
    return narrow(array, target)


def constant(number: Number, dtype: DType) -> Array:
    """A Python number as a 0-d array. If `dtype` is not a float, the number fits it."""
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
    """`nearest + error` rounded to odd, given that `nearest` is that sum rounded to nearest."""
    inexact = (error > 0) | (error < 0)
    too_far = inexact & (np.signbit(error) != np.signbit(nearest))
    return np.asarray((as_bits(np.asarray(nearest)) - too_far) | inexact).view(nearest.dtype)


def _to_odd_f32(array: Array) -> Array:
    nearest = array.astype(np.float32)
    return round_to_odd(nearest, array - nearest)


def _to_odd_f64(integers: Array) -> Array:
    if integers.itemsize < 8:
        return integers.astype(np.float64)
    magnitude = np.abs(integers).astype(np.uint64)
    low = np.uint64(0x7FF)
    folded = (magnitude | ((magnitude & low) + low)) & ~low
    exact = np.where(magnitude >> 53 != 0, folded, magnitude).astype(np.float64)
    return np.where(integers < 0, -exact, exact)


def _saturate(array: Array, target: DType) -> Array:
    # Both limits are zero or powers of two, so every float type holds them exactly.
    above, below = array >= float(target.highest + 1), array <= float(target.lowest)
    result = np.where(above | below | np.isnan(array), 0, array).astype(numpy_dtype(target))
    result[above], result[below] = target.highest, target.lowest
    return result
