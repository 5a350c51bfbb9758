"""The target `jax`: each graph as one jitted function, which XLA compiles for the default device."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from jax import lax
from jax import numpy as jnp
from jax.scipy import special
from jax.scipy.ndimage import map_coordinates

from kernels.backends.external.interface import Arrays
from kernels.backends.external.plugin import Compiled
from kernels.backends.external.targets.tracing import along_last_axis, as_function, require_ops
from kernels.ir.binding import Sizes
from kernels.ir.constants import dtype_of_array, numpy_dtype
from kernels.ir.dtypes import DTYPES
from kernels.ir.errors import UnsupportedError
from kernels.ir.graph import Graph

_DTYPES = {dtype: numpy_dtype(dtype) for dtype in DTYPES.values()}


class JaxTarget:
    """JAX with its 64-bit dtypes switched on."""

    numerics: Mapping[str, Any] = {
        "base": "relaxed",
        "flush_subnormals": True,
        "undefined_shifts": True,
        "division_by_zero": True,
        "ulps": {"log1p": 128, "atanh": 128, "lgamma": 64},
    }

    def compile(self, graph: Graph) -> Compiled:
        require_ops(graph, _OPS)

        @functools.lru_cache(maxsize=1)
        def function_for(sizes: tuple[tuple[str, int], ...]) -> Any:
            return jax.jit(as_function(graph, dict(sizes), _OPS, _DTYPES, jnp.asarray))

        def run(inputs: Arrays, sizes: Sizes) -> Arrays:
            try:
                with jax.enable_x64(True):
                    results = function_for(tuple(sizes.items()))(dict(inputs))
                    return {name: np.asarray(array) for name, array in results.items()}
            except NotImplementedError as error:
                raise UnsupportedError(str(error).partition("\n")[0]) from None

        return run


def _is_float(x: Any) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.floating))


def _limits(x: Any) -> tuple[Any, Any]:
    dtype = dtype_of_array(np.empty(0, x.dtype))
    return np.array(dtype.lowest, x.dtype), np.array(dtype.highest, x.dtype)


def _widened(function: Callable[..., Any]) -> Callable[..., Any]:
    """For an op of several steps, which JAX would each round to 16 bits."""

    def op(*operands: Any, **attributes: Any) -> Any:
        x = operands[0]
        wide = jnp.float32 if _is_float(x) and x.dtype.itemsize == 2 else x.dtype
        return function(*(each.astype(wide) for each in operands), **attributes).astype(x.dtype)

    return op


def _shift(function: Callable[..., Any]) -> Callable[..., Any]:
    """JAX would promote `x` to the dtype of the count."""
    return lambda x, count: function(x, jnp.clip(count.astype(jnp.int64), -1, 64).astype(x.dtype))


def _segment_sum(x: Any, ids: tuple[int, ...], axis: int) -> Any:
    sums = jax.ops.segment_sum(jnp.moveaxis(x, axis, 0), np.array(ids, np.int64), max(ids, default=-1) + 1)
    return jnp.moveaxis(sums, 0, axis)


def _gather(x: Any, indices: Any, axis: int) -> Any:
    return jnp.take(x, indices.astype(jnp.int64), axis)


def _scatter(x: Any, indices: Any, updates: Any, axis: int, combine: str) -> Any:
    places = indices.astype(jnp.int64)
    if combine == "add":
        return _widened(lambda x, updates: x.at[(*[slice(None)] * axis, places)].add(updates))(x, updates)
    # JAX leaves open which of equal indices wins, so each element finds its last update.
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    updates = jnp.broadcast_to(updates, (*before, *places.shape, *after)).reshape(
        *before, places.size, *after
    )
    sources = jnp.arange(extent).at[places.ravel()].max(extent + jnp.arange(places.size))
    return jnp.take(jnp.concatenate([x, updates], axis), sources, axis)


def _resize(x: Any, shape: tuple[int, ...], mode: str, align_corners: bool) -> Any:
    """`jax.image.resize` takes another nearest element, and its dense product spreads NaN."""
    if 0 in shape:
        return jnp.zeros(shape, x.dtype)
    if mode == "linear":
        places = [
            jnp.linspace(0, old - 1, new)
            if align_corners or old == new
            else (jnp.arange(new) + 0.5) * old / new - 0.5
            for old, new in zip(x.shape, shape, strict=True)
        ]
        for axis in (axis for axis in range(x.ndim) if shape[axis] != x.shape[axis]):
            x = jnp.apply_along_axis(
                lambda row, at=places[axis]: map_coordinates(row, [at], 1, "nearest"), axis, x
            )
        return x
    for axis, new in enumerate(shape):
        x = jnp.take(x, np.arange(new) * x.shape[axis] // new, axis)
    return x


def _product(function: Callable[..., Any]) -> Callable[..., Any]:
    """JAX's factors have one dtype."""

    def multiply(a: Any, b: Any, dtype: Any, **rest: Any) -> Any:
        if not _is_float(a):
            return function(a.astype(dtype), b.astype(dtype), **rest)
        total = jnp.float64 if jnp.float64 in (a.dtype, b.dtype, dtype) else jnp.float32
        a, b = (a, b) if a.dtype == b.dtype else (a.astype(total), b.astype(total))
        return function(a, b, precision="highest", preferred_element_type=total, **rest).astype(dtype)

    return multiply


def _convolution(x: Any, w: Any, stride: Any, padding: Any, dilation: Any, groups: int, **rest: Any) -> Any:
    return lax.conv_general_dilated(
        x, w, stride, padding, rhs_dilation=dilation, feature_group_count=groups, **rest
    )


def _transposed_convolution(
    x: Any, w: Any, stride: Any, padding: Any, dilation: Any, groups: int, output_padding: Any, **rest: Any
) -> Any:
    channels, filters, *window = w.shape
    w = jnp.flip(w, range(2, w.ndim)).reshape(groups, channels // groups, filters, *window).swapaxes(1, 2)
    reaches = [(length - 1) * step for length, step in zip(window, dilation, strict=True)]
    widths = [
        (reach - before, reach - after + extra)
        for reach, (before, after), extra in zip(reaches, padding, output_padding, strict=True)
    ]
    w = w.reshape(groups * filters, channels // groups, *window)
    return _convolution(x, w, [1] * len(window), widths, dilation, groups, lhs_dilation=stride, **rest)


def _pool(x: Any, start: Any, combine: Any, window: Any, stride: Any, padding: Any, dilation: Any) -> Any:
    padding = ((0, 0), (0, 0), *padding)
    return lax.reduce_window(
        x, start, combine, (1, 1, *window), (1, 1, *stride), padding, None, (1, 1, *dilation)
    )


def _avg_pool(x: Any, window: Any, **rest: Any) -> Any:
    return _pool(x, np.zeros((), x.dtype), lax.add, window, **rest) / math.prod(window)


def _layer_norm(x: Any, scale: Any, bias: Any, epsilon: float) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    return centred * lax.rsqrt((centred * centred).mean(-1, keepdims=True) + epsilon) * scale + bias


_SAME_NAME = """
    abs copy sign floor ceil round trunc reciprocal sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin
    acos atan sinh cosh tanh asinh acosh atanh add remainder fmod pow maximum minimum hypot copysign atan2
    clip where isnan isinf isfinite signbit logical_and logical_or logical_xor logical_not bitwise_and
    bitwise_or bitwise_xor bitwise_not any all mean transpose
"""
_RENAMED = {
    "neg": "negative",
    "sub": "subtract",
    "mul": "multiply",
    "floor_div": "floor_divide",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}

_OPS: dict[str, Callable[..., Any]] = {
    **{name: getattr(jnp, name) for name in _SAME_NAME.split()},
    **{name: getattr(jnp, theirs) for name, theirs in _RENAMED.items()},
    **{
        name: getattr(special, name) for name in ("erf", "erfc", "erfcx", "digamma") if hasattr(special, name)
    },
    "rsqrt": lax.rsqrt,
    "lgamma": lax.lgamma,
    "sigmoid": jax.nn.sigmoid,
    "relu": jax.nn.relu,
    "relu6": lambda x: jax.nn.relu6(x) if _is_float(x) else jnp.clip(x, 0, 6),
    "leaky_relu": _widened(lambda x, alpha: jax.nn.leaky_relu(x, alpha)),
    "gelu": _widened(lambda x, approximate: jax.nn.gelu(x, approximate == "tanh")),
    "div": lambda a, b: lax.div(*jnp.broadcast_arrays(a, b)),
    "axpy": _widened(lambda x, y, alpha: x + alpha * y),
    "fma": _widened(lambda a, b, c: a * b + c),
    "shift_left": _shift(jnp.left_shift),
    "shift_right": _shift(jnp.right_shift),
    "cast": lambda x, dtype: x.astype(dtype),
    "sum": lambda x, **rest: jnp.sum(x, **rest).astype(x.dtype),
    "prod": lambda x, **rest: jnp.prod(x, **rest).astype(x.dtype),
    "max": lambda x, **rest: jnp.max(x, initial=None if x.size else _limits(x)[0], **rest),
    "min": lambda x, **rest: jnp.min(x, initial=None if x.size else _limits(x)[1], **rest),
    "argmax": along_last_axis(lambda x: x.argmax(-1), jnp.transpose),
    "argmin": along_last_axis(lambda x: x.argmin(-1), jnp.transpose),
    "segment_sum": _widened(_segment_sum),
    "arange": lambda length, start, step: jnp.arange(length, dtype=jnp.int64) * step + start,
    "broadcast": jnp.broadcast_to,
    "reshape": jnp.reshape,
    "as_shape": lambda x, shape: x,
    "slice": lambda x, index: x[tuple(slice(*each) if isinstance(each, tuple) else each for each in index)],
    "concat": lambda *pieces, axis: jnp.concatenate(pieces, axis),
    "pad": lambda x, widths, value: lax.pad(x, np.array(value, x.dtype), [(*pair, 0) for pair in widths]),
    "gather": _gather,
    "take_along_axis": lambda x, indices, axis: jnp.take_along_axis(x, indices.astype(jnp.int64), axis),
    "scatter": _scatter,
    "resize": lambda x, mode, **rest: (_widened(_resize) if mode == "linear" else _resize)(
        x, mode=mode, **rest
    ),
    "bitcast": lambda x, dtype: lax.bitcast_convert_type(x, dtype),
    "cumsum": _widened(jnp.cumsum),
    "cumprod": _widened(jnp.cumprod),
    "sort": jnp.sort,
    "argsort": lambda x, axis: jnp.argsort(x, axis).astype(jnp.int64),
    # `lax.top_k` orders -0 below +0, and a NaN by its sign.
    "top_values": lambda x, k: jnp.take_along_axis(x, jnp.argsort(x, descending=True)[..., :k], -1),
    "top_indices": lambda x, k: jnp.argsort(x, descending=True)[..., :k].astype(jnp.int64),
    "matmul": _product(jnp.matmul),
    **dict.fromkeys(("conv2d", "conv3d"), _product(_convolution)),
    **dict.fromkeys(("conv_transpose2d", "conv_transpose3d"), _product(_transposed_convolution)),
    **dict.fromkeys(("max_pool2d", "max_pool3d"), lambda x, **rest: _pool(x, _limits(x)[0], lax.max, **rest)),
    **dict.fromkeys(("avg_pool2d", "avg_pool3d"), _widened(_avg_pool)),
    "softmax": _widened(lambda x, axis: jax.nn.softmax(x, axis) if x.size else x),
    "layer_norm": _widened(_layer_norm),
}
