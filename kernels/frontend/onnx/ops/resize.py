"""Converts Resize and Upsample, one axis at a time, by finding where in the input each result lies."""

import math
from collections.abc import Mapping, Sequence

from kernels.frontend.importing.emitter import Emitter
from kernels.frontend.importing.errors import static_sizes
from kernels.frontend.importing.resizing import ResizedAxis, interpolate, scaled_size, take_nearest
from kernels.frontend.importing.tensors import KnownTensor, Tensor
from kernels.frontend.onnx.node import Converter, Node
from kernels.ir.attributes import normalise_axes, normalise_axis
from kernels.ir.dtypes import F32, F64, I64, DType
from kernels.ir.errors import GraphError
from kernels.ir.sizes import ZERO, Size, maximum

_TRANSFORMS = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")


def _floats(node: Node, name: str) -> list[float]:
    """Return the numbers of an attribute or an input, which are none if it is omitted or empty."""
    position = node.position_of(name)
    if position is None:
        return list(node.attribute(name, []))
    tensor = node.optional(position)
    return [] if tensor is None or ZERO in tensor.shape else list(map(float, node.known(position).array.flat))


def _read_axes(node: Node, is_cropped: bool) -> list[ResizedAxis]:
    shape, given = node[0].shape, node.attribute("axes")
    normalise_axes(given, len(shape))
    numbers = [normalise_axis(each, len(shape)) for each in given or range(len(shape))]
    old, new = [shape[number] for number in numbers], node.sizes("sizes")
    scales: Sequence[float | None] = _floats(node, "scales")
    if len(new or scales) != len(numbers) or (new and scales):
        raise GraphError(f"it takes either scales or sizes, one for each of {len(numbers)} axes")
    policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if not new:
        new = [scaled_size(size, scale or 0) for size, scale in zip(old, scales, strict=True)]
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
    axes = map(ResizedAxis, numbers, old, new, scales, crops)
    return [
        each for each in axes if each.old != each.new or each.scale not in (None, 1) or each.crop != (0, 1)
    ]


def _positions(emit: Emitter, axis: ResizedAxis, transform: str, dtype: DType) -> Tensor:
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
    cubic, outside = node.attribute("cubic_coeff_a") if mode == "cubic" else None, []
    for axis in axes:
        # Runtimes find the nearest element in f32, and its rounding decides where two are equally near.
        at = _positions(emit, axis, transform, F32 if mode == "nearest" else F64)
        if mode == "nearest":
            y = take_nearest(emit, y, axis, at, rounding or ("ceil" if (axis.scale or 1) < 1 else "floor"))
        else:
            y = interpolate(emit, y, axis, at, cubic, node.flag("antialias"), node.flag("exclude_outside"))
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
