"""Convolutions and pools."""

import numpy as np

from .arithmetic import f16, f32, f64, tf32, through
from .problem import Family, weights

family = Family("convolution")


def taps(x, stride=1, padding=(1, 1), dilation=1, **fill):
    """Return the nine shifted views of a padded image that a 3 by 3 window reads."""
    x = np.pad(x, [(0, 0), (0, 0), padding, padding], **fill)
    height, width = (size - 2 * dilation for size in x.shape[2:])
    starts = range(0, 3 * dilation, dilation)
    return [x[..., i : i + height : stride, j : j + width : stride] for i in starts for j in starts]


def direct(x, w, work=f32, total_in=None, **window):
    """Convolve by accumulating one tap at a time."""
    total = 0
    for tap, weight in zip(
        taps(x.astype(work), **window), w.astype(work).reshape(len(w), -1, 9).T, strict=True
    ):
        total = through(total + np.einsum("nchw,co->nohw", tap, weight), total_in)
    return total.astype(x.dtype)


def im2col(x, w, tap_axis=2, **window):
    """Convolve by one matrix product with the unfolded image."""
    columns = np.stack(taps(x.astype(f32), **window), tap_axis)
    y = w.astype(f32).reshape(len(w), -1) @ columns.reshape(len(x), w[0].size, -1)
    return y.reshape(len(x), len(w), *columns.shape[3:]).astype(x.dtype)


def grouped(x, w, interleaved=False):
    """Convolve two groups of channels separately."""
    inputs = (x[:, 0::2], x[:, 1::2]) if interleaved else np.split(x, 2, 1)
    return np.concatenate([im2col(*pair) for pair in zip(inputs, np.split(w, 2), strict=True)], 1)


def problem(name, options, dtype="f32", channels=6, groups=1):
    """Add a 3 by 3 convolution with these options of `conv2d`."""
    graph = (
        f"x: {dtype}[2, {channels}, height, width]; w: {dtype}[4, {channels // groups}, 3, 3]\n"
        f"y = conv2d(x, w, {options}, groups={groups}); return y"
    )
    return family.problem(name, graph, {"w": weights(9 * channels // groups)}, height=10, width=12)


same = problem("padded", "padding=1")
same.right("direct", direct)
same.right("im2col", im2col)
same.right("in f64", direct, work=f64)
same.wrong("flipped kernel", lambda x, w: im2col(x, w[..., ::-1, ::-1]))
same.wrong("transposed kernel", lambda x, w: im2col(x, w.mT))
same.wrong("edges repeated as padding", im2col, mode="edge")
same.wrong("im2col with channels last", im2col, tap_axis=1)
same.wrong("tail of the channels dropped", lambda x, w: im2col(x[:, :4], w[:, :4]))
same.wrong("tf32 inputs", lambda x, w: im2col(tf32(x), tf32(w)))

strided = problem("strided", "stride=2, padding=1")
strided.right("im2col", im2col, stride=2)
strided.wrong("padded only at the end", im2col, stride=2, padding=(0, 1))

dilated = problem("dilated", "dilation=2, padding=2")
dilated.right("direct", direct, dilation=2, padding=(2, 2))
dilated.wrong("dilation ignored", direct)

groups = problem("grouped", "padding=1", groups=2)
groups.right("im2col", grouped)
groups.wrong("interleaved groups", grouped, interleaved=True)

half = problem("padded f16", "padding=1", "f16", channels=16)
half.right("im2col", im2col)
half.wrong("f16 accumulator between taps", direct, total_in=f16)


def max_pool(x, fill=-np.inf, maximum=np.maximum, count=9):
    """Take the maximum of the first `count` taps of each window."""
    return maximum.reduce(taps(x, stride=2, constant_values=fill)[:count])


def avg_pool(x, count_padding=True, ninth=1 / 9, **fill):
    """Take the mean of each window."""
    total = sum(taps(x, stride=2, **fill))
    return total * ninth if count_padding else total / sum(taps(np.ones_like(x), stride=2))


POOL = "x: f32[2, 3, height, width]; y = {}_pool2d(x, 3, stride=2, padding=1); return y"

largest = family.problem("max pool", POOL.format("max"), height=9, width=12)
largest.right("padded with -inf", max_pool)
largest.wrong("padded with 0", max_pool, fill=0)
largest.wrong("padded with -65504", max_pool, fill=-65504)
largest.wrong("ignores NaN", max_pool, maximum=np.fmax)
largest.wrong("last tap dropped", max_pool, count=8)

average = family.problem("average pool", POOL.format("avg"), height=9, width=12)
average.right("times a ninth", avg_pool)
average.wrong("divisor leaves out the padding", avg_pool, count_padding=False)
average.wrong("a ninth taken as 0.1111", avg_pool, ninth=0.1111)
average.wrong("reflected padding", avg_pool, mode="reflect")
