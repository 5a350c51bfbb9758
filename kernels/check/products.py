"""Matrix products and convolutions."""

import math
from collections.abc import Callable

import numpy as np

from kernels.check.movement import sliding_windows
from kernels.ir.binding import Array
from kernels.ir.dtypes import F32, F64, DType
from kernels.ir.graph import Instruction
from kernels.ir.ops import CONVOLUTIONS

# The ops that are sums of products. Throughout the checker, a "product" is one of these, and not `prod`.
PRODUCTS = ("matmul", *CONVOLUTIONS)


def accumulator_dtype(instruction: Instruction) -> DType:
    """Return the dtype in which a sum or a matrix product accumulates: f32 at least, for floats."""
    dtype = instruction.result.dtype
    if not dtype.is_float:
        return dtype
    return F64 if F64 in (dtype, instruction.operands[0].dtype) else F32


def contraction_length(instruction: Instruction, a: Array, b: Array) -> int:
    """Return how many products each element of the result adds up: the K of a matrix product."""
    return int(a.shape[-1]) if instruction.op == "matmul" else math.prod(b.shape[1:])


def contract(
    instruction: Instruction, a: Array, b: Array, matmul: Callable[[Array, Array], Array] = np.matmul
) -> Array:
    """Return the matrix product or the convolution of `a` and `b`, in their own type.

    A convolution is lowered to one call of `matmul` (im2col).
    """
    if instruction.op == "matmul":
        # Adding 0 turns -0 into +0, as an accumulator that starts from +0 does.
        return np.asarray(matmul(a, b) + 0)
    groups, filters, length = (
        instruction.attributes["groups"],
        b.shape[0],
        contraction_length(instruction, a, b),
    )
    patches = sliding_windows(a, b.shape[2:], instruction.attributes, 0)
    images, _, *sides = patches.shape[: a.ndim]
    patches = patches.transpose(0, 1, *range(a.ndim, patches.ndim), *range(2, a.ndim))
    columns = patches.reshape(images, groups, length, math.prod(sides))
    result = matmul(b.reshape(groups, filters // groups, length), columns)
    return np.asarray(result.reshape(images, filters, *sides) + 0)
