"""Activation functions, and kernels that write to their input."""

import numpy as np
from scipy import special

from .arithmetic import bf16, f16, f32, f64, gelu, tanh_gelu, through
from .problem import Family

family = Family("activations")


def problem(name, formula, dtype="f32"):
    """Add a problem that applies `formula` to a vector `x`."""
    return family.problem(name, f"x: {dtype}[n]; y = {formula}; return y", n=1000)


def gelu_by_exp(x):
    """Compute the tanh form of gelu through an `exp`, which overflows for large x."""
    growth = np.exp(2 * 0.7978845608028654 * (x + 0.044715 * x * x * x))
    return 0.5 * x * (1 + (growth - 1) / (growth + 1))


exact = problem("gelu", "gelu(x)")
exact.right("by erf", gelu)
exact.right(
    "by erfc in f64", lambda x: (0.5 * x.astype(f64) * special.erfc(x.astype(f64) * -(0.5**0.5))).astype(f32)
)
exact.wrong("tanh form", tanh_gelu)
exact.wrong("sigmoid form", lambda x: x * special.expit(1.702 * x))

approximate = problem("tanh gelu", "gelu(x, approximate='tanh')")
approximate.right("by tanh", tanh_gelu)
approximate.wrong("erf form", gelu)
approximate.wrong("coefficient of 0.0447", tanh_gelu, cubic=0.0447)
approximate.wrong("tanh by an exp that overflows", gelu_by_exp)

silu = problem("silu", "x * sigmoid(x)")
silu.right("by a division", lambda x: x / (1 + np.exp(-x)))
silu.wrong("exp(x) over 1 + exp(x)", lambda x: x * (np.exp(x) / (1 + np.exp(x))))
silu.wrong("sigmoid rounded to f16", lambda x: x * through(special.expit(x), f16))

half = problem("silu f16", "x * sigmoid(x)", "f16")
half.right("in f32", lambda x: (x.astype(f32) * special.expit(x.astype(f32))).astype(f16))
half.wrong("sigmoid rounded to bf16", lambda x: (x * through(special.expit(x.astype(f32)), bf16)).astype(f16))

softplus = problem("softplus", "maximum(x, 0.0) + log1p(exp(-abs(x)))")
softplus.right("by logaddexp", lambda x: np.logaddexp(x, 0))
softplus.right("linear above 20", lambda x: np.where(x > 20, x, np.log1p(np.exp(x))))
softplus.wrong("linear above 8", lambda x: np.where(x > 8, x, np.log1p(np.exp(x))))
softplus.wrong("exp overflows", lambda x: np.log1p(np.exp(x)))


def residual_relu(x, r, scratch):
    """Compute relu(x + r), with the sum stored in the array that `scratch` returns."""
    return np.maximum(np.add(x, r, out=scratch(x, r)), 0)


residual = family.problem("residual", "x: f32[n]; r: f32[n]; y = relu(x + r); return y", n=1000)
residual.right("sums in a copy", residual_relu, scratch=lambda x, r: x.copy())
residual.wrong("overwrites its input", residual_relu, scratch=lambda x, r: x)
residual.wrong("overwrites the residual", residual_relu, scratch=lambda x, r: r)
residual.wrong("turns NaN into 0", lambda x, r: np.where(x + r > 0, x + r, 0))
