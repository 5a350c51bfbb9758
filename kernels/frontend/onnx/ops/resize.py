"""Converts Resize and Upsample, one axis at a time.

Each result has a position in the input. `nearest` gathers the element there. The other modes gather the
elements around it, called taps, and add them up with weights that depend on their distance.
"""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from kernels.frontend.onnx.emitter import Emitter
from kernels.frontend.onnx.node import Converter, Node, static_sizes
from kernels.frontend.onnx.tensors import KnownTensor, Tensor
from kernels.ir.attributes import normalise_axes, normalise_axis
from kernels.ir.dtypes import F32, F64, I64, DType
from kernels.ir.errors import GraphError
from kernels.ir.sizes import ZERO, Size, maximum

# A scale with a larger denominator is taken for a rounded one, whose product with a size only floats can
# give.
_MAX_EXACT_DENOMINATOR = 1024
_TRANSFORMS = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")


class _Axis(NamedTuple):
    """One axis to resize. `scale` is None if it is just `new / old`. `crop` is its part of the `roi`."""

    number: int
    old: Size
    new: Size
    scale: float | None
    crop: tuple[float, float] = (0, 1)


def _floats(node: Node, name: str) -> list[float]:
    """Return the numbers of an attribute or an input, which are none if it is omitted or empty."""
    position = node.position_of(name)
    if position is None:
        return list(node.attribute(name, []))
    tensor = node.optional(position)
    return [] if tensor is None or ZERO in tensor.shape else list(map(float, node.known(position).array.flat))


def _scaled(size: Size, scale: float) -> Size:
    if not 0 < scale < math.inf:
        raise GraphError(f"a scale is {scale}, but must be positive")
    if (ratio := Fraction(scale)).denominator <= _MAX_EXACT_DENOMINATOR:
        return size * ratio.numerator // ratio.denominator
    return Size.of(int(np.float32(scale) * static_sizes(f"a size that is scaled by {scale:g}", [size])[0]))


def _read_axes(node: Node, is_cropped: bool) -> list[_Axis]:
    shape, given = node[0].shape, node.attribute("axes")
    normalise_axes(given, len(shape))
    numbers = [normalise_axis(each, len(shape)) for each in given or range(len(shape))]
    old, new = [shape[number] for number in numbers], node.sizes("sizes")
    scales: Sequence[float | None] = _floats(node, "scales")
    if len(new or scales) != len(numbers) or (new and scales):
        raise GraphError(f"it takes either scales or sizes, one for each of {len(numbers)} axes")
    policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if not new:
        new = [_scaled(size, scale or 0) for size, scale in zip(old, scales, strict=True)]
    elif policy == "stretch":
        scales = [None] * len(numbers)
    else:
        lengths, wanted = (static_sizes(f"with {policy}, each size", each) for each in (old, new))
        scale = (min if policy == "not_larger" else max)(
            b / max(a, 1) for a, b in zip(lengths, wanted, strict=True)
        )
        scales, new = [scale] * len(numbers), [Size.of(math.floor(scale * each + 0.5)) for each in lengths]
    roi = _floats(node, "roi") if is_cropped else [0] * len(numbers) + [1] * len(numbers)
    if len(roi) != 2 * len(numbers):
        raise GraphError(f"its roi must have a start and an end for each of {len(numbers)} axes")
    crops = zip(roi[: len(numbers)], roi[len(numbers) :], strict=True)
    axes = map(_Axis, numbers, old, new, scales, crops)
    return [
        each for each in axes if each.old != each.new or each.scale not in (None, 1) or each.crop != (0, 1)
    ]


def _positions(emit: Emitter, axis: _Axis, transform: str, dtype: DType) -> Tensor:
    """Return where each result lies along the input's axis."""
    steps = emit.to(emit.arange(length=axis.new), dtype)
    old, new, gaps = (
        emit.to(KnownTensor.of(each, I64), dtype) for each in (axis.old, axis.new, maximum(axis.new - 1, 1))
    )
    scale = emit.div(new, old) if axis.scale is None else KnownTensor.scalar(axis.scale, dtype)
    if transform == "asymmetric":
        return emit.div(steps, scale)
    if transform == "tf_half_pixel_for_nn":
        return emit.div(emit.add(steps, 0.5), scale)
    last, (start, end) = emit.sub(old, 1), axis.crop
    if transform in ("align_corners", "tf_crop_and_resize"):
        at = emit.add(emit.mul(last, start), emit.div(emit.mul(emit.mul(steps, end - start), last), gaps))
        return (
            at
            if transform == "align_corners"
            else emit.where(emit.gt(new, 1), at, emit.mul(last, (start + end) / 2))
        )
    at = emit.sub(emit.div(emit.add(steps, 0.5), scale), 0.5)
    if transform == "half_pixel_symmetric":
        return emit.add(at, emit.div(emit.sub(old, emit.div(new, scale)), 2))
    return emit.where(emit.gt(new, 1), at, 0) if transform == "pytorch_half_pixel" else at


def _clamped(emit: Emitter, places: Tensor, axis: _Axis) -> Tensor:
    return emit.minimum(emit.maximum(emit.to(places, I64), 0), axis.old - 1)


def _nearest(emit: Emitter, x: Tensor, axis: _Axis, at: Tensor, rounding: str) -> Tensor:
    if rounding.startswith("round_prefer"):
        at = emit.ceil(emit.sub(at, 0.5)) if rounding.endswith("floor") else emit.floor(emit.add(at, 0.5))
    else:
        at = emit.apply(rounding, at)
    return emit.gather(x, _clamped(emit, at, axis), axis=axis.number)


def _cubic(emit: Emitter, distance: Tensor, a: float) -> Tensor:
    """Return the weights of Keys' cubic filter."""

    def polynomial(*coefficients: float) -> Tensor:
        y: Tensor = KnownTensor.scalar(0, F64)
        for coefficient in coefficients:
            y = emit.add(emit.mul(y, distance), coefficient)
        return y

    far = emit.where(emit.lt(distance, 2), polynomial(a, -5 * a, 8 * a, -4 * a), 0)
    return emit.where(emit.le(distance, 1), polynomial(a + 2, -a - 3, 0, 1), far)


def _interpolate(emit: Emitter, node: Node, x: Tensor, axis: _Axis, at: Tensor, is_cubic: bool) -> Tensor:
    narrowing = 1.0
    if node.flag("antialias"):
        # The filter is stretched over as many elements as one result replaces.
        old, new = static_sizes("with antialias, each size", [axis.old, axis.new])
        narrowing = min(axis.scale or max(new, 1) / max(old, 1), 1)
    reach, at = math.ceil((1 + is_cubic) / narrowing), emit.align_to_axis(at, 0, 2)
    taps = emit.add(emit.floor(at), emit.to(emit.arange(length=2 * reach, start=1 - reach), F64))
    distance = emit.mul(emit.abs(emit.sub(taps, at)), narrowing)
    weights = (
        _cubic(emit, distance, node.attribute("cubic_coeff_a"))
        if is_cubic
        else emit.maximum(emit.sub(1, distance), 0)
    )
    places = _clamped(emit, taps, axis)
    if node.flag("exclude_outside"):
        weights = emit.where(emit.eq(emit.to(taps, I64), places), weights, 0)
    if node.flag("exclude_outside") or narrowing < 1:
        weights = emit.div(weights, emit.sum(weights, axis=1, keepdims=True))
    weights = emit.align_to_axis(emit.to(weights, x.dtype), axis.number, len(x.shape) + 1)
    return emit.sum(emit.mul(emit.gather(x, places, axis=axis.number), weights), axis=axis.number + 1)


def _resize(emit: Emitter, node: Node) -> Tensor:
    mode, dtype = node.choice("mode", "nearest", "linear", "cubic"), node[0].dtype
    transform, rounding = "asymmetric", ""
    if node.version >= 11:
        transform = node.choice(
            "coordinate_transformation_mode", *_TRANSFORMS, "tf_crop_and_resize", "tf_half_pixel_for_nn"
        )
        rounding = node.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    node.ignore("antialias", "cubic_coeff_a", "exclude_outside")
    fill, axes = (
        node.attribute("extrapolation_value", 0.0),
        _read_axes(node, transform == "tf_crop_and_resize"),
    )
    y = node[0] if mode == "nearest" else emit.to(node[0], dtype.wide if dtype.is_float else F32)
    outside = []
    for axis in axes:
        # Runtimes find the nearest element in f32, and its rounding decides where two are equally near.
        at = _positions(emit, axis, transform, F32 if mode == "nearest" else F64)
        if mode == "nearest":
            y = _nearest(emit, y, axis, at, rounding or ("ceil" if (axis.scale or 1) < 1 else "floor"))
        else:
            y = _interpolate(emit, node, y, axis, at, mode == "cubic")
        if transform == "tf_crop_and_resize":
            outside.append(
                emit.align_to_axis(
                    emit.logical_or(emit.lt(at, 0), emit.gt(at, axis.old - 1)), axis.number, len(y.shape)
                )
            )
    for is_outside in outside:
        y = emit.where(is_outside, emit.to(KnownTensor.scalar(fill, F32), y.dtype), y)
    # As in onnxruntime, an integer is truncated after a plain linear filter, and otherwise rounded.
    is_rounded = y.dtype is not dtype and not dtype.is_float and (mode == "cubic" or node.flag("antialias"))
    return emit.to(emit.round(y) if is_rounded else y, dtype)


CONVERTERS: Mapping[str, Converter] = {"Resize": _resize, "Upsample": _resize}
