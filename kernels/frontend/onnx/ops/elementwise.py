"""Converters for arithmetic, comparisons, logic, bitwise ops, casts, Identity and Dropout."""

import functools
from collections.abc import Mapping, Sequence

from kernels.frontend.importing.emitter import Emitter
from kernels.frontend.importing.tensors import KnownTensor, Tensor
from kernels.frontend.onnx.node import Converter, Node
from kernels.frontend.onnx.tensors import dtype_from_onnx
from kernels.ir.dtypes import BOOL, F32, F64, I64, U8, DType
from kernels.ir.errors import GraphError, UnsupportedError

# The ops whose IR name is their ONNX name in lower case.
_SAME_NAME = (
    "Abs Neg Sign Reciprocal Sqrt Exp Expm1 Log Log1p Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh"
    " Atanh Erf Floor Ceil Round IsNaN Add Sub Mul Div Where"
)
_RENAMED = {
    "Equal": "eq",
    "Less": "lt",
    "LessOrEqual": "le",
    "Greater": "gt",
    "GreaterOrEqual": "ge",
    **{name: f"logical_{name.lower()}" for name in ("And", "Or", "Xor", "Not")},
    **{f"Bitwise{name}": f"bitwise_{name.lower()}" for name in ("And", "Or", "Xor", "Not")},
}


def _direct(op: str) -> Converter:
    """Make a converter that applies one IR op to the node's inputs."""

    def convert(emit: Emitter, node: Node) -> Tensor:
        # Before opset 7, a node had to ask for broadcasting. Without an `axis`, that means NumPy's rules.
        node.ignore("broadcast")
        return emit.apply(op, *node.inputs)

    return convert


def _chained(op: str) -> Converter:
    """Make a converter that combines any number of inputs with a binary IR op, from left to right."""
    return lambda emit, node: functools.reduce(getattr(emit, op), node.inputs)


def _total(emit: Emitter, node: Node) -> Tensor:
    """Add up the inputs, in f32 if they are 16-bit floats."""
    return functools.reduce(emit.add, map(emit.widen, node.inputs))


def _sum(emit: Emitter, node: Node) -> Tensor:
    return emit.to(_total(emit, node), node[0].dtype)


def _mean(emit: Emitter, node: Node) -> Tensor:
    return emit.to(emit.div(_total(emit, node), len(node.inputs)), node[0].dtype)


def _pow(emit: Emitter, node: Node) -> Tensor:
    """Convert Pow, whose exponent may have any dtype. The result has the dtype of the base."""
    node.ignore("broadcast")
    x, y = node.inputs
    # An exponent with more axes than the base would change the result's shape, so it is no plain number.
    number = y.number if isinstance(y, KnownTensor) and len(y.shape) <= len(x.shape) else None
    if number == 2:
        return emit.mul(x, x)
    if x.dtype is y.dtype:
        return emit.pow(x, y)
    # The IR needs one dtype, so choose one that is wide enough for both operands.
    if x.dtype.is_integer and y.dtype.is_integer:
        compute_dtype = I64
    elif x.dtype.wide is F32 and (y.dtype.wide is F32 or (isinstance(number, int) and abs(number) < 2**24)):
        compute_dtype = F32
    else:
        compute_dtype = F64
    return emit.to(emit.pow(emit.to(x, compute_dtype), emit.to(y, compute_dtype)), x.dtype)


def _is_inf(emit: Emitter, node: Node) -> Tensor:
    x, positive, negative = node[0], node.flag("detect_positive"), node.flag("detect_negative")
    if positive != negative:
        return emit.eq(x, float("inf" if positive else "-inf"))
    return emit.isinf(x) if positive else emit.broadcast(KnownTensor.scalar(False, BOOL), shape=x.shape)


def _clip(emit: Emitter, node: Node) -> Tensor:
    x = node[0]
    if node.version < 11:
        low, high = node.attribute("min"), node.attribute("max")
    else:
        low, high = (each and emit.reshape(each, shape=[]) for each in (node.optional(1), node.optional(2)))
    if low is not None and high is not None:
        # `maximum` and `minimum` can be folded, and `clip` cannot.
        return (
            emit.minimum(emit.maximum(x, low), high)
            if isinstance(x, KnownTensor)
            else emit.clip(x, low, high)
        )
    x = x if low is None else emit.maximum(x, low)
    return x if high is None else emit.minimum(x, high)


def saturating_cast(emit: Emitter, x: Tensor, dtype: DType) -> Tensor:
    """Cast, and turn a number that is too large for an 8-bit float into its largest."""
    if dtype.is_float and dtype.bits == 8 and x.dtype is not dtype:
        wide = emit.to(x, x.dtype.wide if x.dtype.is_float else F32)
        x = emit.minimum(emit.maximum(wide, -dtype.largest), dtype.largest)
    return emit.to(x, dtype)


def _cast(emit: Emitter, node: Node) -> Tensor:
    # It affects only a dtype that is not supported.
    node.ignore("round_mode")
    # CastLike takes its dtype from a second input.
    x, like = node[0], node.optional(1)
    dtype = like.dtype if like else dtype_from_onnx(node.attribute("to"))
    if x.dtype.is_float and dtype.is_integer and dtype.is_storage:
        x = emit.to(x, I64)  # ONNX keeps the low bits, where our cast would saturate.
    return saturating_cast(emit, x, dtype) if node.attribute("saturate", 1) else emit.to(x, dtype)


def _bit_cast(emit: Emitter, node: Node) -> Tensor:
    x, dtype = node[0], dtype_from_onnx(node.attribute("to"))
    if x.dtype.bits != dtype.bits:
        raise GraphError(f"{x.dtype} and {dtype} differ in width")
    bits = emit.bitcast(emit.to(x, U8) if x.dtype is BOOL else x, dtype=U8 if dtype is BOOL else dtype)
    return emit.to(bits, dtype)


def _dropout(emit: Emitter, node: Node) -> Sequence[Tensor | None]:
    """Convert Dropout for inference: the input is unchanged, and the mask keeps everything."""
    x, ratio = node[0], node.attribute("ratio", 0.5)
    node.ignore("seed")
    trains = not node.flag("is_test") if node.version < 7 else node.optional(2) and node.known(2).number != 0
    if trains and (node.known(1).number if node.optional(1) else ratio) != 0:
        raise UnsupportedError("training mode is not supported. Export the model for inference")
    # Before opset 10, the mask has the dtype of the input.
    kept = KnownTensor.scalar(True, BOOL) if node.version >= 10 else KnownTensor.scalar(1, x.dtype)
    return x, emit.broadcast(kept, shape=x.shape) if node.wants(1) else None


CONVERTERS: Mapping[str, Converter] = {
    **{name: _direct(name.lower()) for name in _SAME_NAME.split()},
    **{name: _direct(op) for name, op in _RENAMED.items()},
    "Max": _chained("maximum"),
    "Min": _chained("minimum"),
    "Sum": _sum,
    "Mean": _mean,
    "Pow": _pow,
    "Mod": lambda emit, node: emit.apply("fmod" if node.flag("fmod") else "remainder", *node.inputs),
    "BitShift": lambda emit, node: emit.apply(
        f"shift_{node.choice('direction', 'LEFT', 'RIGHT').lower()}", *node.inputs
    ),
    "IsInf": _is_inf,
    "Clip": _clip,
    "Cast": _cast,
    "CastLike": _cast,
    "BitCast": _bit_cast,
    "Identity": lambda emit, node: node[0],
    "Dropout": _dropout,
}
