"""Flash attention: plain, causal, with a padding mask and with lengths."""

import numpy as np

from .arithmetic import DTYPES, bf16, f16, f32, f64, softmax, tf32, through, tiles
from .problem import Family, integers

family = Family("attention")


def flash(
    q,
    k,
    v,
    keep=True,
    *,
    scale=0.25,
    block=16,
    fill=-np.inf,
    load=lambda x: x,
    scores_in=None,
    total_in=None,
    start=-np.inf,
    rescale_output=True,
    rescale_sum=True,
    guard=True,
    tail=True,
    pad=False,
):
    """Attend block by block. The weights are rounded to the inputs' dtype, as a matrix unit needs."""
    dtype = q.dtype
    q, k, v = (load(each.astype(f32)) for each in (q, k, v))
    if pad:
        k, v = (np.pad(each, [(0, 0), (0, -each.shape[1] % block), (0, 0)]) for each in (k, v))
    keep = np.broadcast_to(keep, (*q.shape[:2], k.shape[1]))
    peak = np.full((*q.shape[:2], 1), start, f32)
    total, output = np.zeros_like(peak), np.zeros_like(q)
    for tile in tiles(k.shape[1], block, tail):
        scores = np.where(keep[..., tile], through(q @ k[:, tile].mT, scores_in) * scale, f32(fill))
        higher = np.maximum(peak, scores.max(-1, keepdims=True))
        shift = np.where(np.isneginf(higher), 0, higher) if guard else higher
        terms, decay = np.exp(scores - shift), np.exp(peak - shift)
        total = total * (decay if rescale_sum else 1) + terms.sum(-1, keepdims=True)
        output = output * (decay if rescale_output else 1) + through(terms, dtype) @ v[:, tile]
        output, peak = through(output, total_in), higher
    return (output / total).astype(dtype)


def exact(q, k, v, keep=True):
    """Compute attention in f64, and round once."""
    scores = np.where(keep, q.astype(f64) @ k.astype(f64).mT * 0.25, -np.inf)
    return (softmax(scores) @ v.astype(f64)).astype(q.dtype)


def problem(name, dtype, inputs="", keep=None, draws=None, queries=24, keys=72):
    """Add an attention problem. `keep` is an expression for the mask, over the further `inputs`."""
    scores = f"where({keep}, s, -inf)" if keep else "s"
    graph = (
        f"q: {dtype}[h, m, 16]; k: {dtype}[h, n, 16]; v: {dtype}[h, n, 16]\n{inputs}\n"
        "s = matmul(q, transpose(k, [0, 2, 1]), dtype=f32) * 0.25\n"
        f"y = cast(softmax({scores}), {dtype}) @ v; return y"
    )
    return family.problem(f"{name} {dtype}", graph, draws, h=2, m=queries, n=keys)


plain = {name: problem("plain", name) for name in ("f32", "f16", "bf16")}
for each in plain.values():
    each.right("flash", flash)
    each.right("in f64", exact)
    each.wrong("output not rescaled", flash, rescale_output=False)
    each.wrong("padded keys not masked", flash, pad=True)
    each.wrong("maximum starts at 0", flash, start=0)
for name in ("f16", "bf16"):
    plain[name].wrong("scores rounded to 16 bits", flash, scores_in=DTYPES[name])
plain["f32"].right("flash with blocks of 5", flash, block=5)
plain["f32"].wrong("sum not rescaled", flash, rescale_sum=False)
plain["f32"].wrong("tf32 inputs", flash, load=tf32)
plain["f32"].wrong("accumulator in f16", flash, total_in=f16)
plain["f32"].wrong("first head's keys for all", lambda q, k, v: flash(q, k[:1], v))
plain["f16"].wrong("inputs converted to bf16", flash, load=lambda x: through(x, bf16))
plain["bf16"].wrong("scale of 1/sqrt(d + 1)", flash, scale=17**-0.5)
plain["bf16"].wrong("last partial block dropped", flash, tail=False)


def causal(q, k, v, attend=flash, diagonal=0, granule=1, **options):
    """Attend with a causal mask, which `diagonal` shifts and `granule` coarsens to blocks."""
    positions = np.arange(q.shape[1]) // granule
    return attend(q, k, v, positions <= positions[:, None] + diagonal, **options)


for name in ("f32", "bf16"):
    each = problem("causal", name, keep="arange(n)[None, :] <= arange(m)[:, None]", queries=40, keys=40)
    each.right("flash", causal)
    each.wrong("sees the next key", causal, diagonal=1)
    each.wrong("diagonal block not masked", causal, granule=16)
    each.wrong("filled with -1e4", causal, fill=-1e4)

masked = problem("padding mask", "f16", "keep: bool[h, 1, n]", "keep")
masked.right("flash", flash)
masked.right("in f64", exact)
masked.wrong("NaN after a masked first block", flash, guard=False)
masked.wrong("first sequence's mask for all", lambda q, k, v, keep: flash(q, k, v, keep[:1]))
masked.wrong("masked scores set to 0", flash, fill=0)


def with_lengths(q, k, v, lengths, limit=lambda lengths: lengths):
    """Attend to the first `limit(lengths)` keys of each sequence."""
    return flash(q, k, v, np.arange(k.shape[1]) < limit(lengths.astype(np.int64))[:, None, None])


ragged = problem(
    "lengths",
    "f32",
    "lengths: i32[h]",
    "arange(n) < cast(lengths, i64)[:, None, None]",
    {"lengths": integers(1, 72)},
)
ragged.right("flash", with_lengths)
ragged.wrong("one key too many", with_lengths, limit=lambda n: n + 1)
ragged.wrong("rounded up to a block", with_lengths, limit=lambda n: -(-n // 16) * 16)
ragged.wrong("one block too many at a block's edge", with_lengths, limit=lambda n: n + 16 * (n % 16 == 0))
