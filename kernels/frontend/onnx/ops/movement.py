"""Converters for the ops that slice, join, reorder and repeat elements."""

import itertools
from collections.abc import Mapping, Sequence

from kernels.frontend.onnx.emitter import FULL_SLICE, Emitter, simplest_size
from kernels.frontend.onnx.node import Converter, Node
from kernels.frontend.onnx.tensors import Tensor
from kernels.ir.attributes import normalise_axes, normalise_axis
from kernels.ir.errors import GraphError
from kernels.ir.sizes import ONE, ZERO, Size, maximum, shape_text

# Exporters write the largest 32-bit or 64-bit integer for "to the end".
_UNBOUNDED = 2**31 - 1


def _concat(emit: Emitter, node: Node) -> Tensor:
    axis, rank = node.axis(default=1), len(node[0].shape)
    if any(len(each.shape) != rank for each in node.inputs):
        raise GraphError("its inputs differ in rank")
    # Empty inputs are dropped, so that their other axes need not match.
    parts = [each for each in node.inputs if each.shape[axis] != ZERO] or [node[0]]
    common = [simplest_size(sizes) for sizes in zip(*(part.shape for part in parts), strict=True)]
    parts = [emit.ensure_shape(p, [*common[:axis], p.shape[axis], *common[axis + 1 :]]) for p in parts]
    return emit.concat(*parts, axis=axis)


def _split(emit: Emitter, node: Node) -> Sequence[Tensor]:
    x, axis, count = node[0], node.axis(default=0), len(node.outputs)
    lengths, stated, extent = node.sizes("split"), node.attribute("num_outputs"), x.shape[axis]
    if not lengths and stated is None:
        lengths = [extent // count] * count
    elif not lengths:
        # With `num_outputs` the split may be uneven, and the last part is the short one.
        lengths = [extent.ceil_divide(count)] * (count - 1)
        lengths.append(extent - sum(lengths, ZERO))
    if len(lengths) != count or stated not in (None, count) or any((n.constant or 0) < 0 for n in lengths):
        raise GraphError(f"an axis of {extent} cannot be split as {shape_text(lengths)} for {count} outputs")
    edges = [ZERO, *itertools.accumulate(lengths)]
    # This checks that the lengths add up to the axis.
    x = emit.ensure_size(x, axis, edges[-1])
    return [
        emit.ensure_size(emit.slice_axis(x, axis, (start, start + length, 1)), axis, length)
        for start, length in zip(edges, lengths, strict=False)
    ]


def _slice(emit: Emitter, node: Node) -> Tensor:
    x, starts, ends = node[0], node.sizes("starts") or [], node.sizes("ends") or []
    axes = node.integers("axes") or list(range(len(starts)))
    steps = node.integers("steps") or [1] * len(starts)
    if not len(starts) == len(ends) == len(normalise_axes(axes, len(x.shape))) == len(steps):
        raise GraphError("its starts, ends, axes and steps differ in length")
    index: list[object] = [FULL_SLICE] * len(x.shape)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        index[normalise_axis(axis, len(x.shape))] = _subscript(start, end, step, x.shape[axis])
    return emit.slice(x, index=index)


def _subscript(start: Size, end: Size, step: int, extent: Size) -> tuple[object, object, int]:
    """Convert one axis of a Slice to a (start, stop, step) triple.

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


def _tile(emit: Emitter, node: Node) -> Tensor:
    """Convert Tile one axis at a time: insert an axis, broadcast along it, and merge the two."""
    x, repeats = node[0], node.sizes("repeats") or []
    if len(repeats) != len(x.shape):
        raise GraphError(f"it has {len(repeats)} repeats for {len(x.shape)} axes")
    for axis, count in enumerate(repeats):
        before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        if size == ONE:
            x = emit.broadcast(x, shape=[*before, count, *after])
        elif count != ONE:
            x = emit.broadcast(emit.slice_axis(x, axis, None), shape=[*before, count, size, *after])
            x = emit.reshape(x, shape=[*before, count * size, *after])
    return x


CONVERTERS: Mapping[str, Converter] = {
    "Transpose": lambda emit, node: emit.transpose(node[0], axes=node.attribute("perm")),
    "Concat": _concat,
    "Split": _split,
    "Slice": _slice,
    "Tile": _tile,
}
