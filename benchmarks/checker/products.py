"""Matrix products, dot products and long sums."""

import numpy as np

from .arithmetic import bf16, f16, f32, f64, tf32, through, tiles, truncated
from .problem import Family, weights

family = Family("products")


def tiled(a, b, load=lambda x: x, store=lambda x: x, work=f32, total_in=None, tail=True, step=16):
    """Multiply matrices in tiles along K. `load` and `store` convert the operands and the result."""
    left, right = load(a.astype(work)), load(b.astype(work))
    total = np.zeros((len(a), b.shape[1]), work)
    for tile in tiles(len(b), step, tail):
        total = through(total + left[:, tile] @ right[tile], total_in)
    return store(total).astype(a.dtype)


def split_k(a, b, even_only=False):
    """Multiply matrices in four parts along K, and add the parts in reverse."""
    if even_only:
        a, b = a[:, : len(b) // 4 * 4], b[: len(b) // 4 * 4]
    parts = np.array_split(np.arange(len(b)), 4)[::-1]
    return sum(a[:, part].astype(f32) @ b[part].astype(f32) for part in parts).astype(a.dtype)


def overlapping_tail(a, b):
    """Multiply in tiles, with a last full tile that counts some terms twice."""
    return tiled(a, b, tail=False) + a[:, -16:] @ b[-16:]


def corner_unwritten(a, b):
    """Multiply matrices, but leave the last element zero."""
    y = a @ b
    y[-1, -1] = 0
    return y


MATMUL = "a: {0}[m, k]; b: {0}[k, n]; y = a @ b; return y"

single = family.problem("matmul f32", MATMUL.format("f32"), {"b": weights(131)}, m=33, k=131, n=20)
single.right("tiles", tiled)
single.right("one term at a time", tiled, step=1)
single.right("in f64", tiled, work=f64)
single.right("split K", split_k)
single.wrong("tail of K dropped", tiled, tail=False)
single.wrong("last tile overlaps the one before", overlapping_tail)
single.wrong("split K drops the remainder", split_k, even_only=True)
single.wrong("last element not written", corner_unwritten)
single.wrong("tf32 inputs", tiled, load=tf32)
single.wrong("bf16 inputs", tiled, load=lambda x: through(x, bf16))
single.wrong(
    "inputs as two bf16 halves", tiled, load=lambda x: through(x, bf16) + through(x - through(x, bf16), bf16)
)

for name, dtype, bits in (("f16", f16, 10), ("bf16", bf16, 7)):
    half = family.problem(f"matmul {name}", MATMUL.format(name), {"b": weights(520)}, m=16, k=520, n=24)
    half.right("tiles", tiled)
    half.right("split K", split_k)
    half.wrong("16-bit accumulator between tiles", tiled, total_in=dtype)
    half.wrong("result truncated", tiled, store=lambda x, bits=bits: truncated(x, bits))
    half.wrong("tail of K dropped", tiled, tail=False)
half.wrong("inputs converted to f16", tiled, load=lambda x: through(x, f16))

double = family.problem("matmul f64", MATMUL.format("f64"), {"b": weights(70)}, m=9, k=70, n=12)
double.right("tiles", tiled, work=f64)
double.wrong("f32 accumulator", tiled, work=f64, total_in=f32)

linear = family.problem(
    "linear",
    "a: f32[m, k]; w: f32[m, k]; bias: f32[m]; y = relu(a @ transpose(w) + bias); return y",
    {"w": weights(48)},
    m=24,
    k=48,
)
linear.right("tiles", lambda a, w, bias: np.maximum(bias + tiled(a, w.T), 0))
linear.wrong("bias along the rows", lambda a, w, bias: np.maximum(a @ w.T + bias[:, None], 0))
linear.wrong("bias after the relu", lambda a, w, bias: np.maximum(a @ w.T, 0) + bias)
linear.wrong("bias rounded to f16", lambda a, w, bias: np.maximum(a @ w.T + through(bias, f16), 0))


def saturating_pairs(a, b):
    """Multiply i8 matrices, with each pair of products saturated to i16."""
    products = a.astype(np.int32)[:, :, None] * b.astype(np.int32)
    return np.clip(products[:, ::2] + products[:, 1::2], -32768, 32767).sum(1, dtype=np.int32)


def integer_product(a, b, work):
    """Multiply i8 matrices with an accumulator of type `work`."""
    return (a.astype(work) @ b.astype(work)).astype(np.int32)


int8 = family.problem(
    "int8", "a: i8[m, k]; b: i8[k, n]; y = matmul(a, b, dtype=i32); return y", m=6, k=2048, n=5
)
int8.right("in i32", integer_product, work=np.int32)
int8.right("in f64", integer_product, work=f64)
int8.wrong("i16 accumulator", integer_product, work=np.int16)
int8.wrong("f32 accumulator, inexact past 2**24", integer_product, work=f32)
int8.wrong("pairs saturate in i16", saturating_pairs)
int8.wrong("-128 clamped to -127", lambda a, b: integer_product(a, np.maximum(b, -127), np.int32))


def lane_sum(x, lanes=256, partials_in=None):
    """Sum each row in vector lanes, and then across the lanes."""
    partials = through(x.astype(f32).reshape(len(x), -1, lanes).sum(1), partials_in)
    return partials.sum(1).astype(x.dtype)


LONG_SUM = "x: {0}[m, n]; y = sum(x, axis=1); return y"

long_sum = family.problem("long sum f32", LONG_SUM.format("f32"), m=2, n=65536)
long_sum.right("pairwise", lambda x: x.sum(1))
long_sum.right("serial", lambda x: np.cumsum(x, 1)[:, -1])
long_sum.right("256 lanes", lane_sum)
long_sum.wrong("last term dropped", lambda x: x[:, :-1].sum(1))
long_sum.wrong("term at a block's edge counted twice", lambda x: x[:, :32769].sum(1) + x[:, 32768:].sum(1))
long_sum.wrong("partial sums stored in f16", lane_sum, partials_in=f16)

long_half = family.problem("long sum f16", LONG_SUM.format("f16"), m=2, n=65536)
long_half.right("256 lanes", lane_sum)
long_half.wrong("lanes accumulate in f16", lambda x: lane_sum(np.cumsum(x.reshape(2, -1, 256), 1)[:, -1]))
long_half.wrong("last term dropped", lambda x: x[:, :-1].astype(f32).sum(1).astype(f16))

dot = family.problem("dot", "a: f32[n]; b: f32[n]; y = a @ b; return y", {"b": weights(4099)}, n=4099)
dot.right("BLAS", lambda a, b: a @ b)
dot.right("serial, backwards", lambda a, b: np.cumsum((a * b)[::-1])[-1])
dot.wrong("tail of a vector of 4 dropped", lambda a, b: a[:4096] @ b[:4096])
dot.wrong("tf32 inputs", lambda a, b: tf32(a) @ tf32(b))
