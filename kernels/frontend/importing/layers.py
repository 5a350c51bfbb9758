"""Writes matrix products, activations and normalisations in IR ops."""

from collections.abc import Sequence

from kernels.frontend.importing.emitter import Emitter, simplest_size, unify_shapes
from kernels.frontend.importing.tensors import Tensor
from kernels.ir.dtypes import F32, F64, DType


def multiply(emit: Emitter, a: Tensor, b: Tensor, dtype: DType) -> Tensor:
    """Emit a `matmul`, after unifying the operands' inner sizes and their batch shapes."""
    if a.shape and b.shape:
        inner = -2 if len(b.shape) > 1 else -1
        if None in (a.shape[-1].constant, b.shape[inner].constant):
            depth = simplest_size([a.shape[-1], b.shape[inner]])
            a, b = emit.ensure_size(a, -1, depth), emit.ensure_size(b, inner, depth)
        batches = unify_shapes([a.shape[:-2], b.shape[:-2]])
        a, b = (
            emit.ensure_shape(x, [*batch, *x.shape[-2:]]) for x, batch in zip((a, b), batches, strict=True)
        )
    return emit.matmul(a, b, dtype=dtype)


def transpose_matrix(emit: Emitter, x: Tensor) -> Tensor:
    """Transpose the last two axes."""
    rank = len(x.shape)
    return emit.transpose(x, axes=[*range(rank - 2), rank - 1, rank - 2]) if rank > 1 else x


def softplus(emit: Emitter, x: Tensor) -> Tensor:
    """Emit log(1 + exp(x)) as relu(x) + log1p(exp(-|x|)), which cannot overflow."""
    return emit.add(emit.relu(x), emit.log1p(emit.exp(emit.neg(emit.abs(x)))))


def elu(emit: Emitter, x: Tensor, alpha: float) -> Tensor:
    """Emit x, or alpha * (exp(x) - 1) below zero."""
    return emit.where(emit.lt(x, 0), emit.mul(emit.expm1(x), alpha), x)


def hard_sigmoid(emit: Emitter, x: Tensor, slope: float, offset: float) -> Tensor:
    """Emit clip(slope * x + offset, 0, 1)."""
    return emit.clip(emit.add(emit.mul(x, slope), offset), 0, 1)


def log_softmax(emit: Emitter, x: Tensor, axes: Sequence[int]) -> Tensor:
    """Emit log(softmax(x)), keeping results near zero accurate.

    After the shift, the largest element's exponential is 1, which would swamp small terms in the sum. So it
    is left out of the sum, and `log1p` adds it back.
    """
    over = {"axis": axes, "keepdims": True}
    shifted = emit.sub(x, emit.max(x, **over))
    is_peak = emit.eq(shifted, 0)
    others = emit.sum(emit.where(is_peak, 0, emit.exp(shifted)), **over)
    ties = emit.sub(emit.sum(emit.to(is_peak, x.dtype), **over), 1)
    return emit.sub(shifted, emit.log1p(emit.add(others, ties)))


def standardise(
    emit: Emitter, x: Tensor, axes: Sequence[int], epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Return (x - mean) / deviation over some axes, with that mean and that deviation."""
    over = {"axis": list(axes), "keepdims": True}
    mean = emit.mean(x, **over)
    centred = emit.sub(x, mean)
    deviation = emit.sqrt(emit.add(emit.mean(emit.mul(centred, centred), **over), epsilon))
    return emit.div(centred, deviation), mean, deviation


def batch_norm(emit: Emitter, x: Tensor, statistics: Sequence[Tensor], axis: int, epsilon: float) -> Tensor:
    """Normalise by stored `statistics`: a scale, a bias, a mean and a variance for each place on `axis`."""
    dtype = F64 if any(each.dtype is F64 for each in (x, *statistics)) else F32
    scale, bias, mean, variance = (
        emit.align_to_axis(emit.to(each, dtype), axis, len(x.shape)) for each in statistics
    )
    factor = emit.div(scale, emit.sqrt(emit.add(variance, epsilon)))
    return emit.to(emit.add(emit.mul(emit.sub(emit.to(x, dtype), mean), factor), bias), x.dtype)
