"""Maxima, minima and their positions."""

import numpy as np

from .arithmetic import bf16, f16, f32, padded, through, tiles
from .problem import Family

family = Family("extremes")


def running(x, combine=np.maximum, start=-np.inf, tail=True, width=64):
    """Take each row's extreme tile by tile, reading the first `width` elements of each tile."""
    best = np.full(len(x), start, x.dtype)
    for tile in tiles(x.shape[1], 64, tail):
        best = combine(best, combine.reduce(x[:, tile][:, :width], 1))
    return best


largest = family.problem("max", "x: f32[m, n]; y = max(x, axis=1); return y", m=6, n=1030)
largest.right("tiles", running)
largest.right("last of a sort", lambda x: np.sort(x)[:, -1])
largest.wrong("starts at 0", running, start=0)
largest.wrong("starts at -1e30", running, start=-1e30)
largest.wrong("starts at FLT_MIN", running, start=np.finfo(f32).tiny)
largest.wrong("tail dropped", running, tail=False)
largest.wrong("last of each tile dropped", running, width=63)
largest.wrong("first element dropped", lambda x: x[:, 1:].max(1))
largest.wrong(
    "element between two blocks dropped", lambda x: np.maximum(x[:, :512].max(1), x[:, 513:].max(1))
)
largest.wrong("ignores NaN", running, combine=np.fmax)
largest.wrong("compares the bits as integers", lambda x: x.view(np.int32).max(1).view(f32))

smallest = family.problem("min f16", "x: f16[m, n]; y = min(x, axis=1); return y", m=6, n=300)
smallest.right("tiles", running, combine=np.minimum, start=np.inf)
smallest.right("negated maximum", lambda x: -running(-x))
smallest.wrong("padded with zeros", lambda x: padded(x, 64).min(1))
smallest.wrong("last element dropped", lambda x: x[:, :-1].min(1))
smallest.wrong("in bf16", lambda x: through(x.astype(f32), bf16).min(1).astype(f16))

whole = family.problem("max i32", "x: i32[m, n]; y = max(x, axis=1); return y", m=6, n=100)
whole.right("tiles", running, start=-(2**31))
whole.wrong("starts at 0", running, start=0)
whole.wrong("starts at -INT_MAX", running, start=1 - 2**31)
whole.wrong("in f32", lambda x: x.astype(f32).max(1).astype(np.int64).clip(max=2**31 - 1).astype(np.int32))


def tiled_argmax(x, beats=np.greater, start=-np.inf, offset=True, nan_wins=True):
    """Find each row's argmax tile by tile. `beats` says when a later tile takes the lead."""
    best, position = np.full(len(x), start, f32), np.zeros(len(x), np.int64)
    for tile in tiles(x.shape[1], 64):
        value = x[:, tile].max(1)
        better = beats(value, best) | (nan_wins & np.isnan(value) & ~np.isnan(best))
        best = np.where(better, value, best)
        position = np.where(better, x[:, tile].argmax(1) + (tile.start if offset else 0), position)
    return position


def lane_argmax(x):
    """Find each row's argmax in 32 vector lanes, so that a tie goes to the lowest lane."""
    lanes = padded(x, 32, -np.inf).reshape(len(x), -1, 32)
    lane = lanes.max(1).argmax(1)
    return lanes.argmax(1)[np.arange(len(x)), lane] * 32 + lane


where = family.problem("argmax", "x: f32[m, n]; y = argmax(x, axis=1); return y", m=6, n=300)
where.right("tiles", tiled_argmax)
where.right("argmin of the negation", lambda x: (-x).argmin(1))
where.wrong("last of equals", lambda x: x.shape[1] - 1 - x[:, ::-1].argmax(1))
where.wrong("later tile wins a tie", tiled_argmax, beats=np.greater_equal)
where.wrong("lowest lane wins a tie", lane_argmax)
where.wrong("starts at 0", tiled_argmax, start=0)
where.wrong("position within the tile", tiled_argmax, offset=False)
where.wrong("ignores NaN", tiled_argmax, nan_wins=False)
where.wrong("compares in f16", lambda x: x.astype(f16).argmax(1))
