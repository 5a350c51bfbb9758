"""Converters for Softmax, LogSoftmax, Hardmax and the normalisation layers."""

from collections.abc import Mapping, Sequence

from kernels.frontend.importing import layers
from kernels.frontend.importing.emitter import Emitter, unify_shapes
from kernels.frontend.importing.tensors import KnownTensor, Tensor
from kernels.frontend.onnx.node import Converter, Node
from kernels.frontend.onnx.ops.activations import float_converter
from kernels.frontend.onnx.ops.reductions import lp_norm
from kernels.frontend.onnx.tensors import dtype_from_onnx
from kernels.ir.attributes import to_integer
from kernels.ir.dtypes import F64
from kernels.ir.errors import GraphError, UnsupportedError
from kernels.ir.sizes import product


def _axes(node: Node) -> list[int]:
    """Return the axes that a softmax runs over. Before opset 13, they are `axis` and all later ones."""
    axis = node.axis()
    return [axis] if node.version >= 13 else list(range(axis, len(node[0].shape)))


def _hardmax(emit: Emitter, node: Node) -> Tensor:
    x, axes = node[0], _axes(node)
    row = [x.shape[axis] for axis in axes]
    if product(x.shape).constant == 0:
        return x
    positions = emit.align_to_axis(
        emit.reshape(emit.arange(length=product(row)), shape=row), axes[0], len(x.shape)
    )
    return emit.to(emit.eq(positions, emit.argmax(x, axis=axes, keepdims=True)), x.dtype)


def _layer_normalization(emit: Emitter, node: Node) -> Sequence[Tensor]:
    """Convert LayerNormalization.

    The IR's `layer_norm` covers the last axis alone. Other axes, a wider stash type and the optional outputs
    (the mean and the inverse standard deviation) need the formula written out.
    """
    x, epsilon, stash = node[0], node.attribute("epsilon"), dtype_from_onnx(node.attribute("stash_type"))
    axes = list(range(node.axis(), len(x.shape)))
    # The default bias is -0, because adding +0 would turn a result of -0 into +0.
    scale, bias = node[1], node.optional(2) or KnownTensor.scalar(-0.0, x.dtype)
    # The statistics are at least as precise as the stash type.
    compute_dtype = F64 if stash is F64 else x.dtype.wide
    if len(axes) == 1 and compute_dtype is x.dtype.wide and not any(node.outputs[1:]):
        operands = map(emit.ensure_shape, (x, scale, bias), unify_shapes([x.shape, scale.shape, bias.shape]))
        return [emit.layer_norm(*operands, epsilon=epsilon)]
    y, mean, deviation = layers.standardise(emit, emit.to(x, compute_dtype), axes, epsilon)
    y = emit.add(emit.mul(y, emit.to(scale, compute_dtype)), emit.to(bias, compute_dtype))
    return emit.to(y, x.dtype), emit.to(mean, stash), emit.to(emit.reciprocal(deviation), stash)


def _batch_normalization(emit: Emitter, node: Node) -> Tensor:
    if node.flag("training_mode") or any(node.outputs[1:]) or (node.version < 7 and not node.flag("is_test")):
        raise UnsupportedError("training mode is not supported. Export the model for inference")
    # These attributes say how training gathers statistics. The statistics' shape shows where they apply.
    node.ignore("momentum", "spatial")
    return layers.batch_norm(emit, node[0], node.inputs[1:], 1, node.attribute("epsilon"))


def _instance_normalization(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    scale, bias = (emit.align_to_axis(emit.to(node[n], x.dtype), 1, len(x.shape)) for n in (1, 2))
    y, _, _ = layers.standardise(emit, x, range(2, len(x.shape)), node.attribute("epsilon"))
    return emit.add(emit.mul(y, scale), bias)


def _lp_normalization(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    norm = lp_norm(emit, node, x, lambda terms: emit.sum(terms, axis=node.axis(), keepdims=True))
    return emit.where(emit.eq(norm, 0), 0, emit.div(x, norm))


def _lrn(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    """Convert LRN, with the mean of the squares as an average pool that slides along the channels."""
    size = to_integer("size", node.attribute("size"), 1)
    if len(x.shape) < 2:
        raise GraphError("its input needs an axis of channels")
    rows = emit.reshape(x, shape=[x.shape[0], 1, x.shape[1], product(x.shape[2:])])
    padding = [[(size - 1) // 2, size // 2], 0]
    mean = emit.avg_pool2d(emit.mul(rows, rows), window=[size, 1], stride=1, padding=padding)
    base = emit.add(emit.mul(mean, node.attribute("alpha")), node.attribute("bias"))
    return emit.reshape(emit.div(rows, emit.pow(base, node.attribute("beta"))), shape=x.shape)


CONVERTERS: Mapping[str, Converter] = {
    "Softmax": lambda emit, node: emit.softmax(node[0], axis=_axes(node)),
    "LogSoftmax": float_converter(lambda emit, node, x: layers.log_softmax(emit, x, _axes(node))),
    "Hardmax": _hardmax,
    "LayerNormalization": _layer_normalization,
    "BatchNormalization": _batch_normalization,
    "InstanceNormalization": float_converter(_instance_normalization),
    "LpNormalization": float_converter(_lp_normalization),
    "LRN": float_converter(_lrn),
}
