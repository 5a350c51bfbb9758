"""How far a target's float functions may stray from the true value."""

from collections.abc import Sequence

import numpy as np

from kernels.check.functions import FUNCTIONS, gelu_exponent, scipy_special
from kernels.check.rounding import extended_dtype, narrow, widen
from kernels.check.spans import Interval, hull
from kernels.ir.binding import Array
from kernels.ir.dtypes import F64, DType
from kernels.ir.graph import Instruction
from kernels.ir.ops import OPS


def function_interval(instruction: Instruction, operands: Sequence[Array]) -> tuple[Array, Interval]:
    """A function's reference value at exact operands, and the results that are close enough to it."""
    dtype, ulps = instruction.result.dtype, OPS[instruction.op].ulps
    arguments = [operand.astype(extended_dtype(dtype)) for operand in operands]
    true = np.asarray(FUNCTIONS[instruction.op](*arguments, **instruction.attributes))
    interval = ulp_interval(true, ulps, dtype)
    if dtype is F64 and (extra := extra_f64_error(instruction, arguments[0], true)) is not None:
        usable = np.isfinite(extra) & (extra > 0)
        ends = (np.where(usable, true + side * extra, true) for side in (-1, 1))
        interval = hull(ulp_interval(end, ulps, dtype) for end in ends)
    # The limit of gelu at -inf is -0, but its formula is -inf * 0, and the number rules favour neither.
    nan = interval.nan | (arguments[0] == -np.inf) if instruction.op == "gelu" else interval.nan
    low, high = (widen(narrow(end, dtype), dtype) for end in (interval.low, interval.high))
    return narrow(true, dtype), Interval(low, high, nan)


def ulp_interval(true: Array, steps: int, dtype: DType) -> Interval:
    """The floats within `steps` of the nearest one, and of its sign. Zeros and infinities are exact."""
    nearest = widen(true, dtype)
    integers = np.dtype(f"i{nearest.itemsize}")
    bits = nearest.view(integers)
    size = bits & np.iinfo(integers).max
    sign, infinity = bits ^ size, np.array(np.inf, nearest.dtype).view(integers)
    inner = np.asarray(np.maximum(size - steps, 0) | sign).view(nearest.dtype)
    outer = np.asarray((np.minimum(size, infinity - steps) + steps) | sign).view(nearest.dtype)
    low, high = np.asarray(np.minimum(inner, outer)), np.asarray(np.maximum(inner, outer))
    unusual = np.asarray((size == 0) | (size >= infinity))
    if unusual.any():
        rare = true[unusual]
        unusual[unusual.copy()] = (rare == 0) | ~(np.abs(rare / 2) <= np.finfo(nearest.dtype).max)
        low[unusual] = high[unusual] = nearest[unusual]
    return Interval(low, high, np.isnan(nearest))


def extra_f64_error(instruction: Instruction, x: Array, y: Array) -> Array | None:
    """The further error of an f64 function for which neither the target nor SciPy has a wider type.

    Each is a few roundings of the largest term in the usual formula. An exponential also multiplies the
    rounding of its argument by that argument, and may flush to zero a little early.
    """
    limits = np.finfo(np.float64)
    below, flush = np.minimum(x, 0), limits.smallest_normal * (np.isfinite(x) & (x != 0))
    match instruction.op:
        case "erf":
            return np.asarray(4 * limits.eps * np.abs(y))
        case "erfc":
            return np.asarray(limits.eps * y * (8 + np.maximum(x, 0) ** 2) + flush)
        case "erfcx":
            return np.asarray(limits.eps * y * (8 + 2 * below**2))
        case "gelu":
            tanh = instruction.attributes["approximate"] == "tanh"
            growth = -4 * gelu_exponent(below) if tanh else 2 * below**2
            return np.asarray(limits.eps * np.abs(y) * (8 + growth) + flush * np.minimum(-below, 40))
        case "lgamma":
            return np.asarray(8 * limits.eps * (1 + np.abs(y) + np.abs(scipy_special("gammaln", 1 - below))))
        case "digamma":
            return np.asarray(8 * limits.eps * (1 + np.abs(y) + np.log1p(-below)))
    return None
