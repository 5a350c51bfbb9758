"""Each op in PyTorch's terms. A row makes up for a different signature, and never for different numbers."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

DTYPES = {
    "bool": torch.bool,
    **{f"i{bits}": getattr(torch, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": getattr(torch, f"uint{bits}") for bits in (8, 16, 32, 64)},
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}

_SAME_NAME = """
    abs neg sign reciprocal sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan
    sinh cosh tanh asinh acosh atanh erf erfc lgamma digamma floor ceil round trunc relu sigmoid
    add sub mul remainder fmod pow maximum minimum hypot copysign atan2 clip
    eq ne lt le gt ge isnan isinf isfinite signbit logical_and logical_or logical_xor logical_not
    bitwise_and bitwise_or bitwise_xor bitwise_not
"""


def _along_one_axis(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The reduced axes become one, the last."""

    def reduce(x: Tensor, axis: tuple[int, ...], keepdims: bool) -> Tensor:
        kept = [number for number in range(x.ndim) if number not in axis]
        length = math.prod([x.shape[number] for number in axis])
        result = function(x.permute([*kept, *axis]).reshape([*[x.shape[number] for number in kept], length]))
        shape = [1 if number in axis else size for number, size in enumerate(x.shape)]
        return result.reshape(shape) if keepdims else result

    return reduce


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
        lowest = -math.inf if x.is_floating_point() else torch.iinfo(x.dtype).min
        return function(_pad(x, padding, lowest), window, **rest)

    return pool


def _segment_sum(x: Tensor, ids: tuple[int, ...], axis: int) -> Tensor:
    shape = [max(ids, default=-1) + 1 if number == axis else size for number, size in enumerate(x.shape)]
    return x.new_zeros(shape).index_add(axis, torch.tensor(ids, dtype=torch.int64), x)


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
    "erfcx": torch.special.erfcx,
    "relu6": functional.relu6,
    "leaky_relu": lambda x, alpha: functional.leaky_relu(x, alpha),
    "gelu": functional.gelu,
    "div": lambda a, b: torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "floor_div": functools.partial(torch.div, rounding_mode="floor"),
    "axpy": torch.add,
    "fma": lambda a, b, c: torch.addcmul(c, a, b),
    "where": lambda condition, a, b: torch.where(condition.bool(), a, b),
    "shift_left": lambda x, count: torch.bitwise_left_shift(x, count).to(x.dtype),
    "shift_right": lambda x, count: torch.bitwise_right_shift(x, count).to(x.dtype),
    "cast": lambda x, dtype: x.to(dtype),
    "sum": _along_one_axis(lambda x: x.sum(-1, dtype=x.dtype)),
    "prod": _along_one_axis(lambda x: x.prod(-1, dtype=x.dtype)),
    "mean": _along_one_axis(lambda x: x.mean(-1)),
    "max": _along_one_axis(lambda x: x.amax(-1)),
    "min": _along_one_axis(lambda x: x.amin(-1)),
    "any": _along_one_axis(lambda x: x.bool().any(-1)),
    "all": _along_one_axis(lambda x: x.bool().all(-1)),
    "argmax": _along_one_axis(lambda x: x.argmax(-1)),
    "argmin": _along_one_axis(lambda x: x.argmin(-1)),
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
    "matmul": lambda a, b, dtype: a.to(dtype) @ b.to(dtype),
    "conv2d": _convolution(functional.conv2d),
    "conv3d": _convolution(functional.conv3d),
    "max_pool2d": _max_pool(functional.max_pool2d),
    "max_pool3d": _max_pool(functional.max_pool3d),
    "softmax": _softmax,
    "layer_norm": _layer_norm,
}
