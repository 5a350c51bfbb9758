"""Converters for the ops that make a tensor from attributes or sizes, or that only move elements."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from kernels.frontend.importing import movement
from kernels.frontend.importing.emitter import Emitter
from kernels.frontend.importing.errors import static_sizes
from kernels.frontend.importing.tensors import KnownTensor, Tensor
from kernels.frontend.paddle.node import Converter, Node
from kernels.ir.attributes import normalise_axes, normalise_axis
from kernels.ir.dtypes import F32, F64, I32, I64
from kernels.ir.errors import GraphError, UnsupportedError
from kernels.ir.sizes import ONE, ZERO, Size, product


def _full(emit: Emitter, node: Node) -> Tensor:
    value = node.optional(0)
    if value is None:
        number = node.attribute("value")
        value = KnownTensor.scalar(number, I64 if isinstance(number, int) else F64)
    return emit.broadcast(
        emit.reshape(emit.to(value, node.dtype(F32)), shape=[]), shape=node.sizes(1, "shape")
    )


def _flatten(emit: Emitter, node: Node) -> Tensor:
    shape = node[0].shape or (ONE,)
    first, last = (normalise_axis(node.attribute(name), len(shape)) for name in ("start_axis", "stop_axis"))
    return emit.reshape(node[0], shape=[*shape[:first], product(shape[first : last + 1]), *shape[last + 1 :]])


def _squeeze(emit: Emitter, node: Node) -> Tensor:
    """Convert squeeze, which leaves an axis alone unless its length is 1."""
    x = node[0]
    axes = normalise_axes(node.integers(1, "axis") or None, len(x.shape))
    lengths = static_sizes("what it squeezes", [x.shape[axis] for axis in axes])
    return movement.squeeze(
        emit, x, [axis for axis, length in zip(axes, lengths, strict=True) if length == 1]
    )


def _insert_axis(emit: Emitter, x: Tensor, axis: int) -> Tensor:
    return emit.slice_axis(x, normalise_axis(axis, len(x.shape) + 1), None)


def _unsqueeze(emit: Emitter, node: Node) -> Tensor:
    return functools.reduce(functools.partial(_insert_axis, emit), node.integers(1, "axis"), node[0])


def _stack(emit: Emitter, node: Node) -> Tensor:
    axis = node.attribute("axis")
    return movement.concat(emit, [_insert_axis(emit, each, axis) for each in node.tensors(0)], axis)


def _split(emit: Emitter, x: Tensor, axis: int, lengths: Sequence[Size], count: int) -> Sequence[Tensor]:
    """Split into `count` equal parts, or into parts of `lengths`, of which a -1 takes the rest."""
    axis = normalise_axis(axis, len(x.shape))
    rest = x.shape[axis] - sum((each for each in lengths if each != -ONE), ZERO)
    lengths = [rest if each == -ONE else each for each in lengths] or [rest // max(count, 1)] * count
    return movement.split(emit, x, axis, lengths)


def _slice(emit: Emitter, node: Node) -> Tensor:
    axes = node.attribute("axes")
    steps = node.integers(3, "strides") or [1] * len(axes)
    if any(step < 0 for step in steps):
        raise UnsupportedError("a negative stride is not supported")
    y = movement.slice_axes(emit, node[0], axes, node.sizes(1, "starts"), node.sizes(2, "ends"), steps)
    return movement.squeeze(emit, y, node.attribute("decrease_axis", []))


def _expand(emit: Emitter, node: Node) -> Tensor:
    """Convert expand, in whose shape a -1 keeps the input's size."""
    wanted = tuple(ONE if size == -ONE else size for size in node.sizes(1, "shape"))
    return movement.expand(emit, node[0], wanted)


def _assign_value(emit: Emitter, node: Node) -> Tensor:
    # A `.pdmodel` has an attribute for each dtype, such as `fp32_values`.
    values = [number for name, each in node.attributes.items() if name.endswith("values") for number in each]
    return emit.reshape(KnownTensor.of(values, node.dtype(F32)), shape=node.attribute("shape"))


def _pad(emit: Emitter, node: Node) -> Tensor:
    x, pads = node[0], list(map(Size.of, node.attribute("paddings")))
    if len(pads) != 2 * len(x.shape):
        raise GraphError(f"it has {len(pads)} widths for {len(x.shape)} axes")
    widths = list(zip(pads[::2], pads[1::2], strict=True))
    return movement.pad(emit, x, widths, "constant", emit.to(node.scalar(1, "pad_value"), x.dtype))


def _embedding(emit: Emitter, node: Node) -> Tensor:
    rows, padding = emit.gather(node[1], node[0]), node.attribute("padding_idx", -1)
    return rows if padding == -1 else emit.where(_insert_axis(emit, emit.eq(node[0], padding), -1), 0, rows)


CONVERTERS: Mapping[str, Converter] = {
    **dict.fromkeys(("full", "full_with_tensor"), _full),
    "full_int_array": lambda emit, node: KnownTensor.of(
        np.array(node.attribute("value"), np.int64), node.dtype(I64)
    ),
    "shape": lambda emit, node: KnownTensor.of(np.array(node[0].shape, object), I32),
    "shape64": lambda emit, node: KnownTensor.of(np.array(node[0].shape, object), I64),
    "reshape": lambda emit, node: movement.reshape_keeping_zeros(emit, node[0], node.sizes(1, "shape")),
    "flatten": _flatten,
    "squeeze": _squeeze,
    "unsqueeze": _unsqueeze,
    "transpose": lambda emit, node: emit.transpose(node[0], axes=node.attribute("perm")),
    "concat": lambda emit, node: movement.concat(emit, node.tensors(0), node.axis(1)),
    "stack": _stack,
    "split": lambda emit, node: _split(
        emit, node[0], node.axis(2), node.sizes(1, "sections"), node.output_count
    ),
    "split_with_num": lambda emit, node: _split(emit, node[0], node.axis(1), [], node.output_count),
    **dict.fromkeys(("slice", "strided_slice"), _slice),
    "expand": _expand,
    "assign_value": _assign_value,
    "pad": _pad,
    "embedding": _embedding,
}
