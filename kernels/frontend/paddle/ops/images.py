"""Converters for the ops on images: convolutions, pools, interpolation, padding and shuffles."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

from kernels.frontend.importing import movement, windows
from kernels.frontend.importing.emitter import Emitter
from kernels.frontend.importing.errors import static_sizes
from kernels.frontend.importing.resizing import ResizedAxis, interpolate, scaled_size, take_nearest
from kernels.frontend.importing.tensors import KnownTensor, Tensor
from kernels.frontend.importing.windows import WindowAxis
from kernels.frontend.paddle.node import Converter, Node
from kernels.ir.attributes import to_integer, to_integers
from kernels.ir.dtypes import F32, F64, I64
from kernels.ir.errors import GraphError, UnsupportedError
from kernels.ir.sizes import ZERO, Size, product


def channels_first(formula: Callable[[Emitter, Node, Tensor], Tensor], widens: bool = True) -> Converter:
    """Make a converter that gives `formula` the first input with its channels on axis 1, whatever its layout.

    If it `widens`, a 16-bit float is given as f32, and the result is rounded once.
    """

    def convert(emit: Emitter, node: Node) -> Tensor:
        x, last = emit.widen(node[0]) if widens else node[0], len(node[0].shape) - 1
        if last < 1:
            raise GraphError("its input needs an axis of channels")
        if not node.has_channels_last:
            return emit.to(formula(emit, node, x), node[0].dtype)
        y = formula(emit, node, emit.transpose(x, axes=[0, last, *range(1, last)]))
        return emit.to(emit.transpose(y, axes=[0, *range(2, last + 1), 1]), node[0].dtype)

    return convert


def _window_axes(node: Node, x: Tensor, window: Sequence[int]) -> list[WindowAxis]:
    """Read the strides, dilations and padding. `paddings` has one number for each axis, or two."""
    rank, axes = windows.spatial_rank(x), []
    window = to_integers("the window", window, 1, rank)
    strides, dilations = (
        to_integers(name, node.attribute(name, 1), 1, rank) for name in ("strides", "dilations")
    )
    pads = node.attribute("paddings")
    pads = to_integers(
        "paddings", pads if len(pads) > rank else [each for each in pads for _ in range(2)], 0, 2 * rank
    )
    algorithm = node.choice("padding_algorithm", "EXPLICIT", "VALID", "SAME")
    for n, extent in enumerate(x.shape[2:]):
        before, after = map(Size.of, pads[2 * n : 2 * n + 2] if algorithm == "EXPLICIT" else (0, 0))
        axis = WindowAxis(extent, window[n], strides[n], dilations[n], before, after)
        if algorithm == "SAME":
            # Paddle drops the dilation here.
            axis = dataclasses.replace(axis, dilation=1).same_padded(more_after=True)
        axes.append(axis)
    return axes


def _convolution(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    axes = _window_axes(node, x, static_sizes("the weights' window", node[1].shape[2:]))
    return windows.convolve(emit, x, node[1], axes, node.attribute("groups"), x.dtype)


def _transposed_convolution(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    axes = _window_axes(node, x, static_sizes("the weights' window", node[1].shape[2:]))
    extra = node.attribute("output_padding", []) or 0
    if wanted := node.sizes(2, "output_size"):
        least = [(a.extent - 1) * a.stride + a.reach - a.before - a.after for a in axes]
        extra = static_sizes(
            "what output_size adds", [new - old for new, old in zip(wanted, least, strict=False)]
        )
    return emit.conv_transpose2d(
        emit.ensure_size(x, 1, node[1].shape[0]),
        node[1],
        stride=[axis.stride for axis in axes],
        dilation=[axis.dilation for axis in axes],
        padding=[static_sizes("its padding", [axis.before, axis.after]) for axis in axes],
        output_padding=extra,
        groups=node.attribute("groups"),
    )


def _pool(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    op = "max" if node.choice("pooling_type", "max", "avg") == "max" else "mean"
    window, is_adaptive = node.integers(1, "kernel_size"), node.attribute("adaptive", False)
    if node.attribute("global_pooling", False) or (is_adaptive and set(window) == {1}):
        return emit.apply(op, x, axis=list(range(2, len(x.shape))), keepdims=True)
    if is_adaptive:
        for axis, count in enumerate(to_integers("its output size", window, 1, windows.spatial_rank(x)), 2):
            x = _pool_into_bins(emit, op, x, axis, count)
        return x
    axes = _window_axes(node, x, window)
    if node.attribute("ceil_mode", False):
        axes = [axis.rounded_up(axis.stride - 1) for axis in axes]
    if op == "mean":
        # Where the padding counts, Paddle takes that after the input to be as wide as that before it.
        margins = [ZERO if node.attribute("exclusive", True) else axis.before for axis in axes]
        return windows.average_pool(emit, x, axes, [(each, each) for each in margins], empty_is_zero=False)
    y = windows.apply_window_op(emit, "max_pool", [x], axes, x.dtype.lowest)
    if any((axis.after.constant or 0) >= axis.reach for axis in axes):
        # A window may lie wholly beyond the input. Paddle's search starts from the lowest finite number.
        y = emit.maximum(y, -F32.largest)
    return y


def _pool_into_bins(emit: Emitter, op: str, x: Tensor, axis: int, count: int) -> Tensor:
    """Reduce an axis to `count` bins. They overlap where it does not divide evenly."""
    (length,) = static_sizes("the size of what it pools", [x.shape[axis]])
    if length % count == 0:
        bins = emit.reshape(x, shape=[*x.shape[:axis], count, length // count, *x.shape[axis + 1 :]])
        return emit.apply(op, bins, axis=axis + 1)
    bounds = [(n * length // count, -(-(n + 1) * length // count), 1) for n in range(count)]
    parts = [emit.apply(op, emit.slice_axis(x, axis, each), axis=axis, keepdims=True) for each in bounds]
    return emit.concat(*parts, axis=axis)


def _resized_axes(node: Node, x: Tensor) -> list[ResizedAxis]:
    """Read an interpolation's new sizes, or else work them out from its scales."""
    if len(x.shape) != 4:
        raise UnsupportedError(f"it is supported on images of rank 4, not {len(x.shape)}")
    old, new = x.shape[2:], node.sizes(2, "size") or node.sizes(1, "size")
    given = (
        [each for tensor in node.known(3, "scale") for each in tensor.array.flat]
        if node.optional(3)
        else node.attribute("scale", [])
    )
    scales = [float(each) for each in given * (2 if len(given) == 1 else 1) if each > 0]
    if not new:
        new = list(map(scaled_size, old, scales)) or [Size.of(node.attribute(f"out_{each}")) for each in "hw"]
    if len(new) != 2 or len(scales) not in (0, 2):
        raise GraphError("it takes a size or a scale for each of 2 axes")
    axes = map(ResizedAxis, (2, 3), old, new, scales or (None, None))
    return [] if tuple(new) == old else list(axes)


def _interpolation(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    is_nearest = node.choice("interp_method", "bilinear", "nearest") == "nearest"
    aligns_corners = node.attribute("align_corners")
    for axis in _resized_axes(node, x):
        # Paddle finds the positions in f32, and its rounding decides which element is nearest.
        old, new = (emit.to(KnownTensor.of(each, I64), F32) for each in (axis.old, axis.new))
        if aligns_corners:
            step = emit.div(emit.sub(old, 1), emit.maximum(emit.sub(new, 1), 1))
        else:
            step = emit.div(old, new) if axis.scale is None else KnownTensor.scalar(1 / axis.scale, F32)
        places = emit.to(emit.arange(length=axis.new), F32)
        if is_nearest:
            x = take_nearest(
                emit, x, axis, emit.mul(places, step), "round_prefer_ceil" if aligns_corners else "floor"
            )
            continue
        shift = 0 if aligns_corners or node.attribute("align_mode") else 0.5
        at = emit.where(emit.gt(new, 1), emit.sub(emit.mul(emit.add(places, shift), step), shift), 0)
        x = interpolate(emit, x, axis, emit.to(at, F64))
    return x


def _pad3d(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    """Convert pad3d, whose widths start at the last axis."""
    modes = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
    pads = node.sizes(1, "paddings")
    if (len(pads), len(x.shape)) != (6, 5):
        raise GraphError("it takes 6 widths, and an input of rank 5")
    widths = [(ZERO, ZERO), (ZERO, ZERO), *((pads[n], pads[n + 1]) for n in (4, 2, 0))]
    fill = emit.to(node.scalar(2, "pad_value"), x.dtype)
    return movement.pad(emit, x, widths, modes[node.choice("mode", *modes)], fill)


def _channel_shuffle(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    groups = to_integer("groups", node.attribute("groups"), 1)
    rows = emit.reshape(x, shape=[x.shape[0], groups, x.shape[1] // groups, product(x.shape[2:])])
    return emit.reshape(emit.transpose(rows, axes=[0, 2, 1, 3]), shape=x.shape)


def _pixel_shuffle(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    factor = to_integer("upscale_factor", node.attribute("upscale_factor"), 1)
    outer = [x.shape[0], x.shape[1] // factor**2]
    blocks = emit.transpose(
        emit.reshape(x, shape=[*outer, factor, factor, *x.shape[2:]]), axes=[0, 1, 4, 2, 5, 3]
    )
    return emit.reshape(blocks, shape=[*outer, *(size * factor for size in x.shape[2:])])


CONVERTERS: Mapping[str, Converter] = {
    "channel_shuffle": channels_first(_channel_shuffle, widens=False),
    "pixel_shuffle": channels_first(_pixel_shuffle, widens=False),
    **dict.fromkeys(("conv2d", "conv3d", "depthwise_conv2d"), channels_first(_convolution, widens=False)),
    **dict.fromkeys(
        ("conv2d_transpose", "depthwise_conv2d_transpose"),
        channels_first(_transposed_convolution, widens=False),
    ),
    **dict.fromkeys(("pool2d", "pool3d", "max_pool2d_with_index"), channels_first(_pool)),
    **dict.fromkeys(("nearest_interp", "bilinear_interp"), channels_first(_interpolation)),
    "pad3d": channels_first(_pad3d, widens=False),
}
