"""Converters for the matrix products, MatMul and Gemm."""

from collections.abc import Mapping

from kernels.frontend.importing.emitter import Emitter
from kernels.frontend.importing.layers import multiply, transpose_matrix
from kernels.frontend.importing.tensors import Tensor
from kernels.frontend.onnx.node import Converter, Node
from kernels.ir.dtypes import F64
from kernels.ir.errors import GraphError
from kernels.ir.sizes import shape_text


def _gemm(emit: Emitter, node: Node) -> Tensor:
    """Convert Gemm, which is alpha * (A @ B) + beta * C, with A and B optionally transposed."""
    a, b, c, dtype = node[0], node[1], node.optional(2), node[0].dtype
    alpha, beta = node.attribute("alpha"), node.attribute("beta")
    node.ignore("broadcast")
    if len(b.shape) != 2:
        raise GraphError(f"B must be a matrix, not of shape {shape_text(b.shape)}")
    a, b = (
        transpose_matrix(emit, x) if node.attribute(name) else x for x, name in ((a, "transA"), (b, "transB"))
    )
    # Integers are scaled in f64, unless both factors are whole numbers that their dtype can hold.
    stays_whole = all(factor.is_integer() and 0 <= factor <= dtype.highest for factor in (alpha, beta))
    compute_dtype = dtype.wide if dtype.is_float or stays_whole else F64

    def scaled(x: Tensor, factor: float) -> Tensor:
        return emit.to(x, compute_dtype) if factor == 1 else emit.mul(emit.to(x, compute_dtype), factor)

    y = scaled(multiply(emit, a, b, dtype.wide), alpha)
    return emit.to(emit.add(y, scaled(c, beta)) if c and beta else y, dtype)


CONVERTERS: Mapping[str, Converter] = {
    "MatMul": lambda emit, node: multiply(emit, node[0], node[1], node[0].dtype),
    "Gemm": _gemm,
}
