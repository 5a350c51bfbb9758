"""Cross entropy, squared error, binary cross entropy and logsumexp."""

import numpy as np
from scipy import special

from .arithmetic import bf16, f16, f32, f64, through, tiles
from .problem import Family, integers, uniform

family = Family("losses")

LOSSES = (
    "t = x - max(x, axis=1, keepdims=True); logs = t - log(sum(exp(t), axis=1, keepdims=True))\n"
    "each = -sum(where(arange(c)[None, :] == labels[:, None], logs, 0.0), axis=1)\n"
)


def cross_entropy(x, labels, work=f32, shift=True, classes=None, smoothing=0.0, ceiling=np.inf):
    """Return each row's loss. As in the graph, a label that is no class gives 0."""
    x = x.astype(work)
    if shift:
        x = x - x.max(1, keepdims=True)
    valid = (labels >= 0) & (labels < x.shape[1])
    chosen = x[np.arange(len(x)), np.where(valid, labels, 0)]
    if smoothing:
        chosen = (1 - smoothing) * chosen + smoothing * x.mean(1)
    losses = np.minimum(np.log(np.exp(x[:, :classes]).sum(1)) - chosen, ceiling)
    return np.where(valid, losses, 0).astype(f32)


entropy = family.problem(
    "cross entropy",
    f"x: f32[n, c]; labels: i64[n]\n{LOSSES}return each",
    {"labels": integers(0, 299)},
    n=16,
    c=300,
)
entropy.right("by indexing", cross_entropy)
entropy.right("in f64", cross_entropy, work=f64)
entropy.wrong("no maximum subtracted", cross_entropy, shift=False)
entropy.wrong("last class left out of the sum", cross_entropy, classes=-1)
entropy.wrong("labels smoothed by 0.001", cross_entropy, smoothing=1e-3)
entropy.wrong("probability clamped to 1e-12", cross_entropy, ceiling=27.631)
entropy.wrong("labels held in a byte", lambda x, labels: cross_entropy(x, labels & 255))
entropy.wrong(
    "last class read as the one before", lambda x, labels: cross_entropy(x, labels - (labels == 299))
)


def mean_loss(x, labels, counted=lambda labels: labels != -100):
    """Return the mean cross entropy of the rows whose labels are `counted`."""
    kept = counted(labels)
    return cross_entropy(x, labels)[kept].sum() / f32(kept.sum())


ignoring = family.problem(
    "ignore index",
    f"x: f32[n, c]; labels: i64[n]\n{LOSSES}kept = labels != -100\n"
    "y = sum(where(kept, each, 0.0)) / sum(cast(kept, f32)); return y",
    {
        "labels": lambda random, shape: np.where(
            random.random(shape) < 0.2, -100, random.integers(0, 50, shape)
        )
    },
    n=24,
    c=50,
)
ignoring.right("mean of the rest", mean_loss)
ignoring.wrong("divides by all rows", lambda x, labels: cross_entropy(x, labels).mean())
ignoring.wrong("ignores class 0 too", mean_loss, counted=lambda labels: (labels != -100) & (labels != 0))
ignoring.wrong(
    "ignored rows read as class 0", lambda x, labels: mean_loss(x, np.where(labels == -100, 0, labels))
)


def mean_of_tile_means(a, b):
    """Average the tiles' mean squared errors, which gives a short last tile too much weight."""
    return np.mean([np.square(a[tile] - b[tile]).mean() for tile in tiles(len(a), 256)])


squared = family.problem("MSE", "a: f32[n]; b: f32[n]; d = a - b; y = mean(d * d); return y", n=5000)
squared.right("as a dot product", lambda a, b: (a - b) @ (a - b) / f32(len(a)))
squared.right("in f64", lambda a, b: f32(np.square(a.astype(f64) - b).mean()))
squared.wrong("square expanded", lambda a, b: (a @ a - 2 * (a @ b) + b @ b) / f32(len(a)))
squared.wrong("divides by n - 1", lambda a, b: np.square(a - b).sum() / f32(len(a) - 1))
squared.wrong("mean of unequal tiles' means", mean_of_tile_means)
squared.wrong("difference in bf16", lambda a, b: np.square(through(a - b, bf16)).mean())


def by_probability(x, t, epsilon=0.0):
    """Compute binary cross entropy from the sigmoid, which saturates."""
    p = special.expit(x)
    return -(t * np.log(p + epsilon) + (1 - t) * np.log(1 - p + epsilon))


binary = family.problem(
    "BCE with logits",
    "x: f32[n]; t: f32[n]; y = maximum(x, 0.0) - x * t + log1p(exp(-abs(x))); return y",
    {"t": uniform(0, 1)},
    n=500,
)
binary.right("stable form", lambda x, t: np.maximum(x, 0) - x * t + np.logaddexp(0, -np.abs(x)))
binary.right(
    "product in f64",
    lambda x, t: (np.maximum(x, 0) - x.astype(f64) * t + np.log1p(np.exp(-np.abs(x)))).astype(f32),
)
binary.wrong("logs of the sigmoid", by_probability)
binary.wrong("logs of the sigmoid plus 1e-7", by_probability, epsilon=1e-7)
binary.wrong("exp overflows", lambda x, t: np.log1p(np.exp(x)) - x * t)
binary.wrong("soft targets rounded", lambda x, t: np.logaddexp(0, x) - x * np.round(t))


def logsumexp(x, floor=-np.inf, terms_in=None):
    """Return each row's logsumexp, shifted by its maximum or by `floor` if that is higher."""
    peak = np.maximum(x.max(1), floor)
    return peak + np.log(through(np.exp(x - peak[:, None]), terms_in).sum(1))


def merged_logsumexp(x, merge):
    """Compute each tile's logsumexp, and combine them with `merge`."""
    return merge([logsumexp(x[:, tile]) for tile in tiles(x.shape[1], 64)], 0)


total = family.problem(
    "logsumexp",
    "x: f32[m, n]; peak = max(x, axis=1); y = peak + log(sum(exp(x - peak[:, None]), axis=1)); return y",
    m=10,
    n=150,
)
total.right("shifted", logsumexp)
total.right("in f64", lambda x: logsumexp(x.astype(f64)).astype(f32))
total.wrong("maximum starts at 0", logsumexp, floor=0)
total.wrong("terms rounded to f16", logsumexp, terms_in=f16)
total.wrong("tiles merged by their maximum", merged_logsumexp, merge=np.max)
total.wrong(
    "tiles merged without a shift", merged_logsumexp, merge=lambda x, axis: np.log(np.exp(x).sum(axis))
)
