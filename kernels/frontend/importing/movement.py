"""Pads, joins, splits, slices and reshapes tensors, by the rules that the model formats share."""

import itertools
from collections.abc import Sequence

from kernels.frontend.importing.emitter import FULL_SLICE, Emitter, simplest_size, unify_shapes
from kernels.frontend.importing.tensors import KnownTensor, Tensor
from kernels.ir.attributes import normalise_axes, normalise_axis
from kernels.ir.errors import GraphError
from kernels.ir.shapes import broadcast_shapes
from kernels.ir.sizes import ONE, ZERO, Shape, Size, maximum, shape_text

# Exporters write the largest 32-bit or 64-bit integer for "to the end".
_UNBOUNDED = 2**31 - 1


# A (before, after) pair for each axis.
Widths = Sequence[tuple[Size, Size]]


def pad_with_value(emit: Emitter, x: Tensor, widths: Widths, fill: Tensor) -> Tensor:
    """Pad `x` with the scalar `fill`.

    The IR's `pad` takes only fixed numbers. If a width or the fill is not known until run time, the padding
    is broadcast and concatenated instead.
    """
    numbers = [[width.constant for width in pair] for pair in widths]
    if (
        isinstance(fill, KnownTensor)
        and fill.number is not None
        and not any(None in pair for pair in numbers)
    ):
        return emit.pad(x, widths=numbers, value=fill.number)
    for axis, pair in enumerate(widths):
        before, after = (
            [emit.broadcast(fill, shape=[*x.shape[:axis], width, *x.shape[axis + 1 :]])]
            if width != ZERO
            else []
            for width in pair
        )
        x = emit.concat(*before, x, *after, axis=axis)
    return x


def _pad_by_gather(emit: Emitter, x: Tensor, axis: int, before: Size, after: Size, mode: str) -> Tensor:
    """Pad one axis in the mode "edge", "wrap" or "reflect", by gathering each position's source element.

    The padding may be many times wider than the axis.
    """
    extent = x.shape[axis]
    if extent == ZERO:
        raise GraphError(f"an empty axis cannot be padded in the mode '{mode}'")
    at = emit.arange(length=before + extent + after, start=-before)
    if mode == "edge":
        at = emit.minimum(emit.maximum(at, 0), extent - 1)
    elif mode == "wrap":
        at = emit.remainder(at, extent)
    else:
        # Reflection is a triangle wave with a period of 2 * (extent - 1).
        at = emit.sub(extent - 1, emit.abs(emit.sub(emit.remainder(at, 2 * (extent - 1)), extent - 1)))
    return emit.gather(x, at, axis=axis)


def _crop(emit: Emitter, x: Tensor, widths: Widths) -> Tensor:
    """Remove the elements that negative widths crop. Positive widths are ignored."""
    for axis, (before, after) in enumerate(widths):
        start = maximum(-before, 0)
        length = x.shape[axis] - start - maximum(-after, 0)
        if (length.constant or 0) < 0:
            raise GraphError(f"its negative pads take more than all of axis {axis}")
        x = emit.ensure_size(emit.slice_axis(x, axis, (start, start + length, 1)), axis, length)
    return x


def pad(emit: Emitter, x: Tensor, signed: Widths, mode: str, fill: Tensor) -> Tensor:
    """Pad in the mode "constant", "edge", "wrap" or "reflect". A negative width crops."""
    widths = [(maximum(before, 0), maximum(after, 0)) for before, after in signed]
    if mode == "constant":
        # Cropping comes last, since it may go past the input and into the other side's padding.
        return _crop(emit, pad_with_value(emit, x, widths, emit.reshape(fill, shape=[])), signed)
    x = _crop(emit, x, signed)
    for axis, pair in enumerate(widths):
        x = x if pair == (ZERO, ZERO) else _pad_by_gather(emit, x, axis, *pair, mode)
    return x


def concat(emit: Emitter, inputs: Sequence[Tensor], axis: int) -> Tensor:
    """Join tensors along an axis, and take their other axes to be equal."""
    rank = len(inputs[0].shape)
    axis = normalise_axis(axis, rank)
    if any(len(each.shape) != rank for each in inputs):
        raise GraphError("its inputs differ in rank")
    # Empty inputs are dropped, so that their other axes need not match.
    parts = [each for each in inputs if each.shape[axis] != ZERO] or [inputs[0]]
    common = [simplest_size(sizes) for sizes in zip(*(part.shape for part in parts), strict=True)]
    parts = [emit.ensure_shape(p, [*common[:axis], p.shape[axis], *common[axis + 1 :]]) for p in parts]
    return emit.concat(*parts, axis=axis)


def split(emit: Emitter, x: Tensor, axis: int, lengths: Sequence[Size]) -> list[Tensor]:
    """Cut an axis into parts of the given lengths."""
    edges = [ZERO, *itertools.accumulate(lengths)]
    # This checks that the lengths add up to the axis.
    x = emit.ensure_size(x, axis, edges[-1])
    return [
        emit.ensure_size(emit.slice_axis(x, axis, (start, start + length, 1)), axis, length)
        for start, length in zip(edges, lengths, strict=False)
    ]


def slice_axes(
    emit: Emitter,
    x: Tensor,
    axes: Sequence[int],
    starts: Sequence[Size],
    ends: Sequence[Size],
    steps: Sequence[int],
) -> Tensor:
    """Slice some axes. A negative bound counts from the end, and one that is out of range is clamped."""
    if not len(starts) == len(ends) == len(normalise_axes(axes, len(x.shape))) == len(steps):
        raise GraphError("its starts, ends, axes and steps differ in length")
    index: list[object] = [FULL_SLICE] * len(x.shape)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        index[normalise_axis(axis, len(x.shape))] = _subscript(start, end, step, x.shape[axis])
    return emit.slice(x, index=index)


def _subscript(start: Size, end: Size, step: int, extent: Size) -> tuple[object, object, int]:
    """Convert one axis of a slice to a (start, stop, step) triple.

    A bound that reaches the end of the axis becomes None, which keeps the length's expression simple.
    """

    def clamp(bound: Size) -> Size:
        return bound if bound.constant is None else Size.of(max(-_UNBOUNDED, min(bound.constant, _UNBOUNDED)))

    start, end, last = clamp(start), clamp(end), Size.of(_UNBOUNDED if step > 0 else -_UNBOUNDED)
    if step < 0 and not (start + 1).never_negative:
        # Going backwards from before the first element, ONNX still takes that one, and Python does not.
        start = maximum(start, -extent) if start.constant is None else maximum(extent + start, 0)
    is_first = start == -last or start == (ZERO if step > 0 else -ONE)
    return None if is_first else start, None if end == last else end, max(-_UNBOUNDED, min(step, _UNBOUNDED))


def reshape_keeping_zeros(emit: Emitter, x: Tensor, shape: Sequence[Size]) -> Tensor:
    """Reshape, where a 0 stands for the input's size on that axis."""
    if ZERO in shape[len(x.shape) :]:
        raise GraphError(f"a 0 in {shape_text(shape)} stands for an axis that {shape_text(x.shape)} lacks")
    shape = [x.shape[axis] if size == ZERO else size for axis, size in enumerate(shape)]
    return emit.reshape(x, shape=shape)


def squeeze(emit: Emitter, x: Tensor, given: Sequence[int]) -> Tensor:
    """Remove some axes, which must have length 1."""
    axes = normalise_axes(given, len(x.shape))
    # This checks that the squeezed axes have length 1.
    x = emit.ensure_shape(x, [ONE if axis in axes else size for axis, size in enumerate(x.shape)])
    return emit.slice(x, index=[0 if axis in axes else FULL_SLICE for axis in range(len(x.shape))])


def expand(emit: Emitter, x: Tensor, shape: Shape) -> Tensor:
    """Broadcast both ways: a 1 in `shape` keeps the input's size."""
    own, wanted = unify_shapes([x.shape, shape])
    return emit.broadcast(emit.ensure_shape(x, own), shape=broadcast_shapes(own, wanted))
