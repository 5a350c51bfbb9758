"""Evaluates the ops that combine many elements: reductions, pools, matrix products and convolutions.

They come down to two forms, which the intervals and the error model use too. `as_rows` turns a reduction or a
pool into a reduction of the last axis, and `contract` turns a convolution into a matrix product. `softmax`
and `layer_norm`, which are composed of reductions, are here as well. Operands arrive in the type that they
compute in.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from kernels.check.reference.movement import pad, sliding_windows
from kernels.check.reference.rounding import as_bits, extended_dtype, widen
from kernels.ir.constants import Array
from kernels.ir.dtypes import F32, F64, DType
from kernels.ir.graph import Instruction
from kernels.ir.ops import AVERAGE_POOLS, CONVOLUTIONS, MAX_POOLS, TRANSPOSED_CONVOLUTIONS

# Applies a ufunc along the rows of an array: to each whole row, or to each of its prefixes.
Fold = Callable[[np.ufunc, Array], Array]

_POOLS = dict.fromkeys(MAX_POOLS, "max") | dict.fromkeys(AVERAGE_POOLS, "mean")

# The ops that are sums of products. Throughout the checker, a "product" is one of these, and not `prod`.
PRODUCTS = ("matmul", *CONVOLUTIONS, *TRANSPOSED_CONVOLUTIONS)


def as_rows(instruction: Instruction, x: Array) -> tuple[str, Array]:
    """Rewrite a reduction or a pool of `x` as a reduction of the last axis.

    Return the name of that reduction and its operand, whose other axes have the shape of the result.
    """
    attributes = instruction.attributes
    if instruction.op in _POOLS:
        fill = instruction.result.dtype.lowest if instruction.op in MAX_POOLS else 0
        patches = sliding_windows(x, attributes["window"], attributes, fill)
        return _POOLS[instruction.op], merge_axes(patches, range(x.ndim, patches.ndim), False)
    return instruction.op, merge_axes(x, attributes["axis"], attributes["keepdims"])


def merge_axes(x: Array, axes: Sequence[int], keepdims: bool) -> Array:
    """Return `x` with `axes` merged into one last axis. With `keepdims`, each leaves an extent of 1."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = [1 if axis in axes else x.shape[axis] for axis in (range(x.ndim) if keepdims else kept)]
    return x.transpose(*kept, *axes).reshape(*shape, math.prod(x.shape[axis] for axis in axes))


def reduce_rows(name: str, rows: Array, dtype: DType) -> Array:
    """Apply the reduction `name` to the last axis of `rows`, whose elements are of `dtype`.

    Float sums and products are accumulated, and returned, in extended precision.
    """
    accumulator = extended_dtype(dtype) if dtype.is_float else rows.dtype
    match name:
        case "sum":
            return np.asarray(rows.sum(-1, accumulator, initial=0))
        case "prod":
            return np.asarray(rows.prod(-1, accumulator))
        case "mean":
            total = widen(reduce_rows("sum", rows, dtype), dtype)
            return np.asarray(total / total.dtype.type(rows.shape[-1]))
        case "max" | "min":
            return _row_extremes(name, rows, dtype)
        case "argmax":
            return np.asarray(rows.argmax(-1))
        case "argmin":
            return np.asarray(rows.argmin(-1))
        case "any":
            return np.asarray((rows != 0).any(-1))
        case "all":
            return np.asarray((rows != 0).all(-1))
    raise NotImplementedError(f"the reference lacks {name}")


def _row_extremes(name: str, rows: Array, dtype: DType) -> Array:
    """Return the maximum or the minimum of each row, with -0 below +0."""
    largest = name == "max"
    result = np.asarray(
        rows.max(-1, initial=dtype.lowest) if largest else rows.min(-1, initial=dtype.highest)
    )
    if dtype.is_float and (result == 0).any():
        winner = np.array(0.0 if largest else -0.0, rows.dtype)
        present = (as_bits(rows) == as_bits(winner)).any(-1)
        return np.where(result == 0, np.where(present, winner, -winner), result)
    return result


def softmax(x: Array, axis: tuple[int, ...]) -> Array:
    """Return the softmax of `x` along `axis`, in the type of `x`."""
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return np.asarray(powers / powers.sum(axis, keepdims=True))


def layer_norm(x: Array, scale: Array, bias: Array, epsilon: Array) -> Array:
    """Normalise the last axis of `x`, with the variance taken in two passes."""
    centred = x - x.sum(-1, keepdims=True) / x.shape[-1]
    variance = (centred * centred).sum(-1, keepdims=True) / x.shape[-1]
    return np.asarray(centred / np.sqrt(variance + epsilon) * scale + bias)


def accumulator_dtype(instruction: Instruction) -> DType:
    """Return the dtype in which a sum or a matrix product accumulates: f32 at least, for floats."""
    dtype = instruction.result.dtype
    if not dtype.is_float:
        return dtype
    return F64 if F64 in (dtype, *(each.dtype for each in instruction.operands)) else F32


def contraction_length(instruction: Instruction, a: Array, b: Array) -> int:
    """Return how many products each element of the result adds up: the K of a matrix product."""
    if instruction.op in TRANSPOSED_CONVOLUTIONS:
        return int(b.shape[0] // instruction.attributes["groups"] * math.prod(b.shape[2:]))
    return int(a.shape[-1]) if instruction.op == "matmul" else math.prod(b.shape[1:])


def contract(
    instruction: Instruction, a: Array, b: Array, matmul: Callable[[Array, Array], Array] = np.matmul
) -> Array:
    """Return the matrix product or the convolution of `a` and `b`, in their own type.

    A convolution is lowered to one call of `matmul` (im2col).
    """
    if instruction.op == "matmul":
        # Adding 0 turns -0 into +0, as an accumulator that starts from +0 does.
        return np.asarray(matmul(a, b) + 0)
    attributes, length = instruction.attributes, contraction_length(instruction, a, b)
    if instruction.op in TRANSPOSED_CONVOLUTIONS:
        patches, b = _transposed_patches(a, b.shape[2:], attributes), _by_filter(b, attributes["groups"])
    else:
        patches = sliding_windows(a, b.shape[2:], attributes, 0)
    groups, filters = attributes["groups"], b.shape[0]
    images, _, *sides = patches.shape[: a.ndim]
    patches = patches.transpose(0, 1, *range(a.ndim, patches.ndim), *range(2, a.ndim))
    columns = patches.reshape(images, groups, length, math.prod(sides))
    result = matmul(b.reshape(groups, filters // groups, length), columns)
    return np.asarray(result.reshape(images, filters, *sides) + 0)


def _transposed_patches(x: Array, window: Sequence[int], attributes: Mapping[str, Any]) -> Array:
    """Return the pixel that each place of the window brings to each result, or 0 where it brings none.

    The shape is that of `sliding_windows`. Pixel p, through place w, reaches result p * stride + w *
    dilation.
    """
    rank, positions = len(window), []
    for axis, extent in enumerate(x.shape[2:]):
        stride, dilation, (before, after) = (
            attributes[key][axis] for key in ("stride", "dilation", "padding")
        )
        end = (
            (extent - 1) * stride
            + (window[axis] - 1) * dilation
            + 1
            + attributes["output_padding"][axis]
            - after
        )
        pixel, rest = np.divmod(np.arange(before, end)[:, None] - np.arange(window[axis]) * dilation, stride)
        shape = [1] * 2 * rank
        shape[axis], shape[rank + axis] = pixel.shape
        positions.append(
            np.where((rest == 0) & (pixel >= 0) & (pixel < extent), pixel, extent).reshape(shape)
        )
    return pad(x, [(0, 0), (0, 0), *[(0, 1)] * rank], 0)[:, :, *positions]


def _by_filter(w: Array, groups: int) -> Array:
    """Turn a transposed convolution's weights, which are listed by input channel, into a list of filters."""
    channels, filters, *window = w.shape
    grouped = w.reshape(groups, channels // groups, filters, *window).swapaxes(1, 2)
    return grouped.reshape(groups * filters, channels // groups, *window)
