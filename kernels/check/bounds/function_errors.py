"""Says how far a target's float functions may be from the true value.

The op table gives each function a bound in ulps. Two things add to it: a few f64 functions have no wider type
to be computed in, and `relaxed` accepts a function's textbook formula. Both the intervals and the error model
use these limits.
"""

from collections.abc import Sequence

import numpy as np

from kernels.check.bounds.interval import Interval, hull
from kernels.check.reference.functions import FUNCTIONS, gelu_exponent, scipy_special
from kernels.check.reference.rounding import extended_dtype, float_info, narrow, widen
from kernels.ir.constants import Array
from kernels.ir.dtypes import F64, DType
from kernels.ir.graph import Instruction
from kernels.ir.ops import OPS


def function_interval(instruction: Instruction, operands: Sequence[Array]) -> tuple[Array, Interval]:
    """Return a function's reference value at exact operands, and the interval within its bound in ulps."""
    dtype, ulps = instruction.result.dtype, OPS[instruction.op].ulps
    arguments = [operand.astype(extended_dtype(dtype)) for operand in operands]
    true = np.asarray(FUNCTIONS[instruction.op](*arguments, **instruction.attributes))
    interval = ulp_interval(true, ulps, dtype)
    if dtype is F64 and (extra := extra_f64_error(instruction, arguments, true)) is not None:
        usable = np.isfinite(extra) & (extra > 0)
        ends = (np.where(usable, true + side * extra, true) for side in (-1, 1))
        interval = hull(ulp_interval(end, ulps, dtype) for end in ends)
    # The limit of gelu at -inf is -0, but its formula is -inf * 0, and the number rules favour neither.
    nan = interval.nan | (arguments[0] == -np.inf) if instruction.op == "gelu" else interval.nan
    low, high = (widen(narrow(end, dtype), dtype) for end in (interval.low, interval.high))
    return narrow(true, dtype), Interval(low, high, nan)


def ulp_interval(true: Array, steps: int, dtype: DType) -> Interval:
    """Return the interval of floats within `steps` ulps of `true`, in the type that `dtype` computes in.

    It never crosses zero. It is a point if `true` is exactly zero, is not finite, or is far beyond the
    largest float.
    """
    nearest = widen(true, dtype)
    # Floats of one sign are ordered as their bits are, so a step of one ulp adds 1 to the bits.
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


def extra_f64_error(instruction: Instruction, operands: Sequence[Array], y: Array) -> Array | None:
    """Return the further absolute error allowed to an f64 function whose value is `y`, if any.

    It applies where neither the target nor SciPy has a wider type. Each is a few roundings of the largest
    term in the usual formula. An exponential also multiplies the rounding error of its argument by that
    argument, and may flush to zero a little early.
    """
    x = operands[0]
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


def textbook_formula_error(op: str, operands: Sequence[Array], y: Array, dtype: DType) -> Array | float:
    """Return a bound on the further absolute error of `y`, if `op` uses its textbook formula in `dtype`.

    Only `relaxed` accepts this error. `expm1`, `log1p`, `hypot` and `erfc` near 0 get no room for the
    cancellation or overflow of the naive formula, since they exist to avoid it.
    """
    limits, x = float_info(dtype), np.abs(operands[0])
    epsilon, flushed = float(limits.eps), 2 * float(limits.smallest_normal)
    match op:
        case "exp" | "exp2":  # As exp2(x * log2(e)), with x clamped to where the result is normal.
            return np.where(y > 0, epsilon * x * y + flushed, flushed * np.isfinite(x))
        case "expm1" | "sinh" | "cosh":  # From exp.
            return np.asarray(epsilon * (x * np.abs(y) + (op == "sinh")))
        case "sigmoid" | "tanh" | "erf" | "asinh" | "acosh" | "atanh":  # With a 1 added or taken away.
            return 2 * epsilon
        case "gelu":  # As x * (1 + erf) / 2.
            return np.asarray(2 * epsilon * x + flushed * (x > 0))
        case "erfc" | "erfcx":  # From exp(x * x).
            return np.asarray(epsilon * np.minimum(x, 30) ** 2 * y + flushed)
        case "pow":  # As exp(b * log(a)).
            return np.asarray(np.nan_to_num(epsilon * np.abs(y * np.log(np.abs(y)))))
        case "lgamma" | "digamma":  # Terms cancel near a root.
            return 8 * epsilon
        case "sin" | "cos" | "tan":  # With pi to a few more digits than the type has.
            return np.asarray(epsilon * np.minimum(x, 1))
    return 0.0
