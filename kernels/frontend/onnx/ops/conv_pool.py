"""Converters for convolution and pooling, the ops that slide a window over an image.

Inputs have a batch axis, a channel axis and 1 to 3 spatial axes. `read_window_axes` resolves ONNX's
`auto_pad` and `ceil_mode` to explicit padding, and `apply_window_op` then emits the IR op.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kernels.frontend.onnx.emitter import FULL_SLICE, Emitter
from kernels.frontend.onnx.node import Converter, Node, static_sizes
from kernels.frontend.onnx.ops.activations import float_converter
from kernels.frontend.onnx.ops.padding import pad_with_value
from kernels.frontend.onnx.ops.reductions import lp_norm
from kernels.frontend.onnx.tensors import KnownTensor, Tensor
from kernels.ir import attributes
from kernels.ir.dtypes import I64, DType, Number
from kernels.ir.errors import GraphError, UnsupportedError
from kernels.ir.sizes import ZERO, Size, dense_strides, maximum, product, shape_text


@dataclass(frozen=True)
class WindowAxis:
    """How a window slides along one spatial axis.

    `extent` is the input's length, and `before` and `after` are the widths of its padding. `after` includes
    the `overhang` that `ceil_mode` adds for the last window.
    """

    extent: Size
    window: int
    stride: int
    dilation: int
    before: Size
    after: Size
    overhang: int

    @property
    def count(self) -> Size:
        """The number of windows, which is the length of this axis in the output."""
        last_start = self.extent + self.before + self.after - (self.window - 1) * self.dilation - 1
        return last_start // self.stride + 1

    def positions(self, emit: Emitter) -> Tensor:
        """Return the input position of each element of each window, as a [count, window] tensor.

        Positions in the padding are negative, or at least `extent`.
        """
        starts = emit.arange(length=self.count, start=-self.before, step=self.stride)
        return emit.add(emit.align_to_axis(starts, 0, 2), emit.arange(length=self.window, step=self.dilation))


def spatial_rank(x: Tensor) -> int:
    """Return the number of axes after the batch and the channels, which must be 1 to 3."""
    if not 1 <= len(x.shape) - 2 <= 3:
        raise UnsupportedError(
            f"it is supported in 1 to 3 dimensions, not on an input of rank {len(x.shape)}"
        )
    return len(x.shape) - 2


def read_window_axes(node: Node, window: Sequence[int]) -> list[WindowAxis]:
    """Read a node's strides, dilations and padding for each spatial axis, given the window's size."""
    rank = spatial_rank(node[0])
    window = attributes.to_integers("kernel_shape", window, 1, rank)
    strides, dilations = (
        attributes.to_integers(name, node.attribute(name) or 1, 1, rank) for name in ("strides", "dilations")
    )
    pads = attributes.to_integers("pads", node.attribute("pads") or 0, 0, 2 * rank)
    mode = node.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "") or "NOTSET"
    if mode != "NOTSET" and any(pads):
        raise UnsupportedError(f"pads are not supported together with auto_pad={mode!r}")
    rounds_up, axes = node.flag("ceil_mode"), []
    for axis, extent in enumerate(node[0].shape[2:]):
        stride, reach = strides[axis], (window[axis] - 1) * dilations[axis] + 1
        before, after = Size.of(pads[axis]), Size.of(pads[rank + axis])
        overhang = 0
        if mode.startswith("SAME"):
            # Pad for ceil(extent / stride) windows. An odd element goes after for UPPER, before for LOWER.
            total = maximum((extent.ceil_divide(stride) - 1) * stride + reach - extent, 0)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
            after = total - before
        elif rounds_up:
            # `ceil_mode` becomes extra padding at the end. No window may start beyond the input, and a
            # fixed extent needs only as much as its last window takes.
            overhang = max(min(stride - 1, reach - 1 - pads[rank + axis]), 0)
            if (last_start := (extent + before + after - reach).constant) is not None:
                overhang = -last_start % stride if -last_start % stride <= overhang else 0
            after += overhang
        axes.append(WindowAxis(extent, window[axis], stride, dilations[axis], before, after, overhang))
    return axes


def apply_window_op(
    emit: Emitter, op: str, operands: Sequence[Tensor], axes: Sequence[WindowAxis], fill: Number, **more: Any
) -> Tensor:
    """Emit the 2D or 3D form of `op`, which is "conv", "max_pool" or "avg_pool".

    The IR has no 1D forms, so a 1D input gets an extra axis of length 1. Symbolic padding cannot be an
    attribute, so it is applied to the input first, with the value `fill`.
    """
    x, *weights = operands
    widths = [(axis.before, axis.after) for axis in axes]
    padding: list[Any] = [[width.constant for width in pair] for pair in widths]
    if any(None in pair for pair in padding):
        x = pad_with_value(emit, x, [(ZERO, ZERO)] * 2 + widths, KnownTensor.scalar(fill, x.dtype))
        padding = [0] * len(axes)
    # A convolution's window is given by the shape of its weights.
    names = ("stride", "dilation") if weights else ("stride", "dilation", "window")
    per_axis = {name: [getattr(axis, name) for axis in axes] for name in names}
    if len(axes) > 1:
        return emit.apply(f"{op}{len(axes)}d", x, *weights, padding=padding, **per_axis, **more)
    per_axis = {name: [1, *numbers] for name, numbers in per_axis.items()}
    images = [emit.slice_axis(each, 2, None) for each in (x, *weights)]
    y = emit.apply(f"{op}2d", *images, padding=[0, *padding], **per_axis, **more)
    return emit.slice_axis(y, 2, 0)


def _window_of(node: Node, x: Tensor, weights: Tensor) -> Sequence[int]:
    if len(weights.shape) != len(x.shape):
        raise GraphError(
            f"the weights {shape_text(weights.shape)} do not fit the input {shape_text(x.shape)}"
        )
    return node.attribute("kernel_shape") or static_sizes("the weights' window", weights.shape[2:])


def convolve(emit: Emitter, node: Node, x: Tensor, weights: Tensor, dtype: DType) -> Tensor:
    """Emit a convolution with the node's attributes, whose result has `dtype`."""
    groups, axes = node.attribute("group"), read_window_axes(node, _window_of(node, x, weights))
    weights = emit.ensure_shape(weights, [*weights.shape[:2], *(Size.of(axis.window) for axis in axes)])
    if None in (x.shape[1].constant, weights.shape[1].constant):
        x = emit.ensure_size(x, 1, weights.shape[1] * groups)
    return apply_window_op(emit, "conv", [x, weights], axes, 0, groups=groups, dtype=dtype)


def _with_bias(emit: Emitter, y: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return y
    return emit.add(y, emit.align_to_axis(emit.ensure_shape(bias, y.shape[1:2]), 1, len(y.shape)))


def _conv(emit: Emitter, node: Node) -> Tensor:
    return _with_bias(emit, convolve(emit, node, node[0], node[1], node[0].dtype), node.optional(2))


def _conv_transpose(emit: Emitter, node: Node) -> Tensor:
    """Convert ConvTranspose. Its `output_shape` or `auto_pad` decides how much padding is cut off."""
    x, weights, rank = node[0], node[1], spatial_rank(node[0])
    window = attributes.to_integers("kernel_shape", _window_of(node, x, weights), 1, rank)
    strides, dilations, extra = (
        list(attributes.to_integers(name, node.attribute(name) or least, least, rank))
        for name, least in (("strides", 1), ("dilations", 1), ("output_padding", 0))
    )
    pads = attributes.to_integers("pads", node.attribute("pads") or 0, 0, 2 * rank)
    padding = list(zip(pads[:rank], pads[rank:], strict=True))
    mode = node.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "")
    wanted = node.attribute("output_shape", [])[-rank:]
    for axis, extent in enumerate(x.shape[2:] if wanted or mode.startswith("SAME") else ()):
        whole = (extent - 1) * strides[axis] + (window[axis] - 1) * dilations[axis] + 1 + extra[axis]
        length = (
            attributes.to_integers("output_shape", wanted, 1, rank)[axis]
            if wanted
            else extent * strides[axis]
        )
        (total,) = static_sizes("with an output_shape, the padding", [whole - length])
        extra[axis] += max(-total, 0) if wanted else 0
        less, more = max(total, 0) // 2, (max(total, 0) + 1) // 2
        padding[axis] = (less, more) if mode == "SAME_UPPER" else (more, less)
    weights = emit.ensure_shape(weights, [*weights.shape[:2], *map(Size.of, window)])
    images = [emit.ensure_size(x, 1, weights.shape[0]), weights]
    if rank == 1:
        images = [emit.slice_axis(each, 2, None) for each in images]
        strides, dilations, extra, padding = [1, *strides], [1, *dilations], [0, *extra], [(0, 0), *padding]
    given = {"stride": strides, "dilation": dilations, "padding": padding, "output_padding": extra}
    y = emit.apply(f"conv_transpose{len(strides)}d", *images, groups=node.attribute("group"), **given)
    return _with_bias(emit, emit.slice_axis(y, 2, 0) if rank == 1 else y, node.optional(2))


def _average_pool(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    """Convert AveragePool.

    The IR's pool divides by the whole window. A window with places that do not count is then scaled up. The
    padding counts only under `count_include_pad`, and the overhang of `ceil_mode` never does.
    """
    axes = read_window_axes(node, node.attribute("kernel_shape"))
    counts_padding = node.flag("count_include_pad")
    y, factors = apply_window_op(emit, "avg_pool", [x], axes, 0), []
    for number, axis in enumerate(axes):
        before, after = (axis.before, axis.after - axis.overhang) if counts_padding else (ZERO, ZERO)
        if (axis.before, axis.after) != (before, after):
            at = axis.positions(emit)
            is_counted = emit.logical_and(emit.ge(at, -before), emit.lt(at, axis.extent + after))
            counted = emit.sum(emit.to(is_counted, I64), axis=1)
            factor = emit.div(axis.window, emit.to(emit.maximum(counted, 1), x.dtype))
            factors.append(emit.align_to_axis(factor, number, len(axes)))
    return emit.mul(y, functools.reduce(emit.mul, factors)) if factors else y


def _lp_pool(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    """Convert LpPool, with each window's sum computed as its average times its size."""
    axes = read_window_axes(node, node.attribute("kernel_shape"))
    terms = math.prod(axis.window for axis in axes)

    def window_sums(powers: Tensor) -> Tensor:
        return emit.mul(apply_window_op(emit, "avg_pool", [powers], axes, 0), terms)

    return lp_norm(emit, node, x, window_sums)


def _max_pool(emit: Emitter, node: Node) -> Sequence[Tensor | None]:
    """Convert MaxPool. Its optional second output is the index of each maximum in the flattened input."""
    x, axes = node[0], read_window_axes(node, node.attribute("kernel_shape"))
    by_columns = node.flag("storage_order")
    y = apply_window_op(emit, "max_pool", [x], axes, x.dtype.lowest)
    if not node.wants(1):
        return y, None
    at, image = _first_maxima(emit, x, y, axes), x.shape[2:]
    if by_columns:
        # Convert the positions from row-major to column-major order.
        strides = zip(image, dense_strides(image), dense_strides(image[::-1])[::-1], strict=True)
        terms = [emit.mul(emit.remainder(emit.div(at, old), size), new) for size, old, new in strides]
        at = functools.reduce(emit.add, terms)
    starts = emit.reshape(emit.arange(length=product(x.shape[:2]), step=product(image)), shape=x.shape[:2])
    return y, emit.add(at, emit.align_to_axis(starts, 0, len(x.shape)))


def _first_maxima(emit: Emitter, x: Tensor, y: Tensor, axes: Sequence[WindowAxis]) -> Tensor:
    """Return the row-major position, within its image, of the first maximum of each window.

    Each spatial axis is gathered into a [count, window] pair of axes. The result is the smallest position
    that is not padding, and whose element equals the maximum `y` or is NaN.
    """
    windows, tests, offsets = x, [], []
    for number, (axis, stride) in enumerate(zip(axes, dense_strides(x.shape[2:]), strict=True)):
        at = axis.positions(emit)
        inside = emit.minimum(emit.maximum(at, 0), axis.extent - 1)
        windows = emit.gather(windows, inside, axis=2 + 2 * number)
        tests.append(emit.align_to_axis(emit.eq(at, inside), 2 * number, 2 * len(axes)))
        offsets.append(emit.align_to_axis(emit.mul(at, stride), 2 * number, 2 * len(axes)))
    peaks = emit.slice(y, index=[FULL_SLICE, FULL_SLICE, *[FULL_SLICE, None] * len(axes)])
    found = functools.reduce(
        emit.logical_and, tests, emit.logical_or(emit.eq(windows, peaks), emit.isnan(windows))
    )
    candidates = emit.where(found, functools.reduce(emit.add, offsets), I64.highest)
    return emit.min(candidates, axis=list(range(3, len(windows.shape), 2)))


CONVERTERS: Mapping[str, Converter] = {
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "MaxPool": _max_pool,
    "AveragePool": float_converter(_average_pool),
    "LpPool": float_converter(_lp_pool),
}
