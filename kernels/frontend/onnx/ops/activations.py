"""Converters for activation functions.

An activation that takes several IR ops is computed in f32 for a 16-bit input, and rounded once at the end.
"""

from collections.abc import Callable, Mapping

from kernels.frontend.importing import layers
from kernels.frontend.importing.emitter import Emitter
from kernels.frontend.importing.tensors import Tensor
from kernels.frontend.onnx.node import Converter, Node
from kernels.ir.dtypes import F64


def float_converter(formula: Callable[[Emitter, Node, Tensor], Tensor]) -> Converter:
    """Make a converter that runs `formula` in f32 or f64, and casts the result to the input's dtype.

    `formula` gets the first input as its third argument: a 16-bit float as f32, and an integer as f64.
    """

    def convert(emit: Emitter, node: Node) -> Tensor:
        dtype = node[0].dtype
        return emit.to(formula(emit, node, emit.to(node[0], dtype.wide if dtype.is_float else F64)), dtype)

    return convert


def _elu(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    return layers.elu(emit, x, node.attribute("alpha"))


def _selu(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    return emit.mul(_elu(emit, node, x), node.attribute("gamma"))


def _celu(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    alpha = node.attribute("alpha")
    return emit.where(emit.lt(x, 0), emit.mul(emit.expm1(emit.div(x, alpha)), alpha), x)


def _hard_sigmoid(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    return layers.hard_sigmoid(emit, x, node.attribute("alpha"), node.attribute("beta"))


def _swish(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    alpha = node.attribute("alpha")
    return emit.mul(x, emit.sigmoid(x if alpha == 1 else emit.mul(x, alpha)))


def _shrink(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    bias, limit = node.attribute("bias"), node.attribute("lambd")
    above = emit.where(emit.gt(x, limit), emit.sub(x, bias), 0)
    return emit.where(emit.lt(x, -limit), emit.add(x, bias), above)


def _prelu(emit: Emitter, node: Node) -> Tensor:
    return emit.where(emit.lt(node[0], 0), emit.mul(*node.inputs), node[0])


CONVERTERS: Mapping[str, Converter] = {
    "Relu": lambda emit, node: emit.relu(node[0]),
    "Sigmoid": lambda emit, node: emit.sigmoid(node[0]),
    "LeakyRelu": lambda emit, node: emit.leaky_relu(node[0], alpha=node.attribute("alpha")),
    "Gelu": lambda emit, node: emit.gelu(node[0], approximate=node.choice("approximate", "none", "tanh")),
    "PRelu": _prelu,
    "Elu": float_converter(_elu),
    "Selu": float_converter(_selu),
    "Celu": float_converter(_celu),
    "HardSigmoid": float_converter(_hard_sigmoid),
    "HardSwish": float_converter(lambda emit, node, x: emit.mul(x, layers.hard_sigmoid(emit, x, 1 / 6, 0.5))),
    "Softplus": float_converter(lambda emit, node, x: layers.softplus(emit, x)),
    "Mish": float_converter(lambda emit, node, x: emit.mul(x, emit.tanh(layers.softplus(emit, x)))),
    "Softsign": float_converter(lambda emit, node, x: emit.div(x, emit.add(emit.abs(x), 1))),
    "Swish": float_converter(_swish),
    "Shrink": float_converter(_shrink),
    "ThresholdedRelu": float_converter(
        lambda emit, node, x: emit.where(emit.gt(x, node.attribute("alpha")), x, 0)
    ),
}
