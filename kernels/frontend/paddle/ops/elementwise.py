"""Converters for arithmetic, activations, casts and dropout."""

import functools
from collections.abc import Callable, Mapping

from kernels.frontend.importing import layers
from kernels.frontend.importing.emitter import Emitter
from kernels.frontend.importing.tensors import KnownTensor, Tensor
from kernels.frontend.paddle.node import Converter, Node
from kernels.ir.dtypes import F64
from kernels.ir.errors import UnsupportedError

_SAME_NAME = "abs ceil cos erf exp floor log reciprocal relu rsqrt sigmoid sin sqrt tanh"
_ARITHMETIC = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "floor_divide": "floor_div",
    "elementwise_pow": "pow",
    "maximum": "maximum",
    "minimum": "minimum",
}


def widened(formula: Callable[[Emitter, Node, Tensor], Tensor]) -> Converter:
    """Make a converter that gives `formula` the first input, a 16-bit float as f32, and rounds once."""
    return lambda emit, node: emit.to(formula(emit, node, emit.widen(node[0])), node[0].dtype)


def _unary(op: str) -> Converter:
    return lambda emit, node: emit.apply(op, node[0])


def _binary(op: str) -> Converter:
    """Make the converter for arithmetic. In a `.pdmodel`, the operand of lower rank starts at `axis`."""

    def convert(emit: Emitter, node: Node) -> Tensor:
        operands, axis = [node[0], node[1]], node.attribute("axis", -1)
        low, high = sorted(len(each.shape) for each in operands)
        if axis != -1 and low < high:
            if not 0 <= axis <= high - low:
                raise UnsupportedError(f"axis={axis} is not supported for operands of ranks {low} and {high}")
            operands = [emit.align_to_axis(each, axis, high) for each in operands]
        return emit.apply(op, *operands)

    return convert


def _number(emit: Emitter, node: Node, position: int, name: str, like: Tensor) -> Tensor:
    return emit.reshape(emit.to(node.scalar(position, name), like.dtype), shape=[])


def _scale(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    factor, bias = _number(emit, node, 1, "scale", x), node.attribute("bias")
    steps = [] if isinstance(factor, KnownTensor) and factor.number == 1 else [("mul", factor)]
    if bias:
        steps.insert(
            int(node.attribute("bias_after_scale", True)),
            ("add", emit.to(KnownTensor.scalar(bias, F64), x.dtype)),
        )
    for op, operand in steps:
        x = emit.apply(op, x, operand)
    return x


def _dropout(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    if not node.attribute("is_test"):
        raise UnsupportedError("training mode is not supported. Call eval() before saving the model")
    if node.choice("mode", "downgrade_in_infer", "upscale_in_train") == "upscale_in_train":
        return x
    return emit.mul(x, emit.sub(1, _number(emit, node, 2, "p", x)))


def _softplus(emit: Emitter, x: Tensor, beta: float, threshold: float) -> Tensor:
    scaled = emit.mul(x, beta)
    return emit.where(emit.gt(scaled, threshold), x, emit.div(layers.softplus(emit, scaled), beta))


def _hardswish(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    gate = emit.clip(emit.add(x, node.attribute("offset", 3)), 0, node.attribute("threshold", 6))
    return emit.div(emit.mul(x, gate), node.attribute("scale", 6))


def _silu(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    beta = node.attribute("beta", 1)
    return emit.mul(x, emit.sigmoid(x if beta == 1 else emit.mul(x, beta)))


def _prelu(emit: Emitter, node: Node) -> Tensor:
    x, slope = node[0], node[1]
    match node.choice("mode", "all", "channel", "element"):
        case "all":
            slope = emit.reshape(slope, shape=[])
        case "channel":
            slope = emit.reshape(slope, shape=[-1])
            slope = slope if node.has_channels_last else emit.align_to_axis(slope, 1, len(x.shape))
        case "element":
            slope = emit.reshape(slope, shape=x.shape[1:])
    return emit.where(emit.lt(x, 0), emit.mul(x, slope), x)


CONVERTERS: Mapping[str, Converter] = {
    **{name: _unary(name) for name in _SAME_NAME.split()},
    **{name: _binary(op) for name, op in _ARITHMETIC.items()},
    **dict.fromkeys(("assign", "share_data"), lambda emit, node: node[0]),
    "add_n": lambda emit, node: functools.reduce(emit.add, node.tensors(0)),
    "square": lambda emit, node: emit.mul(node[0], node[0]),
    "pow": widened(lambda emit, node, x: emit.pow(x, _number(emit, node, 1, "y", x))),
    "scale": widened(_scale),
    "clip": lambda emit, node: emit.clip(
        node[0], _number(emit, node, 1, "min", node[0]), _number(emit, node, 2, "max", node[0])
    ),
    "cast": lambda emit, node: emit.to(node[0], node.dtype(node[0].dtype)),
    "dropout": widened(_dropout),
    "relu6": lambda emit, node: emit.clip(node[0], 0, node.attribute("threshold", 6)),
    "hardtanh": lambda emit, node: emit.clip(node[0], node.attribute("t_min"), node.attribute("t_max")),
    "leaky_relu": lambda emit, node: emit.leaky_relu(node[0], alpha=node.attribute("negative_slope")),
    "prelu": _prelu,
    "gelu": lambda emit, node: emit.gelu(
        node[0], approximate="tanh" if node.attribute("approximate", False) else "none"
    ),
    "elu": widened(lambda emit, node, x: layers.elu(emit, x, node.attribute("alpha"))),
    "selu": widened(
        lambda emit, node, x: emit.mul(layers.elu(emit, x, node.attribute("alpha")), node.attribute("scale"))
    ),
    "softplus": widened(
        lambda emit, node, x: _softplus(emit, x, node.attribute("beta", 1), node.attribute("threshold", 20))
    ),
    "mish": widened(
        lambda emit, node, x: emit.mul(x, emit.tanh(_softplus(emit, x, 1, node.attribute("lambda"))))
    ),
    "softsign": widened(lambda emit, node, x: emit.div(x, emit.add(emit.abs(x), 1))),
    "hardsigmoid": widened(
        lambda emit, node, x: layers.hard_sigmoid(emit, x, node.attribute("slope"), node.attribute("offset"))
    ),
    "hardswish": widened(_hardswish),
    **dict.fromkeys(("silu", "swish"), widened(_silu)),
}
