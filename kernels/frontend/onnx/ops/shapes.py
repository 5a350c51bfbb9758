"""Converters for the ops that make a tensor from attributes or sizes, or that only change its shape."""

import math
from collections.abc import Mapping

import numpy as np

from kernels.frontend.importing import movement
from kernels.frontend.importing.emitter import FULL_SLICE, Emitter
from kernels.frontend.importing.errors import static_sizes
from kernels.frontend.importing.tensors import KnownTensor, Tensor
from kernels.frontend.onnx.node import Converter, Node
from kernels.frontend.onnx.tensors import dtype_from_onnx, sparse_from_onnx, tensor_from_onnx
from kernels.ir.attributes import normalise_axes, normalise_axis
from kernels.ir.dtypes import F32, I64
from kernels.ir.errors import GraphError, UnsupportedError
from kernels.ir.sizes import ONE, maximum, product

_PLAIN_CONSTANTS = {"value_float": F32, "value_floats": F32, "value_int": I64, "value_ints": I64}


def _constant(emit: Emitter, node: Node) -> Tensor:
    if len(node.unread) != 1:
        raise GraphError("it must have exactly one attribute")
    (name,) = node.unread
    if name == "value":
        return tensor_from_onnx(node.attribute(name))
    if name == "sparse_value":
        return sparse_from_onnx(node.attribute(name))
    if name not in _PLAIN_CONSTANTS:
        raise UnsupportedError(f"the attribute '{name}' is not supported: only tensors of numbers are")
    return KnownTensor.of(node.attribute(name), _PLAIN_CONSTANTS[name])


def _constant_of_shape(emit: Emitter, node: Node) -> Tensor:
    given = node.attribute("value")
    fill = KnownTensor.scalar(0, F32) if given is None else tensor_from_onnx(given)
    return emit.broadcast(emit.reshape(fill, shape=[]), shape=node.sizes("input"))


def _shape(emit: Emitter, node: Node) -> Tensor:
    return KnownTensor.of(
        np.array(node[0].shape[node.attribute("start") : node.attribute("end")], object), I64
    )


def _range(emit: Emitter, node: Node) -> Tensor:
    """Convert Range. For integers, the start and the limit may be symbolic."""
    dtype, stash = node[0].dtype, node.attribute("stash_type")
    if any(each.dtype is not dtype or product(each.shape) != ONE for each in node.inputs):
        raise GraphError("it takes three scalars of one dtype")
    start, limit, delta = (node.known(position) for position in range(3))
    if delta.number == 0:
        raise GraphError("its delta is 0")
    if not dtype.is_float:
        (step,) = static_sizes("'delta'", delta.sizes)
        distance = (limit.sizes[0] - start.sizes[0]) * (1 if step > 0 else -1)
        length = maximum(distance, 0).ceil_divide(abs(step))
        return emit.to(emit.arange(length=length, start=start.sizes[0], step=step), dtype)
    first, last, stride = (float(each.array.flat[0]) for each in (start, limit, delta))
    if not math.isfinite(count := (last - first) / stride):
        raise GraphError(f"there is no end to the steps of {stride} from {first} to {last}")
    compute_dtype = dtype_from_onnx(stash) if stash and dtype.bytes == 2 else dtype.wide
    counts = emit.to(emit.arange(length=max(math.ceil(count), 0)), compute_dtype)
    return emit.to(emit.add(emit.mul(counts, stride), first), dtype)


def _reshape(emit: Emitter, node: Node) -> Tensor:
    """Convert Reshape. Unless `allowzero` is set, a 0 stands for the input's size on that axis."""
    x, shape = node[0], node.sizes("shape")
    if shape is not None and not node.flag("allowzero"):
        return movement.reshape_keeping_zeros(emit, x, shape)
    return emit.reshape(x, shape=shape)


def _flatten(emit: Emitter, node: Node) -> Tensor:
    shape, axis = node[0].shape, node.attribute("axis")
    axis = axis if axis == len(shape) else normalise_axis(axis, len(shape))
    return emit.reshape(node[0], shape=[product(shape[:axis]), product(shape[axis:])])


def _squeeze(emit: Emitter, node: Node) -> Tensor:
    x, given = node[0], node.integers("axes")
    if given is None:
        given = [
            n for n, size in enumerate(static_sizes("without axes, its input's shape", x.shape)) if size == 1
        ]
    return movement.squeeze(emit, x, given)


def _unsqueeze(emit: Emitter, node: Node) -> Tensor:
    given = node.integers("axes") or []
    rank = len(node[0].shape) + len(given)
    axes = normalise_axes(given, rank)
    return emit.slice(node[0], index=[None if axis in axes else FULL_SLICE for axis in range(rank)])


CONVERTERS: Mapping[str, Converter] = {
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Shape": _shape,
    "Size": lambda emit, node: KnownTensor.of(product(node[0].shape), I64),
    "Range": _range,
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Expand": lambda emit, node: movement.expand(emit, node[0], tuple(node.sizes("shape") or ())),
}
