"""Softmax kernels: plain, online, masked and logarithmic."""

import numpy as np

from .arithmetic import bf16, f16, f32, f64, padded, softmax, through, tiles
from .problem import Family

family = Family("softmax")


def three_pass(x, work=f32, peak=lambda x: x.max(-1, keepdims=True), exp=np.exp, epsilon=0.0, pad=None):
    """Compute softmax in three passes: the maximum, the sum of exponentials, and the scaling."""
    wide = x.astype(work) if pad is None else padded(x.astype(work), 64, pad)
    terms = exp(wide - peak(wide))
    return (terms * (1 / (terms.sum(-1, keepdims=True) + epsilon)))[:, : x.shape[1]].astype(x.dtype)


def online(x, start=-np.inf, rescale=True, guard=True, tail=True, total_in=None):
    """Compute softmax with a running maximum and sum, tile by tile."""
    wide = x.astype(f32)
    peak, total = np.full((len(x), 1), start, f32), np.zeros((len(x), 1), f32)
    for tile in tiles(x.shape[1], 32, tail):
        higher = np.maximum(peak, wide[:, tile].max(-1, keepdims=True))
        shift = np.where(np.isneginf(higher), 0, higher) if guard else higher
        if rescale:
            total = total * np.exp(peak - shift)
        total = through(total + np.exp(wide[:, tile] - shift).sum(-1, keepdims=True), total_in)
        peak = higher
    return (np.exp(wide - peak) / total).astype(x.dtype)


def serial_narrow_sum(x):
    """Compute softmax with the sum taken one term at a time in the input's dtype."""
    terms = np.exp(x.astype(f32) - x.astype(f32).max(-1, keepdims=True))
    return (terms / np.cumsum(terms.astype(x.dtype), -1, dtype=x.dtype)[:, -1:].astype(f32)).astype(x.dtype)


plain = family.problem("f32", "x: f32[m, n]; y = softmax(x); return y", m=12, n=200)
plain.right("times the reciprocal", three_pass)
plain.right("in f64", three_pass, work=f64)
plain.right("by exp2", three_pass, exp=lambda x: np.exp2(x * f32(np.log2(np.e))))
plain.right("padded with -inf", three_pass, pad=-np.inf)
plain.right("online", online)
plain.wrong("no maximum subtracted", three_pass, peak=lambda x: 0)
plain.wrong("maximum of the whole tensor", three_pass, peak=np.max)
plain.wrong("maximum of the first tile", three_pass, peak=lambda x: x[:, :64].max(-1, keepdims=True))
plain.wrong("padded with zeros", three_pass, pad=0)
plain.wrong("1e-4 added to the sum", three_pass, epsilon=1e-4)
plain.wrong("exp rounded to f16", three_pass, exp=lambda x: through(np.exp(x), f16))
plain.wrong("log2(e) taken as 1.4426", three_pass, exp=lambda x: np.exp2(x * f32(1.4426)))
plain.wrong("logits clamped to 50", lambda x: softmax(np.clip(x, -50, 50)))
plain.wrong("online, maximum starts at 0", online, start=0)
plain.wrong("online, sum not rescaled", online, rescale=False)
plain.wrong("online, tail left out of the sum", online, tail=False)

for name in ("f16", "bf16"):
    half = family.problem(name, f"x: {name}[m, n]; y = softmax(x); return y", m=4, n=1000)
    half.right("in f32", three_pass)
    half.right("online", online)
    half.wrong("summed serially in 16 bits", serial_narrow_sum)
    half.wrong("online, tail left out of the sum", online, tail=False)
half.wrong("online, running sum kept in bf16", online, total_in=bf16)


def masked_first(x, keep, then=softmax, fill=-np.inf, **options):
    """Replace the masked elements by `fill`, and apply the softmax `then`."""
    return then(np.where(keep, x, f32(fill)), **options)


def masked_after_exp(x, keep):
    """Compute softmax with the mask applied late, so that masked elements count in the maximum."""
    terms = np.exp(x - x.max(-1, keepdims=True)) * keep
    return terms / terms.sum(-1, keepdims=True)


masked = family.problem(
    "masked", "x: f32[m, n]; keep: bool[m, n]; y = softmax(where(keep, x, -inf)); return y", m=12, n=100
)
masked.right("three passes", masked_first)
masked.right("online", masked_first, then=online)
masked.wrong("online, NaN after a masked first tile", masked_first, then=online, guard=False)
masked.wrong("filled with -1e4", masked_first, fill=-1e4)
masked.wrong("maximum includes masked entries", masked_after_exp)
masked.wrong("not normalised after masking", lambda x, keep: softmax(x) * keep)
masked.wrong("first row's mask for all", lambda x, keep: masked_first(x, keep[:1]))


def log_softmax(x, work=f32, log_in=None):
    """Compute the log of softmax from the shifted logits."""
    shifted = x.astype(work) - x.max(-1, keepdims=True)
    return (shifted - through(np.log(np.exp(shifted).sum(-1, keepdims=True)), log_in)).astype(f32)


logarithm = family.problem(
    "log",
    "x: f32[m, n]; t = x - max(x, axis=1, keepdims=True)\n"
    "y = t - log(sum(exp(t), axis=1, keepdims=True)); return y",
    m=12,
    n=200,
)
logarithm.right("shifted", log_softmax)
logarithm.right("in f64", log_softmax, work=f64)
logarithm.wrong("log of the softmax", lambda x: np.log(softmax(x)))
logarithm.wrong("log of the softmax plus 1e-12", lambda x: np.log(softmax(x) + 1e-12))
logarithm.wrong("log rounded to f16", log_softmax, log_in=f16)
