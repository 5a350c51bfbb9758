"""How much further than its bound in ulps a function may err under `relaxed`, by its textbook formula.

`expm1`, `log1p`, `erfc` near 0 and `hypot` get nothing for theirs: they exist to be more accurate than that.
"""

from collections.abc import Sequence

import numpy as np

from kernels.check.rounding import float_info
from kernels.ir.binding import Array
from kernels.ir.dtypes import DType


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
