"""Expands the ops that the scheduler has no rule for. Their steps may need several kernels.

It runs under every fusion policy. Afterwards the only sort is that of u64 keys along the last axis, and a
scatter has one axis of indices.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kernels.ir.dtypes import I32, I64, U32, U64, DType, unsigned_like
from kernels.ir.graph import Graph, Instruction, Operand
from kernels.ir.ops import TRANSPOSED_CONVOLUTIONS
from kernels.ir.sizes import ONE, Shape, Size, maximum, product
from kernels.optimizer.passes.steps import Steps

_LOW_HALF = (1 << 32) - 1


def expand_ops(graph: Graph) -> Graph:
    """Replace each such op by its steps."""
    if not any(map(_needs_expanding, graph)):
        return graph
    taken, instructions = {value.name for value in graph.values}, []
    for each in graph:
        if _needs_expanding(each):
            step = Steps(each, taken)
            instructions += step.finish(_EXPANSIONS[each.op](step, *each.operands, **each.attributes))
        else:
            instructions.append(each)
    return dataclasses.replace(graph, instructions=tuple(instructions))


def _needs_expanding(each: Instruction) -> bool:
    result = each.result
    is_primitive = (
        each.op == "sort" and result.dtype is U64 and each.attributes["axis"] == len(result.shape) - 1
    )
    return each.op in _EXPANSIONS and not is_primitive


def _sort_key(step: Steps, x: Operand) -> Operand:
    """Return u32 or u64 keys that are ordered as `x` is. NaN is highest, and -0 equals +0."""
    if x.dtype.kind in ("bool", "unsigned"):
        return step.cast("key", x, U64 if x.dtype is U64 else U32)
    x = step.cast("wide", x, x.dtype.wide if x.dtype.is_float else I64 if x.dtype is I64 else I32)
    unsigned = unsigned_like(x.dtype)
    bits, sign = step("bits", "bitcast", x, dtype=unsigned), 1 << (unsigned.bits - 1)
    if not x.dtype.is_float:
        return step("key", "bitwise_xor", bits, sign)
    sides = step("flipped", "bitwise_not", bits), step("raised", "bitwise_or", bits, sign)
    number = step("number", "where", step("negative", "lt", x, 0), *sides)
    return step("key", "where", step("nan", "isnan", x), unsigned.highest, number)


def _stable_order(step: Steps, keys: Operand, k: Size | None = None) -> Operand:
    """Return the positions that sort keys stably along their last axis, or just the first `k` of them."""
    if keys.dtype is U64:
        # A stable sort by the low half, and then one by the high half.
        first = _stable_order(step, step.cast("low", keys, U32))
        high = step.cast("high", step("shifted", "shift_right", keys, 32), U32)
        second = _stable_order(step, step("moved", "take_along_axis", high, first), k)
        return step("order", "take_along_axis", first, second)
    positions = step.cast("places", step("counted", "arange", length=keys.shape[-1]), U64)
    packed = step(
        "packed", "bitwise_or", step("top", "shift_left", step.cast("long", keys, U64), 32), positions
    )
    in_order = step("sorted", "sort", packed)
    if k is not None:  # Right after the sort, the slice tells a back end that the rest need no sorting.
        in_order = step("head", "slice", in_order, index=[..., (None, k, 1)])
    return step.cast("order", step("place", "bitwise_and", in_order, _LOW_HALF), I64)


def _argsort(step: Steps, x: Operand, axis: int) -> Operand:
    axes = list(range(len(x.shape)))
    if axis == axes[-1]:
        return _stable_order(step, _sort_key(step, x))
    axes[axis], axes[-1] = axes[-1], axis
    order = _stable_order(step, _sort_key(step, step("rows", "transpose", x, axes=axes)))
    return step("back", "transpose", order, axes=axes)


def _sort(step: Steps, x: Operand, axis: int) -> Operand:
    # Taking the elements themselves keeps the sign of each zero, and the bits of each NaN.
    return step("taken", "take_along_axis", x, _argsort(step, x, axis), axis=axis)


def _top_indices(step: Steps, x: Operand, k: Size) -> Operand:
    order = _stable_order(step, step("reversed", "bitwise_not", _sort_key(step, x)), k)
    return step.shaped("first", "as_shape", order, step.result.shape)


def _top_values(step: Steps, x: Operand, k: Size) -> Operand:
    return step("taken", "take_along_axis", x, _top_indices(step, x, k))


def _scatter(step: Steps, x: Operand, indices: Operand, updates: Operand, axis: int, combine: str) -> Operand:
    before, after, count = x.shape[:axis], x.shape[axis + 1 :], product(indices.shape)
    updates = step.shaped("spread", "broadcast", updates, (*before, *indices.shape, *after))
    updates = step.shaped("updates", "reshape", updates, (*before, count, *after))
    indices = step.shaped("indices", "reshape", indices, (count,))
    total = x.dtype.wide if combine == "add" else x.dtype
    operands = step.cast("start", x, total), indices, step.cast("terms", updates, total)
    return step.cast("narrow", step("written", "scatter", *operands, axis=axis, combine=combine), x.dtype)


def _resize(step: Steps, x: Operand, shape: Shape, mode: str, align_corners: bool) -> Operand:
    """Resize one axis at a time. Source positions are fractions of whole numbers, so they are exact."""
    y = x if mode == "nearest" else step.cast("wide", x, x.dtype.wide)
    for axis, (old, new) in enumerate(zip(x.shape, shape, strict=True)):
        if old == new:
            continue
        if mode == "nearest":
            start, stride, denominator = Size.of(0), old, new
        elif align_corners:
            start, stride, denominator = Size.of(0), old - 1, maximum(new - 1, 1)
        else:
            start, stride, denominator = old - new, 2 * old, 2 * new
        numerator = step(
            "source", "maximum", step("scaled", "arange", length=new, start=start, step=stride), 0
        )
        divisor = _scalar(step, denominator)
        below = step("below", "floor_div", numerator, divisor)
        if mode == "nearest":
            y = step("nearest", "gather", y, below, axis=axis)
            continue
        above = step("above", "minimum", step("next", "add", below, 1), _scalar(step, old - 1))
        rest = step.cast("part", step("rest", "remainder", numerator, divisor), y.dtype)
        share = step("share", "div", rest, step.cast("whole", divisor, y.dtype))
        share = step("shares", "slice", share, index=[..., *[None] * (len(shape) - axis - 1)])
        low, high = (step("tap", "gather", y, each, axis=axis) for each in (below, above))
        y = step(
            "mixed",
            "add",
            step("kept", "mul", low, step("other", "sub", 1, share)),
            step("taken", "mul", high, share),
        )
    return step.cast("narrow", y, x.dtype)


def _scalar(step: Steps, size: Size) -> Operand:
    return step("size", "slice", step("sizes", "arange", length=1, start=size), index=[0])


def _transposed_convolution(
    step: Steps, x: Operand, w: Operand, groups: int, dtype: DType, **spatial: Sequence[Any]
) -> Operand:
    """Convolve the image, with zeros between its pixels, with the mirrored filters."""
    channels, filters, *window = w.shape
    padding, crop = [], []
    for axis, (extent, stride) in enumerate(zip(x.shape[2:], spatial["stride"], strict=True), 2):
        if stride > 1:
            before, after = x.shape[:axis], x.shape[axis + 1 :]
            widths = [(0, 0)] * (axis + 1) + [(0, stride - 1)] + [(0, 0)] * len(after)
            spread = step(
                "spread",
                "pad",
                step("pixels", "reshape", x, shape=(*before, extent, ONE, *after)),
                widths=widths,
            )
            x = step("stuffed", "reshape", spread, shape=(*before, extent * stride, *after))
        side = axis - 2
        reach = ((window[side].constant or 0) - 1) * spatial["dilation"][side]
        first, last = (reach - each for each in spatial["padding"][side])
        # The zeros after the last pixel count towards its padding. A negative width is cut off the result.
        last += spatial["output_padding"][side] - (stride - 1)
        padding.append((max(first, 0), max(last, 0)))
        crop.append((max(-first, 0), min(last, 0) or None, 1))
    mirrored = step("mirrored", "slice", w, index=[..., *[(None, None, -1)] * len(window)])
    grouped = step(
        "grouped", "reshape", mirrored, shape=(Size.of(groups), channels // groups, filters, *window)
    )
    swapped = step("swapped", "transpose", grouped, axes=[0, 2, 1, *range(3, len(grouped.shape))])
    w = step("filters", "reshape", swapped, shape=(filters * groups, channels // groups, *window))
    x = step.shaped("channels", "as_shape", x, (x.shape[0], channels // groups * groups, *x.shape[2:]))
    y = step(
        "convolved",
        f"conv{len(window)}d",
        x,
        w,
        padding=padding,
        dilation=spatial["dilation"],
        groups=groups,
        dtype=dtype,
    )
    if any(each != (0, None, 1) for each in crop):
        y = step("cropped", "slice", y, index=[..., *crop])
    return step.shaped("sized", "as_shape", y, step.result.shape)


_EXPANSIONS: Mapping[str, Callable[..., Operand]] = {
    "sort": _sort,
    "argsort": _argsort,
    "top_values": _top_values,
    "top_indices": _top_indices,
    "scatter": _scatter,
    "resize": _resize,
    **dict.fromkeys(TRANSPOSED_CONVOLUTIONS, _transposed_convolution),
}
