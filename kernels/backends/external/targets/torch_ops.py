"""Each op as the nearest call of PyTorch's. A docstring here says what a helper makes up for."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from kernels.backends.external.arrays.torch import TORCH_DTYPES
from kernels.backends.external.targets.tracing import along_last_axis

_SAME_NAME = """
    abs neg sign reciprocal sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan
    sinh cosh tanh asinh acosh atanh erf erfc lgamma digamma floor ceil round trunc relu sigmoid
    add sub mul remainder fmod pow maximum minimum hypot copysign atan2 clip
    eq ne lt le gt ge isnan isinf isfinite signbit logical_and logical_or logical_xor logical_not
    bitwise_and bitwise_or bitwise_xor bitwise_not
"""


_reduction = functools.partial(along_last_axis, transpose=torch.permute)


def _extreme(function: Callable[..., Tensor], is_max: bool) -> Callable[..., Tensor]:
    """PyTorch refuses the maximum of no elements."""

    def reduce(x: Tensor) -> Tensor:
        return function(x, -1) if x.shape[-1] else x.new_full(x.shape[:-1], _limit(x, not is_max))

    return _reduction(reduce)


def _limit(x: Tensor, is_highest: bool) -> Any:
    [dtype] = [ours for ours, theirs in TORCH_DTYPES.items() if theirs == x.dtype]
    return dtype.highest if is_highest else dtype.lowest


def _in_f32_if_needed(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For a function that PyTorch lacks in 16 bits."""
    return lambda x, **rest: (
        function(x.float(), **rest).to(x.dtype) if x.itemsize == 2 else function(x, **rest)
    )


def _shift(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """PyTorch would promote `x` to the dtype of the count."""
    return lambda x, count: function(x, count.long().clamp(-1, 64).to(x.dtype))


def _avg_pool(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def pool(x: Tensor, window: tuple[int, ...], stride: Any, padding: Any, dilation: Any) -> Tensor:
        if max(dilation) > 1:
            raise NotImplementedError("an average pool has no dilation")
        return function(_pad(x, padding, 0), window, stride)

    return pool


def _slice(x: Tensor, index: tuple[Any, ...]) -> Tensor:
    """PyTorch's subscripts cannot step backwards."""
    axis = 0
    for entry in index:
        if isinstance(entry, int):
            x = x.select(axis, entry)
        elif entry is None:
            x, axis = x.unsqueeze(axis), axis + 1
        else:
            positions = torch.tensor(range(x.shape[axis])[slice(*entry)], dtype=torch.int64)
            x, axis = x.index_select(axis, positions), axis + 1
    return x


def _pad(x: Tensor, widths: tuple[tuple[int, int], ...], value: float) -> Tensor:
    return functional.pad(x, [width for pair in reversed(widths) for width in pair], value=value)


def _convolution(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, w, padding, **rest: function(_pad(x, padding, 0), w, **rest)


def _max_pool(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def pool(x: Tensor, window: tuple[int, ...], padding: Any, **rest: Any) -> Tensor:
        return function(_pad(x, padding, _limit(x, is_highest=False)), window, **rest)

    return pool


def _segment_sum(x: Tensor, ids: tuple[int, ...], axis: int) -> Tensor:
    shape = [max(ids, default=-1) + 1 if number == axis else size for number, size in enumerate(x.shape)]
    return x.new_zeros(shape).index_add(axis, torch.tensor(ids, dtype=torch.int64), x)


def _prod(x: Tensor) -> Tensor:
    """PyTorch multiplies 16-bit floats in 16 bits, unless it is told otherwise."""
    return x.prod(
        -1, dtype=torch.promote_types(x.dtype, torch.float32) if x.is_floating_point() else x.dtype
    ).to(x.dtype)


def _matmul(a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
    """PyTorch's result has the dtype of its operands."""
    if dtype == a.dtype:
        return a @ b
    floats = torch.float64 if torch.float64 in (dtype, a.dtype) else torch.float32
    working = floats if a.is_floating_point() else torch.int64
    return (a.to(working) @ b.to(working)).to(dtype)


def _softmax(x: Tensor, axis: tuple[int, ...]) -> Tensor:
    last = tuple(range(x.ndim - len(axis), x.ndim))
    rows = x.movedim(axis, last)
    return rows.flatten(x.ndim - len(axis)).softmax(-1).reshape(rows.shape).movedim(last, axis)


def _layer_norm(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    if scale.shape == bias.shape == x.shape[-1:]:
        return functional.layer_norm(x, x.shape[-1:], scale, bias, epsilon)
    return functional.layer_norm(x, x.shape[-1:], eps=epsilon) * scale + bias


OPS: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name) for name in _SAME_NAME.split()},
    "copy": torch.clone,
    "erfcx": _in_f32_if_needed(torch.special.erfcx),
    "relu6": functional.relu6,
    "leaky_relu": lambda x, alpha: functional.leaky_relu(x, alpha),
    "gelu": functional.gelu,
    "div": lambda a, b: torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "floor_div": functools.partial(torch.div, rounding_mode="floor"),
    "axpy": torch.add,
    "fma": lambda a, b, c: (a.double() * b + c).to(a.dtype),
    "where": lambda condition, a, b: torch.where(condition.bool(), a, b),
    "shift_left": _shift(torch.bitwise_left_shift),
    "shift_right": _shift(torch.bitwise_right_shift),
    "cast": lambda x, dtype: x.to(dtype),
    "sum": _reduction(lambda x: x.sum(-1, dtype=x.dtype)),
    "prod": _reduction(_prod),
    "mean": _reduction(lambda x: x.mean(-1)),
    "max": _extreme(torch.amax, is_max=True),
    "min": _extreme(torch.amin, is_max=False),
    "any": _reduction(lambda x: x.bool().any(-1)),
    "all": _reduction(lambda x: x.bool().all(-1)),
    "argmax": _reduction(lambda x: x.argmax(-1)),
    "argmin": _reduction(lambda x: x.argmin(-1)),
    "segment_sum": _segment_sum,
    "arange": lambda length, start, step: torch.arange(length) * step + start,
    "broadcast": lambda x, shape: x.expand(shape),
    "reshape": lambda x, shape: x.reshape(shape),
    "as_shape": lambda x, shape: x,
    "transpose": lambda x, axes: x.permute(axes),
    "slice": _slice,
    "concat": lambda *pieces, axis: torch.cat(pieces, axis),
    "pad": _pad,
    "gather": lambda x, indices, axis: x[(*[slice(None)] * axis, indices.long())],
    "matmul": _matmul,
    "conv2d": _convolution(functional.conv2d),
    "conv3d": _convolution(functional.conv3d),
    "max_pool2d": _max_pool(functional.max_pool2d),
    "max_pool3d": _max_pool(functional.max_pool3d),
    "avg_pool2d": _avg_pool(functional.avg_pool2d),
    "avg_pool3d": _avg_pool(functional.avg_pool3d),
    "softmax": _softmax,
    "layer_norm": _layer_norm,
}
