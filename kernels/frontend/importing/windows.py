"""Writes convolutions and pools in IR ops. Inputs have a batch, channels and 1 to 3 spatial axes."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kernels.frontend.importing.emitter import Emitter
from kernels.frontend.importing.movement import Widths, pad_with_value
from kernels.frontend.importing.tensors import KnownTensor, Tensor
from kernels.ir.dtypes import I64, DType, Number
from kernels.ir.errors import UnsupportedError
from kernels.ir.sizes import ZERO, Size, maximum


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
    overhang: int = 0

    @property
    def reach(self) -> int:
        """The distance that a window covers, with the gaps that its dilation leaves."""
        return (self.window - 1) * self.dilation + 1

    def same_padded(self, more_after: bool) -> "WindowAxis":
        """Return the axis padded for ceil(extent / stride) windows. An odd element goes before or after."""
        total = maximum(
            (self.extent.ceil_divide(self.stride) - 1) * self.stride + self.reach - self.extent, 0
        )
        before = total // 2 if more_after else total - total // 2
        return dataclasses.replace(self, before=before, after=total - before)

    def rounded_up(self, overhang: int) -> "WindowAxis":
        """Return the axis with room for a last window that sticks out by at most `overhang`."""
        # A fixed extent needs only as much as its last window takes.
        if (last_start := (self.extent + self.before + self.after - self.reach).constant) is not None:
            overhang = -last_start % self.stride if -last_start % self.stride <= overhang else 0
        return dataclasses.replace(self, after=self.after + overhang, overhang=overhang)

    @property
    def count(self) -> Size:
        """The number of windows, which is the length of this axis in the output."""
        return (self.extent + self.before + self.after - self.reach) // self.stride + 1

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


def convolve(
    emit: Emitter, x: Tensor, weights: Tensor, axes: Sequence[WindowAxis], groups: int, dtype: DType
) -> Tensor:
    """Emit a convolution whose result has `dtype`."""
    weights = emit.ensure_shape(weights, [*weights.shape[:2], *(Size.of(axis.window) for axis in axes)])
    if None in (x.shape[1].constant, weights.shape[1].constant):
        x = emit.ensure_size(x, 1, weights.shape[1] * groups)
    return apply_window_op(emit, "conv", [x, weights], axes, 0, groups=groups, dtype=dtype)


def average_pool(
    emit: Emitter, x: Tensor, axes: Sequence[WindowAxis], margins: Widths, empty_is_zero: bool = True
) -> Tensor:
    """Emit the mean of the places that count in each window: the input's, and `margins` of its padding.

    The IR's pool divides by the whole window, so a window with other places is scaled up. Unless
    `empty_is_zero`, one that starts where the places end divides 0 by 0, and a later one by less than 0.
    """
    y, factors = apply_window_op(emit, "avg_pool", [x], axes, 0), []
    for number, (axis, (before, after)) in enumerate(zip(axes, margins, strict=True)):
        if (axis.before, axis.after) != (before, after):
            at = axis.positions(emit)
            is_counted = emit.logical_and(emit.ge(at, -before), emit.lt(at, axis.extent + after))
            counted = emit.sum(emit.to(is_counted, I64), axis=1)
            if empty_is_zero:
                counted = emit.maximum(counted, 1)
            else:
                counted = emit.minimum(counted, emit.sub(axis.extent + after, emit.slice_axis(at, 1, 0)))
            factor = emit.div(axis.window, emit.to(counted, x.dtype))
            factors.append(emit.align_to_axis(factor, number, len(axes)))
    return emit.mul(y, functools.reduce(emit.mul, factors)) if factors else y
