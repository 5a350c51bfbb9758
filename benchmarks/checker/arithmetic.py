"""Imitates an accelerator's number formats and tiles in NumPy."""

import ml_dtypes
import numpy as np
from scipy import special

f16, bf16, f32, f64 = np.float16, ml_dtypes.bfloat16, np.float32, np.float64
DTYPES = {"f16": f16, "bf16": bf16, "f32": f32, "f64": f64}


def through(x, dtype):
    """Round to `dtype` and convert back. None leaves the values as they are."""
    return x if dtype is None else x.astype(dtype).astype(x.dtype)


def truncated(x, bits):
    """Keep only the first `bits` bits of each f32's fraction."""
    mask = np.uint32(0xFFFFFFFF << (23 - bits) & 0xFFFFFFFF)
    return np.where(np.isnan(x), x, (x.view(np.uint32) & mask).view(f32))


def tf32(x):
    """Round each f32 to ten bits of fraction."""
    return np.where(np.isfinite(x), truncated((x.view(np.uint32) + np.uint32(0x1000)).view(f32), 10), x)


def tiles(length, size, tail=True):
    """Return the slices that cover an axis. Without `tail`, a last partial tile is left out."""
    return [slice(start, start + size) for start in range(0, length if tail else length - size + 1, size)]


def padded(x, multiple, value=0):
    """Pad the last axis to a whole number of tiles."""
    return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % multiple)], constant_values=value)


def relu(x):
    """Return max(x, 0), with NaN propagated."""
    return np.maximum(x, 0)


def gelu(x):
    """Return gelu by its textbook formula, with erf."""
    return 0.5 * x * (1 + special.erf(x * 0.5**0.5))


def tanh_gelu(x, cubic=0.044715):
    """Return the tanh approximation of gelu."""
    return 0.5 * x * (1 + np.tanh(0.7978845608028654 * (x + cubic * x * x * x)))


def softmax(x):
    """Return the softmax of the last axis, with the maximum subtracted first."""
    terms = np.exp(x - x.max(-1, keepdims=True))
    return terms / terms.sum(-1, keepdims=True)
