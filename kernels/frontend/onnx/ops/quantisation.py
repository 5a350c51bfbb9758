"""Converters for the quantisation ops. A quantised number stands for (x - zero_point) * scale."""

from collections.abc import Mapping

from kernels.frontend.importing.emitter import Emitter
from kernels.frontend.importing.layers import multiply
from kernels.frontend.importing.tensors import KnownTensor, Tensor
from kernels.frontend.onnx.node import Converter, Node
from kernels.frontend.onnx.ops.conv_pool import convolve
from kernels.frontend.onnx.ops.elementwise import saturating_cast
from kernels.frontend.onnx.tensors import dtype_from_onnx
from kernels.ir.attributes import normalise_axis
from kernels.ir.dtypes import F32, I16, I32, U8, DType
from kernels.ir.errors import GraphError
from kernels.ir.sizes import ONE, product


def _along(emit: Emitter, parameter: Tensor, x: Tensor, axis: int, block: int = 0) -> Tensor:
    """Return a scale or a zero point for all, each slice or each block, to broadcast to `x`."""
    if product(parameter.shape) == ONE:
        return emit.reshape(parameter, shape=[])
    axis = normalise_axis(axis, len(x.shape))
    if block:
        return emit.gather(parameter, emit.div(emit.arange(length=x.shape[axis]), block), axis=axis)
    return emit.align_to_axis(parameter, axis, len(x.shape)) if len(parameter.shape) == 1 else parameter


def _is_zero(zero_point: Tensor | None) -> bool:
    return zero_point is None or (
        isinstance(zero_point, KnownTensor) and not zero_point.array.astype(float).any()
    )


def _quantise(
    emit: Emitter, scaled: Tensor, zero_point: Tensor | None, dtype: DType, saturates: bool = True
) -> Tensor:
    """Round numbers that have been divided by their scale, to nearest even, and add the zero point."""
    y = emit.widen(scaled) if dtype.is_float else emit.round(emit.widen(scaled))
    if zero_point is not None and not _is_zero(zero_point):
        y = emit.add(y, emit.to(zero_point, y.dtype))
    return saturating_cast(emit, y, dtype) if saturates else emit.to(y, dtype)


def _parameters(emit: Emitter, node: Node) -> tuple[Tensor, Tensor | None]:
    """Return the scale and the zero point of a QuantizeLinear or a DequantizeLinear."""
    axis, block = node.attribute("axis", 1), node.attribute("block_size", 0)
    if block < 0:
        raise GraphError(f"block_size is {block}")
    zero_point = node.optional(2)
    return _along(emit, node[1], node[0], axis, block), zero_point and _along(
        emit, zero_point, node[0], axis, block
    )


def _quantize_linear(emit: Emitter, node: Node) -> Tensor:
    scale, zero_point = _parameters(emit, node)
    code, precision = node.attribute("output_dtype"), node.attribute("precision")
    dtype = dtype_from_onnx(code) if code else zero_point.dtype if zero_point else U8
    working = dtype_from_onnx(precision) if precision else scale.dtype if scale.dtype.is_float else F32
    scaled = emit.div(emit.to(node[0], working), emit.to(scale, working))
    return _quantise(emit, scaled, zero_point, dtype, bool(node.attribute("saturate", 1)))


def _dequantize_linear(emit: Emitter, node: Node) -> Tensor:
    scale, zero_point = _parameters(emit, node)
    x, code = emit.to(node[0], F32 if node[0].dtype.is_float else I32), node.attribute("output_dtype")
    if zero_point is not None and not _is_zero(zero_point):
        x = emit.sub(x, emit.to(zero_point, x.dtype))
    return emit.to(
        emit.mul(emit.to(x, F32), emit.to(scale, F32)), dtype_from_onnx(code) if code else scale.dtype
    )


def _centred(emit: Emitter, x: Tensor, zero_point: Tensor | None, axis: int) -> Tensor:
    """Subtract a factor's zero point, in a dtype that holds the difference."""
    if zero_point is None or _is_zero(zero_point):
        return x
    dtype = F32 if x.dtype.is_float else I16
    return emit.sub(emit.to(x, dtype), emit.to(_along(emit, zero_point, x, axis), dtype))


def _integer_product(
    emit: Emitter, a: Tensor, b: Tensor, a_zero: Tensor | None, b_zero: Tensor | None
) -> Tensor:
    return multiply(
        emit, _centred(emit, a, a_zero, -2), _centred(emit, b, b_zero, -1), F32 if a.dtype.is_float else I32
    )


def _integer_convolution(
    emit: Emitter, node: Node, x: Tensor, w: Tensor, x_zero: Tensor | None, w_zero: Tensor | None
) -> Tensor:
    return convolve(emit, node, _centred(emit, x, x_zero, 1), _centred(emit, w, w_zero, 0), I32)


def _requantise(emit: Emitter, node: Node, total: Tensor, axes: tuple[int, int]) -> Tensor:
    """Turn a product's sums into the node's output. Each factor's scales go along one of `axes`."""
    first, second = (
        _along(emit, emit.to(node[n], F32), total, axis) for n, axis in zip((1, 4), axes, strict=True)
    )
    scale, zero_point = (_along(emit, node[n], total, axes[0]) for n in (6, 7))
    factor = emit.div(emit.mul(first, second), emit.to(scale, F32))
    return _quantise(emit, emit.mul(emit.to(total, F32), factor), zero_point, zero_point.dtype)


def _qlinear_matmul(emit: Emitter, node: Node) -> Tensor:
    return _requantise(emit, node, _integer_product(emit, node[0], node[3], node[2], node[5]), (-2, -1))


def _qlinear_conv(emit: Emitter, node: Node) -> Tensor:
    total = _integer_convolution(emit, node, node[0], node[3], node[2], node[5])
    if bias := node.optional(8):
        total = emit.add(total, emit.align_to_axis(bias, 1, len(total.shape)))
    return _requantise(emit, node, total, (1, 1))


def _dynamic_quantize_linear(emit: Emitter, node: Node) -> list[Tensor]:
    """Convert DynamicQuantizeLinear. All zeros get a scale of 1, as in onnxruntime, and not one of 0."""
    low, high = emit.minimum(emit.min(node[0]), 0), emit.maximum(emit.max(node[0]), 0)
    scale = emit.where(emit.eq(low, high), 1, emit.div(emit.sub(high, low), U8.highest))
    zero_point = _quantise(emit, emit.neg(emit.div(low, scale)), None, U8)
    return [_quantise(emit, emit.div(node[0], scale), zero_point, U8), scale, zero_point]


CONVERTERS: Mapping[str, Converter] = {
    "QuantizeLinear": _quantize_linear,
    "DequantizeLinear": _dequantize_linear,
    "DynamicQuantizeLinear": _dynamic_quantize_linear,
    "MatMulInteger": lambda emit, node: _integer_product(
        emit, node[0], node[1], node.optional(2), node.optional(3)
    ),
    "ConvInteger": lambda emit, node: _integer_convolution(
        emit, node, node[0], node[1], node.optional(2), node.optional(3)
    ),
    "QLinearMatMul": _qlinear_matmul,
    "QLinearConv": _qlinear_conv,
}
