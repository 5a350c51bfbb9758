"""Layer, RMS, group and batch normalisation."""

import numpy as np

from .arithmetic import bf16, f16, f32, f64, padded, through, tiles
from .problem import Family

family = Family("norms")


def two_pass(x, ddof=0):
    """Return each row's mean, and its variance about that mean."""
    return x.mean(-1, keepdims=True), x.var(-1, keepdims=True, ddof=ddof)


def one_pass(x):
    """Return each row's mean, and its variance as E[x²] - E[x]², which cancels."""
    mean = x.mean(-1, keepdims=True)
    return mean, np.maximum((x * x).mean(-1, keepdims=True) - mean * mean, 0)


def welford(x):
    """Return each row's mean and variance by Welford's running update."""
    mean, squares = np.zeros((2, len(x), 1), x.dtype)
    for count, column in enumerate(x.T[..., None], 1):
        step = column - mean
        mean = mean + step / count
        squares = squares + step * (column - mean)
    return mean, squares / x.shape[1]


def merged_tiles(x, cross_term=True):
    """Return each row's mean and variance by merging those of its tiles."""
    count, mean, squares = 0, 0, 0
    for tile in tiles(x.shape[1], 64):
        part_mean, variance = two_pass(x[:, tile])
        added, step = x[:, tile].shape[1], part_mean - mean
        squares = squares + variance * added
        if cross_term and count:
            squares = squares + step * step * (count * added / (count + added))
        count += added
        mean = mean + step * (added / count)
    return mean, squares / count


def unmasked_padding(x):
    """Return each row's mean, and a variance that counts the zeros padding its last tile."""
    mean = x.mean(-1, keepdims=True)
    return mean, np.square(padded(x, 64) - mean).sum(-1, keepdims=True) / x.shape[1]


def serial_bf16(x):
    """Return each row's mean and variance, summed one term at a time in bf16."""

    def average(terms):
        return np.cumsum(terms.astype(bf16), -1, dtype=bf16)[:, -1:].astype(f32) / x.shape[1]

    mean = average(x)
    return mean, average(np.square(x - mean))


def layer_norm(x, g, b, moments=two_pass, root=lambda v: np.sqrt(v + 1e-5), work=f32, **options):
    """Normalise each row, with its mean and variance from `moments`."""
    mean, variance = moments(x.astype(work), **options)
    return ((x.astype(work) - mean) * (1 / root(variance)) * g.astype(work) + b.astype(work)).astype(x.dtype)


LAYER = "x: {0}[m, n]; g: {0}[n]; b: {0}[n]; y = layer_norm(x, g, b); return y"

layer = family.problem("layer f32", LAYER.format("f32"), m=8, n=200)
layer.right("two passes", layer_norm)
layer.right("in f64", layer_norm, work=f64)
layer.right("Welford", layer_norm, moments=welford)
layer.right("merged tiles", layer_norm, moments=merged_tiles)
layer.wrong("mean of squares less squared mean", layer_norm, moments=one_pass)
layer.wrong("unbiased variance", layer_norm, ddof=1)
layer.wrong("tiles merged without the cross term", layer_norm, moments=merged_tiles, cross_term=False)
layer.wrong("padding counted in the variance", layer_norm, moments=unmasked_padding)
layer.wrong("no epsilon", layer_norm, root=np.sqrt)
layer.wrong("epsilon of 1e-6", layer_norm, root=lambda v: np.sqrt(v + 1e-6))
layer.wrong("epsilon outside the root", layer_norm, root=lambda v: np.sqrt(v) + 1e-5)
layer.wrong("epsilon as a floor", layer_norm, root=lambda v: np.sqrt(np.maximum(v, 1e-5)))
layer.wrong("root rounded to f16", layer_norm, root=lambda v: through(np.sqrt(v + 1e-5), f16))

half = family.problem("layer bf16", LAYER.format("bf16"), m=4, n=520)
half.right("two passes", layer_norm)
half.right("merged tiles", layer_norm, moments=merged_tiles)
half.wrong("sums kept in bf16", layer_norm, moments=serial_bf16)
half.wrong("epsilon of 1e-6", layer_norm, root=lambda v: np.sqrt(v + 1e-6))
half.wrong("padding counted in the variance", layer_norm, moments=unmasked_padding)


def rms_norm(x, g, work=f32, squares_in=None, epsilon=1e-6, count=None, centre=False):
    """Divide each row by its root mean square."""
    wide = x.astype(work)
    if centre:
        wide = wide - wide.mean(-1, keepdims=True)
    power = through(wide * wide, squares_in).sum(-1, keepdims=True) / (count or x.shape[1])
    return (wide / np.sqrt(power + epsilon) * g.astype(work)).astype(x.dtype)


rms = family.problem(
    "RMS f16",
    "x: f16[m, n]; g: f16[n]; t = cast(x, f32)\n"
    "y = cast(t * rsqrt(mean(t * t, axis=1, keepdims=True) + 1e-6), f16) * g; return y",
    m=8,
    n=250,
)
rms.right("rounded once", rms_norm)
rms.right("in f64", rms_norm, work=f64)
rms.wrong("squares in f16", rms_norm, squares_in=f16)
rms.wrong("epsilon of 1e-5", rms_norm, epsilon=1e-5)
rms.wrong("divides by the padded width", rms_norm, count=256)
rms.wrong("subtracts the mean", rms_norm, centre=True)


def group_norm(x, g, groups=4, moments=two_pass, interleaved=False):
    """Normalise each group of channels in each sample."""
    if interleaved:
        order = np.arange(x.shape[1]).reshape(-1, groups).T.ravel()
        return group_norm(x[:, order], g[order])[:, np.argsort(order)]
    rows = x.reshape(len(x) * groups, -1)
    mean, variance = moments(rows)
    return ((rows - mean) / np.sqrt(variance + 1e-5)).reshape(x.shape) * g


group = family.problem(
    "group",
    "x: f32[2, 8, 50]; g: f32[8, 1]; t = reshape(x, [2, 4, 100]); d = t - mean(t, axis=2, keepdims=True)\n"
    "y = reshape(d * rsqrt(mean(d * d, axis=2, keepdims=True) + 1e-5), [2, 8, 50]) * g; return y",
)
group.right("two passes", group_norm)
group.right("Welford", group_norm, moments=welford)
group.wrong("a group for each channel", group_norm, groups=8)
group.wrong("interleaved groups", group_norm, interleaved=True)
group.wrong("mean of squares less squared mean", group_norm, moments=one_pass)


def batch_norm(x, moments=two_pass, **options):
    """Normalise each channel over the whole batch."""
    mean, variance = moments(x.transpose(1, 0, 2).reshape(x.shape[1], -1), **options)
    return (x - mean) / np.sqrt(variance + 1e-5)


batch = family.problem(
    "batch",
    "x: f32[n, c, s]; d = x - mean(x, axis=[0, 2], keepdims=True)\n"
    "y = d * rsqrt(mean(d * d, axis=[0, 2], keepdims=True) + 1e-5); return y",
    n=8,
    c=3,
    s=196,
)
batch.right("merged tiles", batch_norm, moments=merged_tiles)
batch.wrong("unbiased variance", batch_norm, ddof=1)
batch.wrong("statistics of each sample", lambda x: np.concatenate([batch_norm(one[None]) for one in x]))
