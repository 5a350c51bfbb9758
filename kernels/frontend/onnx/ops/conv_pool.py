"""Converters for convolution and pooling, the ops that slide a window over an image.

Inputs have a batch axis, a channel axis and 1 to 3 spatial axes. `read_window_axes` resolves ONNX's
`auto_pad` and `ceil_mode` to explicit padding.
"""

import functools
import math
from collections.abc import Mapping, Sequence

from kernels.frontend.importing import windows
from kernels.frontend.importing.emitter import FULL_SLICE, Emitter
from kernels.frontend.importing.errors import static_sizes
from kernels.frontend.importing.tensors import Tensor
from kernels.frontend.importing.windows import WindowAxis, apply_window_op, spatial_rank
from kernels.frontend.onnx.node import Converter, Node
from kernels.frontend.onnx.ops.activations import float_converter
from kernels.frontend.onnx.ops.reductions import lp_norm
from kernels.ir import attributes
from kernels.ir.dtypes import I64, DType
from kernels.ir.errors import GraphError, UnsupportedError
from kernels.ir.sizes import ZERO, Size, dense_strides, product, shape_text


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
    for number, extent in enumerate(node[0].shape[2:]):
        widths = Size.of(pads[number]), Size.of(pads[rank + number])
        axis = WindowAxis(extent, window[number], strides[number], dilations[number], *widths)
        if mode.startswith("SAME"):
            axis = axis.same_padded(more_after=mode == "SAME_UPPER")
        elif rounds_up:
            # No window may start beyond the input.
            axis = axis.rounded_up(max(min(axis.stride - 1, axis.reach - 1 - pads[rank + number]), 0))
        axes.append(axis)
    return axes


def _window_of(node: Node, x: Tensor, weights: Tensor) -> Sequence[int]:
    if len(weights.shape) != len(x.shape):
        raise GraphError(
            f"the weights {shape_text(weights.shape)} do not fit the input {shape_text(x.shape)}"
        )
    return node.attribute("kernel_shape") or static_sizes("the weights' window", weights.shape[2:])


def convolve(emit: Emitter, node: Node, x: Tensor, weights: Tensor, dtype: DType) -> Tensor:
    """Emit a convolution with the node's attributes, whose result has `dtype`."""
    groups, axes = node.attribute("group"), read_window_axes(node, _window_of(node, x, weights))
    return windows.convolve(emit, x, weights, axes, groups, dtype)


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
    """Convert AveragePool. The padding counts under `count_include_pad`, and the overhang never does."""
    axes, counts_padding = (
        read_window_axes(node, node.attribute("kernel_shape")),
        node.flag("count_include_pad"),
    )
    margins = [(axis.before, axis.after - axis.overhang) if counts_padding else (ZERO, ZERO) for axis in axes]
    return windows.average_pool(emit, x, axes, margins)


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
    gathered, tests, offsets = x, [], []
    for number, (axis, stride) in enumerate(zip(axes, dense_strides(x.shape[2:]), strict=True)):
        at = axis.positions(emit)
        inside = emit.minimum(emit.maximum(at, 0), axis.extent - 1)
        gathered = emit.gather(gathered, inside, axis=2 + 2 * number)
        tests.append(emit.align_to_axis(emit.eq(at, inside), 2 * number, 2 * len(axes)))
        offsets.append(emit.align_to_axis(emit.mul(at, stride), 2 * number, 2 * len(axes)))
    peaks = emit.slice(y, index=[FULL_SLICE, FULL_SLICE, *[FULL_SLICE, None] * len(axes)])
    found = functools.reduce(
        emit.logical_and, tests, emit.logical_or(emit.eq(gathered, peaks), emit.isnan(gathered))
    )
    candidates = emit.where(found, functools.reduce(emit.add, offsets), I64.highest)
    return emit.min(candidates, axis=list(range(3, len(gathered.shape), 2)))


CONVERTERS: Mapping[str, Converter] = {
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "MaxPool": _max_pool,
    "AveragePool": float_converter(_average_pool),
    "LpPool": float_converter(_lp_pool),
}
