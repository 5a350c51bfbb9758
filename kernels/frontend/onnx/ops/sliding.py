"""The geometry of a sliding window."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kernels.frontend.onnx.emitter import Emitter
from kernels.frontend.onnx.known import Known, Tensor
from kernels.frontend.onnx.node import Node
from kernels.frontend.onnx.ops.padding import filled
from kernels.ir import attributes
from kernels.ir.errors import UnsupportedError
from kernels.ir.graph import Number
from kernels.ir.sizes import ZERO, Size, maximum


@dataclass(frozen=True)
class Side:
    """How a window slides along one spatial axis.

    `extent` is the input's length, and `before` and `after` are the widths of its padding. `after` includes
    what `ceil_mode` adds for the last window.
    """

    extent: Size
    window: int
    stride: int
    dilation: int
    before: Size
    after: Size

    @property
    def count(self) -> Size:
        """The number of windows, which is the length of this axis in the output."""
        room = self.extent + self.before + self.after - (self.window - 1) * self.dilation - 1
        return room // self.stride + 1

    def positions(self, emit: Emitter) -> Tensor:
        """Return the input position of each element of each window, as a [count, window] tensor.

        Positions in the padding are negative, or at least `extent`.
        """
        starts = emit.arange(length=self.count, start=-self.before, step=self.stride)
        return emit.add(emit.placed(starts, 0, 2), emit.arange(length=self.window, step=self.dilation))


def spatial_rank(x: Tensor) -> int:
    """Return the number of axes after the batch and the channels, which must be 1 to 3."""
    if not 1 <= len(x.shape) - 2 <= 3:
        raise UnsupportedError(
            f"it is supported in 1 to 3 dimensions, not on an input of rank {len(x.shape)}"
        )
    return len(x.shape) - 2


def read_sides(node: Node, window: Sequence[int]) -> list[Side]:
    """Read a node's strides, dilations and padding for each spatial axis, given the window's size."""
    rank = spatial_rank(node[0])
    window = attributes.per_side("kernel_shape", window, 1, rank)
    strides, dilations = (
        attributes.per_side(name, node.attribute(name) or 1, 1, rank) for name in ("strides", "dilations")
    )
    pads = attributes.per_side("pads", node.attribute("pads") or 0, 0, 2 * rank)
    mode = node.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "") or "NOTSET"
    if mode != "NOTSET" and any(pads):
        raise UnsupportedError(f"pads are not supported together with auto_pad={mode!r}")
    rounds_up, sides = node.flag("ceil_mode"), []
    for side, extent in enumerate(node[0].shape[2:]):
        stride, reach = strides[side], (window[side] - 1) * dilations[side] + 1
        before, after = Size.of(pads[side]), Size.of(pads[rank + side])
        if mode.startswith("SAME"):
            # Pad for ceil(extent / stride) windows. An odd element goes after for UPPER, before for LOWER.
            total = maximum((extent.ceil_divide(stride) - 1) * stride + reach - extent, 0)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
            after = total - before
        elif rounds_up:
            # `ceil_mode` becomes extra padding at the end. No window may start beyond the input, and a
            # fixed extent needs only as much as its last window takes.
            overhang = max(min(stride - 1, reach - 1 - pads[rank + side]), 0)
            if (room := (extent + before + after - reach).constant) is not None:
                overhang = -room % stride if -room % stride <= overhang else 0
            after += overhang
        sides.append(Side(extent, window[side], stride, dilations[side], before, after))
    return sides


def slide(
    emit: Emitter, op: str, operands: Sequence[Tensor], sides: Sequence[Side], fill: Number, **more: Any
) -> Tensor:
    """Emit the 2D or 3D form of `op`, which is "conv", "max_pool" or "avg_pool".

    The IR has no 1D forms, so a 1D input gets an extra axis of length 1. Symbolic padding cannot be an
    attribute, so it is applied to the input first, with the value `fill`.
    """
    x, *weights = operands
    widths = [(side.before, side.after) for side in sides]
    padding: list[Any] = [[width.constant for width in pair] for pair in widths]
    if any(None in pair for pair in padding):
        x = filled(emit, x, [(ZERO, ZERO)] * 2 + widths, Known.scalar(fill, x.dtype))
        padding = [0] * len(sides)
    # A convolution's window is given by the shape of its weights.
    names = ("stride", "dilation") if weights else ("stride", "dilation", "window")
    per_axis = {name: [getattr(side, name) for side in sides] for name in names}
    if len(sides) > 1:
        return emit.apply(f"{op}{len(sides)}d", x, *weights, padding=padding, **per_axis, **more)
    per_axis = {name: [1, *numbers] for name, numbers in per_axis.items()}
    images = [emit.along(each, 2, None) for each in (x, *weights)]
    y = emit.apply(f"{op}2d", *images, padding=[0, *padding], **per_axis, **more)
    return emit.along(y, 2, 0)
