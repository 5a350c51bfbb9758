"""The ONNX nodes for the ops that depend on shapes: reductions, movement, matrix products and windows.

A rule takes the builder, the instruction and its operands.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernels.frontend.onnx.export.builder import ModelBuilder, Tensor
from kernels.ir.dtypes import F32, F64, I32, I64
from kernels.ir.errors import UnsupportedError
from kernels.ir.graph import Instruction
from kernels.ir.ops import AVERAGE_POOLS, CONVOLUTIONS, MAX_POOLS, POSITION_OPS, TRANSPOSED_CONVOLUTIONS
from kernels.ir.sizes import Shape, Size, maximum, product

# A slice's bound that lies beyond either end of any axis.
_FAR = (1 << 63) - 1


def _reshape(x: Tensor, shape: Sequence[int | Size]) -> Tensor:
    return x.apply("Reshape", x.builder.integers(shape), allowzero=1)


def _reduce(op_type: str, x: Tensor, axes: Sequence[int], keepdims: bool) -> Tensor:
    # To ONNX, no axes mean all of them.
    return x.apply(op_type, x.builder.integers(axes), keepdims=int(keepdims)) if axes else x


def _reduction(op_type: str) -> Callable[..., Tensor]:
    return lambda b, each, x: _reduce(op_type, x, each.attributes["axis"], each.attributes["keepdims"])


def _extreme(b: ModelBuilder, each: Instruction, x: Tensor) -> Tensor:
    is_max, dtype = each.op in ("max", "any"), each.result.dtype
    op_type = "ReduceMax" if is_max else "ReduceMin"
    result = _reduction(op_type)(b, each, x.to(dtype).to(b.working_dtype(op_type, dtype)))
    if result.dtype is not dtype and not dtype.is_float:
        # The extreme of no elements is the limit of the wider dtype, which would wrap.
        result = result.apply("Max", dtype.lowest) if is_max else result.apply("Min", dtype.highest)
    return result.to(dtype)


def _mean(x: Tensor, shape: Shape, axes: Sequence[int], keepdims: bool) -> Tensor:
    count = product(shape[axis] for axis in axes)
    if count.constant:
        return _reduce("ReduceMean", x, axes, keepdims)
    # ReduceMean of no elements is undefined.
    total = _reduce("ReduceSum", x.to(x.dtype.wide), axes, keepdims)
    return (total / x.builder.scalar(count).to(total.dtype)).to(x.dtype)


def _arg_extreme(b: ModelBuilder, each: Instruction, x: Tensor) -> Tensor:
    op_type = "ArgMax" if each.op == "argmax" else "ArgMin"
    axes, shape = each.attributes["axis"], each.operands[0].shape
    if len(axes) == 1:
        return x.apply(op_type, dtype=I64, axis=axes[0], keepdims=int(each.attributes["keepdims"]))
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    rows = _reshape(
        _transpose(x, [*kept, *axes]),
        [*(shape[axis] for axis in kept), product(shape[axis] for axis in axes)],
    )
    return _reshape(rows.apply(op_type, dtype=I64, axis=len(kept), keepdims=0), each.result.shape)


def _segment_sum(b: ModelBuilder, each: Instruction, x: Tensor) -> Tensor:
    ids, axis = np.array(each.attributes["ids"], np.int64), each.attributes["axis"]
    members = (np.flatnonzero(ids == number) for number in range(ids.max(initial=-1) + 1))
    sums = [
        _reduce("ReduceSum", x.apply("Gather", b.constant(own), axis=axis), [axis], True) for own in members
    ]
    return b.op("Concat", *sums, axis=axis) if sums else x


def _arange(b: ModelBuilder, each: Instruction) -> Tensor:
    start, step, length = (b.scalar(each.attributes[name]) for name in ("start", "step", "length"))
    # Range itself cannot take a step of 0.
    return b.op("Range", length.like(0), length, length.like(1)) * step + start


def _transpose(x: Tensor, axes: Sequence[int]) -> Tensor:
    return x if list(axes) == sorted(axes) else x.apply("Transpose", perm=axes)


def _slice_axis(x: Tensor, axis: int, start: int | Size | None, stop: int | Size | None, step: int) -> Tensor:
    if step < 0 and start is not None and not Size.of(start).never_negative:
        # ONNX moves a start before the axis up to its first element, where Python gives an empty slice.
        mirrored = (None if bound is None else -Size.of(bound) - 1 for bound in (start, stop))
        start, stop = mirrored
        x, step = _slice_axis(x, axis, None, None, -1), -step
    first, last = (0, _FAR) if step > 0 else (-1, -_FAR - 1)
    bounds = (first if start is None else start, last if stop is None else stop, axis, step)
    return x.apply("Slice", *(x.builder.integers([bound]) for bound in bounds))


def _slice(b: ModelBuilder, each: Instruction, x: Tensor) -> Tensor:
    axis = 0
    for entry in each.attributes["index"]:
        if isinstance(entry, int):
            x = x.apply("Gather", b.scalar(Size.of(entry)), axis=axis)
            continue
        if entry is None:
            x = x.apply("Unsqueeze", b.integers([axis]))
        elif entry != (None, None, 1):
            x = _slice_axis(x, axis, *entry)
        axis += 1
    return x


def _flat_padding(widths: Sequence[Sequence[int]]) -> list[int]:
    """Return (before, after) pairs in ONNX's order: all the befores first."""
    return [pair[side] for side in (0, 1) for pair in widths]


def _pad(x: Tensor, widths: Sequence[Sequence[int]], value: float) -> Tensor:
    pads = _flat_padding(widths)
    return x.apply("Pad", x.builder.integers(pads), value) if any(pads) else x


def _as_indices(indices: Tensor) -> Tensor:
    return indices if indices.dtype is I32 else indices.to(I64)


def _gather(b: ModelBuilder, each: Instruction, x: Tensor, indices: Tensor) -> Tensor:
    return x.apply("Gather", _as_indices(indices), axis=each.attributes["axis"])


def _expand(x: Tensor, own: Shape, shape: Shape) -> Tensor:
    return x if own == shape else x.apply("Expand", x.builder.integers(shape))


def _take_along_axis(b: ModelBuilder, each: Instruction, x: Tensor, indices: Tensor) -> Tensor:
    axis, shape, (own, given) = each.attributes["axis"], each.result.shape, (of.shape for of in each.operands)
    x = _expand(x, own, (*shape[:axis], own[axis], *shape[axis + 1 :]))
    return x.apply("GatherElements", _expand(_as_indices(indices), given, shape), axis=axis)


def _scatter(b: ModelBuilder, each: Instruction, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    axis, (shape, places, given) = each.attributes["axis"], (of.shape for of in each.operands)
    before, after, count = shape[:axis], shape[axis + 1 :], product(places)
    updates = _reshape(_expand(updates, given, (*before, *places, *after)), (*before, count, *after))
    indices = _reshape(_as_indices(indices), [count])
    if each.attributes["combine"] == "add":
        indices = _reshape(indices, [count, *[1] * len(after)]).apply(
            "Expand", b.integers((*before, count, *after))
        )
        wide = x.dtype.wide
        return (
            x.to(wide)
            .apply("ScatterElements", indices, updates.to(wide), axis=axis, reduction="add")
            .to(x.dtype)
        )
    # ONNX leaves open which of equal indices wins, so each element finds its last update, and gathers that.
    zero, extent = b.scalar(Size.of(0)), shape[axis]
    own, others = (
        b.op("Range", *map(b.scalar, ends), zero.like(1))
        for ends in ((Size.of(0), extent), (extent, extent + count))
    )
    sources = own.apply("ScatterElements", indices, others, reduction="max")
    return b.op("Concat", x, updates, axis=axis).apply("Gather", sources, axis=axis)


def _scan(b: ModelBuilder, each: Instruction, x: Tensor) -> Tensor:
    op_type = "CumSum" if each.op == "cumsum" else "CumProd"
    return x.to(x.dtype.wide).apply(op_type, b.scalar(Size.of(each.attributes["axis"]))).to(x.dtype)


def _sort(b: ModelBuilder, each: Instruction, x: Tensor) -> Tensor:
    axis = each.attributes.get("axis", -1)
    order = b.top_k(x, each.result.shape[axis], axis, is_largest="k" in each.attributes)
    return order if each.op in POSITION_OPS else x.apply("GatherElements", order, axis=axis)


def _resize(b: ModelBuilder, each: Instruction, x: Tensor) -> Tensor:
    """Resize one axis at a time, as an image's height, since runtimes take only a few choices of axes."""
    shape, dtype = list(each.operands[0].shape), x.dtype
    for axis, new in enumerate(each.result.shape):
        if new == shape[axis]:
            continue
        if each.attributes["mode"] == "nearest":
            # Resize finds the positions in floats, which can put one on the wrong side of a whole number.
            places = b.op("Range", *map(b.scalar, (Size.of(0), new, Size.of(1)))) * b.scalar(shape[axis])
            x = x.apply("Gather", places / b.scalar(maximum(new, 1)), axis=axis)
        else:
            images = _reshape(
                x.to(dtype.wide), [product(shape[:axis]), 1, shape[axis], product(shape[axis + 1 :])]
            )
            mode = "align_corners" if each.attributes["align_corners"] else "half_pixel"
            absent = Tensor(b, "", F32)
            x = images.apply(
                "Resize",
                absent,
                absent,
                b.integers([new]),
                axes=[2],
                mode="linear",
                coordinate_transformation_mode=mode,
            )
            x = _reshape(x, [*shape[:axis], new, *shape[axis + 1 :]])
        shape[axis] = new
    return x.to(dtype)


def _factors(each: Instruction, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """Return a product's factors in the one dtype that it is to be computed in."""
    working = dtype = each.result.dtype
    if dtype.is_float and {left.dtype, right.dtype} != {dtype}:
        working = F64 if F64 in (dtype, left.dtype, right.dtype) else F32
    return left.to(working), right.to(working)


def _as_bytes(*factors: Tensor) -> list[Tensor] | None:
    """Return the factors as 8-bit integers if they fit those, for ONNX's ops that multiply them into i32."""
    fits = all(each.dtype.is_integer and each.dtype.bits <= 8 for each in factors)
    return [each.to(each.dtype.wide) for each in factors] if fits else None


def _matmul(b: ModelBuilder, each: Instruction, left: Tensor, right: Tensor) -> Tensor:
    if each.result.dtype is I32 and (small := _as_bytes(left, right)):
        return b.node("MatMulInteger", small, I32)
    return b.op("MatMul", *_factors(each, left, right)).to(each.result.dtype)


def _window_attributes(each: Instruction) -> dict[str, Any]:
    own = each.attributes
    return {"strides": own["stride"], "dilations": own["dilation"], "pads": _flat_padding(own["padding"])}


def _convolution(b: ModelBuilder, each: Instruction, x: Tensor, weights: Tensor) -> Tensor:
    attributes, dtype = _window_attributes(each) | {"group": each.attributes["groups"]}, each.result.dtype
    op_type = "Conv" if each.op in CONVOLUTIONS else "ConvTranspose"
    if op_type == "ConvTranspose":
        attributes["output_padding"] = each.attributes["output_padding"]
    if dtype.is_float:
        return b.op(op_type, *_factors(each, x, weights), **attributes).to(dtype)
    if op_type == "Conv" and dtype.bits <= 32 and (small := _as_bytes(x, weights)):
        return b.node("ConvInteger", small, I32, **attributes).to(dtype)
    if max(x.dtype.bits, weights.dtype.bits) <= 16:  # f64 holds these sums exactly.
        return x.to(F64).apply(op_type, weights.to(F64), **attributes).to(I64).to(dtype)
    raise UnsupportedError(f"there is no {op_type} for {x.dtype} and {weights.dtype}")


def _pool(b: ModelBuilder, each: Instruction, x: Tensor) -> Tensor:
    window, padding, is_max = each.attributes["window"], each.attributes["padding"], each.op in MAX_POOLS
    attributes = _window_attributes(each) | {"kernel_shape": window}
    # ONNX does not say what a window of nothing but padding gives, and dilation can make one too.
    may_be_all_padding = any(
        max(pair) >= length or (dilation > 1 and any(pair))
        for pair, length, dilation in zip(padding, window, each.attributes["dilation"], strict=True)
    )
    if may_be_all_padding:
        x = _pad(x, [(0, 0), (0, 0), *padding], x.dtype.lowest if is_max else 0)
        del attributes["pads"]
    return (
        x.apply("MaxPool", **attributes)
        if is_max
        else x.apply("AveragePool", count_include_pad=1, **attributes)
    )


def _softmax(b: ModelBuilder, each: Instruction, x: Tensor) -> Tensor:
    axes = each.attributes["axis"]
    if len(axes) == 1:
        return x.apply("Softmax", axis=axes[0])
    wide = x.to(x.dtype.wide)
    powers = (wide - _reduce("ReduceMax", wide, axes, True)).apply("Exp")
    return (powers / _reduce("ReduceSum", powers, axes, True)).to(x.dtype)


def _layer_norm(b: ModelBuilder, each: Instruction, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    shape, epsilon, dtype = each.result.shape, each.attributes["epsilon"], x.dtype
    # LayerNormalization takes its mean and variance in f32 at most.
    if dtype is not F64 and all(own.shape == shape[-1:] for own in each.operands[1:]):
        return x.apply("LayerNormalization", scale, bias, epsilon=epsilon)
    x, scale, bias = (own.to(dtype.wide) for own in (x, scale, bias))
    centred = x - _mean(x, shape, [len(shape) - 1], True)
    variance = _mean(centred * centred, shape, [len(shape) - 1], True)
    deviation: Tensor = (variance + epsilon).apply("Sqrt")
    return (centred / deviation * scale + bias).to(dtype)


SHAPED: dict[str, Callable[..., Tensor]] = {
    "sum": _reduction("ReduceSum"),
    "prod": _reduction("ReduceProd"),
    "mean": lambda b, each, x: _mean(
        x, each.operands[0].shape, each.attributes["axis"], each.attributes["keepdims"]
    ),
    **dict.fromkeys(("max", "min", "any", "all"), _extreme),
    **dict.fromkeys(("argmax", "argmin"), _arg_extreme),
    "segment_sum": _segment_sum,
    "arange": _arange,
    "broadcast": lambda b, each, x: x.apply("Expand", b.integers(each.result.shape)),
    **dict.fromkeys(("reshape", "as_shape"), lambda b, each, x: _reshape(x, each.result.shape)),
    "transpose": lambda b, each, x: _transpose(x, each.attributes["axes"]),
    "slice": _slice,
    "concat": lambda b, each, *pieces: b.op("Concat", *pieces, axis=each.attributes["axis"]),
    "pad": lambda b, each, x: _pad(x, each.attributes["widths"], each.attributes["value"]),
    "gather": _gather,
    "matmul": _matmul,
    "take_along_axis": _take_along_axis,
    "scatter": _scatter,
    "resize": _resize,
    **dict.fromkeys(("cumsum", "cumprod"), _scan),
    **dict.fromkeys(("sort", "argsort", "top_values", "top_indices"), _sort),
    **dict.fromkeys((*CONVOLUTIONS, *TRANSPOSED_CONVOLUTIONS), _convolution),
    **dict.fromkeys((*MAX_POOLS, *AVERAGE_POOLS), _pool),
    "softmax": _softmax,
    "layer_norm": _layer_norm,
}
