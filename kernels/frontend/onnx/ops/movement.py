"""Converters for the ops that slice, join, pad, reorder and repeat elements."""

from collections.abc import Mapping, Sequence

from kernels.frontend.importing import movement
from kernels.frontend.importing.emitter import Emitter
from kernels.frontend.importing.tensors import KnownTensor, Tensor
from kernels.frontend.onnx.node import Converter, Node
from kernels.ir.attributes import normalise_axes
from kernels.ir.errors import GraphError
from kernels.ir.sizes import ONE, ZERO, shape_text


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
    return movement.split(emit, x, axis, lengths)


def _slice(emit: Emitter, node: Node) -> Tensor:
    x, starts, ends = node[0], node.sizes("starts") or [], node.sizes("ends") or []
    axes = node.integers("axes") or list(range(len(starts)))
    steps = node.integers("steps") or [1] * len(starts)
    return movement.slice_axes(emit, x, axes, starts, ends, steps)


def _pad(emit: Emitter, node: Node) -> Tensor:
    x, pads, given = node[0], node.sizes("pads") or [], node.integers("axes")
    mode, rank = node.choice("mode", "constant", "reflect", "edge", "wrap"), len(x.shape)
    axes = range(rank) if given is None else given
    if len(pads) != 2 * len(normalise_axes(given, rank)):
        raise GraphError(f"it has {len(pads)} pads for {len(axes)} axes")
    # ONNX lists all the widths before the axes, and then all the widths after them.
    signed = [(ZERO, ZERO)] * rank
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        signed[axis] = before, after
    fill = node.optional(2) or KnownTensor.scalar(node.attribute("value", 0), x.dtype)
    return movement.pad(emit, x, signed, mode, fill)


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
    "Concat": lambda emit, node: movement.concat(emit, node.inputs, node.axis(default=1)),
    "Split": _split,
    "Slice": _slice,
    "Pad": _pad,
    "Tile": _tile,
}
