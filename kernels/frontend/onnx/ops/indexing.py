"""Converters for the gathers and scatters, and the other ops that pick elements by position."""

import functools
from collections.abc import Mapping, Sequence

from kernels.frontend.importing.emitter import FULL_SLICE, Emitter
from kernels.frontend.importing.errors import static_sizes
from kernels.frontend.importing.tensors import KnownTensor, Tensor
from kernels.frontend.onnx.node import Converter, Node
from kernels.frontend.onnx.tensors import dtype_from_onnx
from kernels.ir.attributes import normalise_axis
from kernels.ir.dtypes import I64
from kernels.ir.errors import GraphError
from kernels.ir.sizes import Shape, Size, dense_strides, product, shape_text


def _gather(emit: Emitter, node: Node) -> Tensor:
    x, indices, axis = node[0], node[1], node.axis()
    # A single known index is a plain subscript, which needs no index tensor.
    if isinstance(indices, KnownTensor) and indices.dtype.is_integer and indices.number is not None:
        return emit.slice(x, index=[*[FULL_SLICE] * axis, indices.number, *[None] * len(indices.shape)])
    return emit.gather(x, indices, axis=axis)


def _require_same_rank(x: Tensor, indices: Tensor) -> None:
    if len(x.shape) != len(indices.shape):
        raise GraphError(f"the indices {shape_text(indices.shape)} do not fit the data {shape_text(x.shape)}")


def _gather_elements(emit: Emitter, node: Node) -> Tensor:
    """Convert GatherElements, whose indices may cover only the start of the other axes."""
    x, indices, axis = node[0], node[1], node.axis()
    _require_same_rank(x, indices)
    for other, size in enumerate(indices.shape):
        if other != axis and size != x.shape[other]:
            x = emit.ensure_size(emit.slice_axis(x, other, (None, size, 1)), other, size)
    return emit.take_along_axis(x, indices, axis=axis)


def _counting(emit: Emitter, shape: Shape, axis: int) -> Tensor:
    """Return the positions along one axis of a shape, ready to broadcast to it."""
    return emit.align_to_axis(emit.arange(length=shape[axis]), axis, len(shape))


def _flat_positions(emit: Emitter, shape: Shape, coordinates: Sequence[Tensor]) -> Tensor:
    """Return row-major positions in a shape, from a coordinate for each axis, which may count from its end.

    A coordinate that is out of range gives a position that is too, and not one in the next row.
    """
    terms, tests = [], []
    for given, size, stride in zip(coordinates, shape, dense_strides(shape), strict=True):
        at = emit.to(given, I64)
        tests += [emit.ge(at, -size), emit.lt(at, size)]
        terms.append(emit.mul(emit.where(emit.lt(at, 0), emit.add(at, size), at), stride))
    return emit.where(
        functools.reduce(emit.logical_and, tests), functools.reduce(emit.add, terms), product(shape)
    )


def _rows_by_coordinates(
    emit: Emitter, x: Tensor, indices: Tensor, batch_axes: int = 0
) -> tuple[Tensor, Tensor]:
    """Return `x` with the axes that are indexed merged into one, and positions along that."""
    if not indices.shape:
        raise GraphError("its indices need a last axis, of coordinates")
    (count,), outer = static_sizes("the indices' last axis", indices.shape[-1:]), indices.shape[:-1]
    if not (0 <= batch_axes <= len(outer) and 0 < count <= len(x.shape) - batch_axes):
        raise GraphError(f"the indices {shape_text(indices.shape)} do not fit the data {shape_text(x.shape)}")
    x = emit.ensure_shape(x, [*outer[:batch_axes], *x.shape[batch_axes:]])
    coordinates = [_counting(emit, outer, axis) for axis in range(batch_axes)]
    coordinates += [emit.slice(indices, index=[..., number]) for number in range(count)]
    indexed, rest = x.shape[: len(coordinates)], x.shape[len(coordinates) :]
    return emit.reshape(x, shape=[product(indexed), *rest]), _flat_positions(emit, indexed, coordinates)


def _gather_nd(emit: Emitter, node: Node) -> Tensor:
    return emit.gather(*_rows_by_coordinates(emit, node[0], node[1], node.attribute("batch_dims", 0)))


def _scatter(emit: Emitter, node: Node, rows: Tensor, positions: Tensor, updates: Tensor) -> Tensor:
    """Scatter along the first axis of `rows`, with the node's reduction, and return the data's own shape."""
    reduction = node.choice("reduction", "none", "add", "max", "min")
    updates = emit.ensure_shape(updates, [*positions.shape, *rows.shape[1:]])
    if reduction in ("none", "add"):
        y = emit.scatter(rows, positions, updates, combine="add" if reduction == "add" else "set")
        return emit.reshape(y, shape=node[0].shape)
    # The last of equal indices wins, so put the elements in order, with the extreme or a NaN last.
    width, count = product(rows.shape[1:]), product(updates.shape)
    places = emit.add(emit.mul(emit.slice(positions, index=[..., None]), width), emit.arange(length=width))
    flat, places, updates = (
        emit.reshape(x, shape=[n])
        for x, n in ((rows, product(rows.shape)), (places, count), (updates, count))
    )
    reverse = emit.neg if updates.dtype.is_float else emit.bitwise_not
    order = emit.argsort(updates if reduction == "max" else reverse(updates))
    extremes = emit.scatter(flat, emit.gather(places, order), emit.gather(updates, order))
    return emit.reshape(emit.apply(f"{reduction}imum", flat, extremes), shape=node[0].shape)


def _scatter_nd(emit: Emitter, node: Node) -> Tensor:
    return _scatter(emit, node, *_rows_by_coordinates(emit, node[0], node[1]), node[2])


def _scatter_elements(emit: Emitter, node: Node) -> Tensor:
    x, indices, axis = node[0], node[1], node.axis()
    _require_same_rank(x, indices)
    coordinates = [
        indices if each == axis else _counting(emit, indices.shape, each) for each in range(len(x.shape))
    ]
    return _scatter(
        emit,
        node,
        emit.reshape(x, shape=[product(x.shape)]),
        _flat_positions(emit, x.shape, coordinates),
        node[2],
    )


def _tensor_scatter(emit: Emitter, node: Node) -> Tensor:
    """Convert TensorScatter, which writes each sequence's new entries into its cache from a position on."""
    cache, update, axis = node[0], node[1], node.axis()
    _require_same_rank(cache, update)
    written = update.shape[: axis + 1]
    *coordinates, steps = (_counting(emit, written, each) for each in range(len(written)))
    if starts := node.optional(2):
        steps = emit.add(steps, emit.align_to_axis(starts, 0, len(written)))
    if node.choice("mode", "linear", "circular") == "circular":
        steps = emit.remainder(steps, cache.shape[axis])
    indexed = cache.shape[: axis + 1]
    positions = emit.broadcast(_flat_positions(emit, indexed, [*coordinates, steps]), shape=written)
    return _scatter(
        emit, node, emit.reshape(cache, shape=[product(indexed), *cache.shape[axis + 1 :]]), positions, update
    )


def _one_hot(emit: Emitter, node: Node) -> Tensor:
    indices, values = emit.to(node[0], I64), emit.ensure_shape(node[2], [Size.of(2)])
    depth, axis = emit.to(node.known(1), I64), normalise_axis(node.attribute("axis"), len(indices.shape) + 1)
    if not isinstance(depth, KnownTensor) or len(depth.sizes) != 1:
        raise GraphError("its depth must be one whole number")
    if node.version >= 11:
        indices = emit.where(emit.lt(indices, 0), emit.add(indices, depth.sizes[0]), indices)
    classes = emit.align_to_axis(emit.arange(length=depth.sizes[0]), axis, len(indices.shape) + 1)
    is_hot = emit.eq(emit.slice_axis(indices, axis, None), classes)
    return emit.where(is_hot, emit.slice_axis(values, 0, 1), emit.slice_axis(values, 0, 0))


def _diagonals(emit: Emitter, x: Tensor) -> Tensor:
    """Return the diagonal of each element of a matrix: 0 for the main one, and 1 above that."""
    if len(x.shape) < 2:
        raise GraphError(f"it takes matrices, not {shape_text(x.shape)}")
    return emit.sub(emit.arange(length=x.shape[-1]), _counting(emit, x.shape[-2:], 0))


def _trilu(emit: Emitter, node: Node) -> Tensor:
    k = emit.reshape(node[1], shape=[]) if node.optional(1) else 0
    is_kept = emit.apply("ge" if node.flag("upper") else "le", _diagonals(emit, node[0]), k)
    return emit.where(is_kept, node[0], 0)


def _eye_like(emit: Emitter, node: Node) -> Tensor:
    code = node.attribute("dtype")
    return emit.to(
        emit.eq(_diagonals(emit, node[0]), node.attribute("k")),
        dtype_from_onnx(code) if code else node[0].dtype,
    )


def _reverse_sequence(emit: Emitter, node: Node) -> Tensor:
    x, time, batch = node[0], node.choice("time_axis", 0, 1), node.choice("batch_axis", 1, 0)
    if len(x.shape) < 2:
        raise GraphError("its input needs an axis of time and one of the batch")
    lengths = emit.align_to_axis(emit.ensure_shape(node[1], x.shape[batch : batch + 1]), batch, len(x.shape))
    steps = _counting(emit, x.shape, time)
    return emit.take_along_axis(
        x, emit.where(emit.lt(steps, lengths), emit.sub(emit.sub(lengths, 1), steps), steps), axis=time
    )


CONVERTERS: Mapping[str, Converter] = {
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "Scatter": _scatter_elements,
    "ScatterElements": _scatter_elements,
    "ScatterND": _scatter_nd,
    "TensorScatter": _tensor_scatter,
    "OneHot": _one_hot,
    "Trilu": _trilu,
    "EyeLike": _eye_like,
    "ReverseSequence": _reverse_sequence,
}
