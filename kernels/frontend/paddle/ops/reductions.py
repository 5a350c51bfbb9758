"""Converters for the ops that sum over axes: matrix products, reductions, softmax and normalisations."""

from collections.abc import Mapping, Sequence

from kernels.frontend.importing import layers
from kernels.frontend.importing.emitter import Emitter
from kernels.frontend.importing.tensors import KnownTensor, Tensor
from kernels.frontend.paddle.node import Converter, Node
from kernels.frontend.paddle.ops.elementwise import widened
from kernels.frontend.paddle.ops.images import channels_first
from kernels.ir.attributes import normalise_axis
from kernels.ir.dtypes import BOOL, F32, I32, I64
from kernels.ir.errors import UnsupportedError
from kernels.ir.sizes import ONE, Size, product


def _matmul(emit: Emitter, node: Node) -> Tensor:
    a, b = (
        layers.transpose_matrix(emit, node[position]) if node.attribute(name, False) else node[position]
        for position, name in enumerate(("transpose_x", "transpose_y"))
    )
    y, alpha = layers.multiply(emit, a, b, a.dtype), node.attribute("alpha", 1)
    return y if alpha == 1 else emit.mul(y, alpha)


def _matmul_with_flatten(emit: Emitter, node: Node) -> Tensor:
    """Convert the product of Paddle 1's fully connected layer, which first makes each operand a matrix."""
    x, y, rows, depth = (
        node[0],
        node[1],
        node.attribute("x_num_col_dims", 1),
        node.attribute("y_num_col_dims", 1),
    )
    a, b = (
        emit.reshape(each, shape=[product(each.shape[:cut]), product(each.shape[cut:])])
        for each, cut in ((x, rows), (y, depth))
    )
    return emit.reshape(layers.multiply(emit, a, b, a.dtype), shape=[*x.shape[:rows], *y.shape[depth:]])


def _reduction(op: str) -> Converter:
    """Make the converter for a reduction. No axes means all, and a sum of `bool` or `i32` is an `i64`."""

    def convert(emit: Emitter, node: Node) -> Tensor:
        x, axes = node[0], [] if node.attribute("reduce_all", False) else node.integers(1, "axis")
        if op == "sum":
            x = emit.to(x, node.dtype(I64 if x.dtype in (BOOL, I32) else x.dtype))
        return (
            emit.apply(op, x, axis=axes or None, keepdims=node.attribute("keepdim", False)) if x.shape else x
        )

    return convert


def _argmax(emit: Emitter, node: Node) -> Tensor:
    axis = None if node.attribute("flatten", False) else node.axis(1)
    return emit.to(
        emit.argmax(node[0], axis=axis, keepdims=node.attribute("keepdims", False)), node.dtype(I64)
    )


def _batch_norm(emit: Emitter, node: Node) -> Tensor:
    is_test = node.attribute("is_test") and not node.attribute("trainable_statistics", False)
    if not is_test and not node.attribute("use_global_stats", False):
        raise UnsupportedError("training mode is not supported. Call eval() before saving the model")
    x, mean, variance = node[0], node[1], node[2]
    scale, bias = (node.optional(n) or KnownTensor.scalar(default, F32) for n, default in ((3, 1), (4, 0)))
    axis = len(x.shape) - 1 if node.has_channels_last else 1
    return layers.batch_norm(emit, x, [scale, bias, mean, variance], axis, node.attribute("epsilon"))


def _scaled_and_shifted(emit: Emitter, node: Node, y: Tensor, shape: Sequence[Size]) -> Tensor:
    """Apply the optional scale and bias of a normalisation, which are flat, and stand for `shape`."""
    for op, given in (("mul", node.optional(1)), ("add", node.optional(2))):
        if given is not None:
            y = emit.apply(op, y, emit.reshape(emit.to(given, y.dtype), shape=shape))
    return y


def _layer_norm(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    first = normalise_axis(node.attribute("begin_norm_axis"), len(x.shape))
    y, _, _ = layers.standardise(emit, x, range(first, len(x.shape)), node.attribute("epsilon"))
    return _scaled_and_shifted(emit, node, y, x.shape[first:])


def _group_norm(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    """Convert group normalisation, or instance normalisation, in which each channel is a group."""
    groups = Size.of(node.attribute("groups", x.shape[1]))
    rows = emit.reshape(x, shape=[x.shape[0], groups, x.shape[1] // groups * product(x.shape[2:])])
    y, _, _ = layers.standardise(emit, rows, [2], node.attribute("epsilon"))
    return _scaled_and_shifted(
        emit, node, emit.reshape(y, shape=x.shape), [x.shape[1], *[ONE] * len(x.shape[2:])]
    )


CONVERTERS: Mapping[str, Converter] = {
    "matmul": _matmul,
    "matmul_with_flatten": _matmul_with_flatten,
    **{op: _reduction(op) for op in ("sum", "mean", "max", "min")},
    "mean_all": _reduction("mean"),
    "argmax": _argmax,
    "softmax": lambda emit, node: emit.softmax(node[0], axis=node.attribute("axis", -1)),
    "log_softmax": widened(lambda emit, node, x: layers.log_softmax(emit, x, [node.attribute("axis", -1)])),
    "batch_norm": _batch_norm,
    "layer_norm": widened(_layer_norm),
    **dict.fromkeys(("group_norm", "instance_norm"), channels_first(_group_norm)),
}
