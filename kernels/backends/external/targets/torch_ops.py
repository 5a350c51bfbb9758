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


def _product(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """PyTorch's factors and result have one dtype."""

    def multiply(a: Tensor, b: Tensor, dtype: torch.dtype, **rest: Any) -> Tensor:
        if dtype == a.dtype == b.dtype:
            return function(a, b, **rest)
        floats = torch.float64 if torch.float64 in (dtype, a.dtype, b.dtype) else torch.float32
        working = floats if a.is_floating_point() else torch.int64
        return function(a.to(working), b.to(working), **rest).to(dtype)

    return multiply


def _convolution(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return _product(lambda x, w, padding, **rest: function(_pad(x, padding, 0), w, **rest))


def _transposed_convolution(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """PyTorch pads both ends of an axis alike."""

    def convolve(x: Tensor, w: Tensor, padding: Any, output_padding: Any, **rest: Any) -> Tensor:
        widths = tuple(
            (-before, extra - after) for (before, after), extra in zip(padding, output_padding, strict=True)
        )
        whole = _pad(function(x, w, **rest), tuple((0, max(after, 0)) for _, after in widths), 0)
        return _pad(whole, tuple((before, min(after, 0)) for before, after in widths), 0)

    return _product(convolve)


def _scan(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """PyTorch would promote integers, and keep a 16-bit total."""
    return lambda x, axis: function(
        x, axis, dtype=torch.float32 if x.itemsize == 2 and x.is_floating_point() else None
    ).to(x.dtype)


def _take_along_axis(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """PyTorch takes no negative index here."""
    return x.take_along_dim(indices.long() + (indices.long() < 0) * x.shape[axis], axis)


def _scatter(x: Tensor, indices: Tensor, updates: Tensor, axis: int, combine: str) -> Tensor:
    """PyTorch leaves open which of equal indices wins, so each element finds its last update."""
    places = indices.long().flatten() % max(x.shape[axis], 1)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    updates = updates.expand(*before, *indices.shape, *after).reshape(*before, len(places), *after)
    if combine == "add":
        wide = torch.promote_types(x.dtype, torch.float32) if x.is_floating_point() else x.dtype
        return x.to(wide).index_add(axis, places, updates.to(wide)).to(x.dtype)
    own = torch.arange(x.shape[axis])
    return torch.cat([x, updates], axis).index_select(
        axis, own.scatter_reduce(0, places, len(own) + torch.arange(len(places)), "amax")
    )


def _resize(x: Tensor, shape: tuple[int, ...], mode: str, align_corners: bool) -> Tensor:
    """PyTorch resizes only an image's own axes, and finds the nearest element in floats."""
    if 0 in shape:
        return x.new_empty(shape)
    y = x if mode == "nearest" else x.to(torch.promote_types(x.dtype, torch.float32))
    for axis, (old, new) in enumerate(zip(x.shape, shape, strict=True)):
        if old != new and mode == "nearest":
            y = y.index_select(axis, torch.arange(new) * old // new)
        elif old != new:
            rows = y.movedim(axis, -1)
            y = functional.interpolate(
                rows.reshape(1, -1, old), new, mode="linear", align_corners=align_corners
            )
            y = y.reshape(*rows.shape[:-1], new).movedim(-1, axis)
    return y.to(x.dtype)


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
    "take_along_axis": _take_along_axis,
    "scatter": _scatter,
    "resize": _resize,
    "bitcast": lambda x, dtype: x.view(dtype),
    "cumsum": _scan(torch.cumsum),
    "cumprod": _scan(torch.cumprod),
    "sort": lambda x, axis: x.sort(dim=axis, stable=True).values,
    "argsort": lambda x, axis: x.argsort(dim=axis, stable=True),
    # PyTorch's `topk` gives ties in any order.
    "top_values": lambda x, k: x.sort(descending=True, stable=True).values[..., :k],
    "top_indices": lambda x, k: x.argsort(descending=True, stable=True)[..., :k],
    "matmul": _product(torch.matmul),
    "conv_transpose2d": _transposed_convolution(functional.conv_transpose2d),
    "conv_transpose3d": _transposed_convolution(functional.conv_transpose3d),
    "conv2d": _convolution(functional.conv2d),
    "conv3d": _convolution(functional.conv3d),
    "max_pool2d": _max_pool(functional.max_pool2d),
    "max_pool3d": _max_pool(functional.max_pool3d),
    "avg_pool2d": _avg_pool(functional.avg_pool2d),
    "avg_pool3d": _avg_pool(functional.avg_pool3d),
    "softmax": _softmax,
    "layer_norm": _layer_norm,
}
