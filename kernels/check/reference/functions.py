"""Defines the float functions that a target only approximates, such as `exp` and `erf`.

Operands arrive in extended precision, so that the result can stand for the true value. Each formula is chosen
to avoid cancellation and early overflow, which the textbook one often does not.
"""

from collections.abc import Callable, Mapping

import numpy as np

from kernels.ir.constants import Array


def scipy_special(name: str, x: Array) -> Array:
    """Apply the function `name` of `scipy.special`, which computes in f64 at most.

    SciPy takes 0.4 s to import, so only the graphs that need it import it.
    """
    import scipy.special

    return np.asarray(getattr(scipy.special, name)(x.astype(np.float64, copy=False)), x.dtype)


def _sigmoid(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    return np.asarray(np.where(x < 0, small, 1) / (1 + small))


def gelu_exponent(x: Array) -> Array:
    """Return the u for which the tanh form of gelu is x * sigmoid(u)."""
    number = x.dtype.type
    return np.asarray(np.sqrt(2 / np.arctan(number(1))) * x * (1 + number("0.044715") * x * x))


def _gelu(x: Array, approximate: str) -> Array:
    # Neither form is written with 1 + erf or 1 + tanh, which cancel for negative x.
    if approximate == "tanh":
        share = _sigmoid(gelu_exponent(x))
    else:
        share = scipy_special("erfc", -x / np.sqrt(x.dtype.type(2))) / 2
    # Clamping x makes the result at -inf the limit, -0, and not NaN.
    return np.asarray(np.maximum(x, np.finfo(x.dtype).min) * share)


def _lgamma(x: Array) -> Array:
    # SciPy overflows on subnormals and a little early at the top, and gives -inf for -inf where C gives +inf.
    size = np.abs(x)
    ends = [size < 1e-100, x > 1e100, np.isinf(x)]
    return np.select(ends, [-np.log(size), x * (np.log(size) - 1), np.inf], scipy_special("gammaln", x))


def _digamma(x: Array) -> Array:
    # SciPy's reflection takes the tangent of a rounded multiple of pi, which is poor beside a pole.
    negative = x < 0
    offset = x - np.rint(x)
    pi = 4 * np.arctan(x.dtype.type(1))
    reflection = np.where(offset == 0, np.nan, pi / np.tan(pi * offset))
    return np.asarray(
        scipy_special("digamma", np.where(negative, 1 - x, x)) - np.where(negative, reflection, 0)
    )


# Each takes the op's operands by position and its attributes by name.
FUNCTIONS: Mapping[str, Callable[..., Array]] = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exp": np.exp,
    "exp2": np.exp2,
    "expm1": np.expm1,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "erf": lambda x: scipy_special("erf", x),
    "erfc": lambda x: scipy_special("erfc", x),
    "erfcx": lambda x: scipy_special("erfcx", x),
    "lgamma": _lgamma,
    "digamma": _digamma,
    "sigmoid": _sigmoid,
    "gelu": _gelu,
    # np.power turns a constant exponent of 0.5 into sqrt, which differs at -0 and -inf.
    "pow": np.float_power,
    "hypot": np.hypot,
    "atan2": np.arctan2,
}
