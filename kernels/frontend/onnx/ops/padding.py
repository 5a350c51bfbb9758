"""The converter for Pad, in all its modes. A negative width crops."""

from collections.abc import Mapping, Sequence

from kernels.frontend.onnx.emitter import Emitter
from kernels.frontend.onnx.node import Converter, Node
from kernels.frontend.onnx.tensors import KnownTensor, Tensor
from kernels.ir.attributes import normalise_axes
from kernels.ir.errors import GraphError
from kernels.ir.sizes import ZERO, Size, maximum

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
    widths = [(maximum(before, 0), maximum(after, 0)) for before, after in signed]
    fill = node.optional(2) or KnownTensor.scalar(node.attribute("value", 0), x.dtype)
    if mode == "constant":
        # Cropping comes last, since it may go past the input and into the other side's padding.
        return _crop(emit, pad_with_value(emit, x, widths, emit.reshape(fill, shape=[])), signed)
    x = _crop(emit, x, signed)
    for axis, pair in enumerate(widths):
        x = x if pair == (ZERO, ZERO) else _pad_by_gather(emit, x, axis, *pair, mode)
    return x


CONVERTERS: Mapping[str, Converter] = {"Pad": _pad}
