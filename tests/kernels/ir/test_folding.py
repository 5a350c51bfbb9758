"""The constant folder agrees with the reference, bit for bit, on each dtype's edge values."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import kernels
from kernels.ir.constants import numpy_dtype
from kernels.ir.dtypes import DTYPES
from kernels.ir.folding import fold
from kernels.ir.ops import OPS

ARITHMETIC = [each for each in DTYPES.values() if not each.is_storage]


def edge_values(dtype):
    own = numpy_dtype(dtype)
    if dtype.is_float:
        limits = ml_dtypes.finfo(own)
        sizes = [0, 0.5, 1, 1 + float(limits.eps), 2.5, 7, 257, limits.max, limits.smallest_subnormal, np.inf]
        return np.array([np.nan, *map(float, sizes), *(-float(size) for size in sizes)]).astype(own)
    numbers = (dtype.lowest, -7, -1, 0, 1, 2, 7, (1 << 24) + 257, dtype.highest)
    return np.array([number for number in numbers if dtype.lowest <= number <= dtype.highest], own)


def check_fold(call, **inputs):
    """Fold one call, assert that any result equals the reference's, and return whether it was folded."""
    names = {numpy_dtype(dtype): name for name, dtype in DTYPES.items()}
    lines = [f"{name}: {names[array.dtype]}{list(array.shape)}" for name, array in inputs.items()]
    graph = kernels.parse("\n".join([*lines, f"y = {call}", "return y"]))
    (instruction,) = graph.instructions
    folded = fold(instruction, [inputs[operand.name] for operand in instruction.operands])
    if folded is not None:
        expected = kernels.reference(graph, inputs)["y"]
        assert (folded.dtype, folded.shape) == (expected.dtype, expected.shape), call
        bits = f"u{folded.itemsize}"
        with np.errstate(invalid="ignore"):
            is_same = (folded.view(bits) == expected.view(bits)) | (
                (folded != folded) & (expected != expected)
            )
        assert is_same.all(), (call, inputs, folded[~is_same], expected[~is_same])
    return folded is not None


@pytest.mark.parametrize("dtype", ARITHMETIC, ids=str)
def test_exact_elementwise_ops(dtype):
    folded = set()
    for name, op in OPS.items():
        is_plain = op.family == "elementwise" and set(op.operands.values()) == {"data"} and not op.attributes
        if is_plain and dtype.kind in op.takes and not (op.ulps and dtype.is_float) and len(op.operands) < 3:
            grids = [grid.ravel() for grid in np.meshgrid(*[edge_values(dtype)] * len(op.operands))]
            inputs = dict(zip("ab", grids, strict=False))
            folded |= {name} if check_fold(f"{name}({', '.join(inputs)})", **inputs) else set()
    assert {"add", "mul", "maximum", "eq"} <= folded


@pytest.mark.parametrize("source", DTYPES.values(), ids=str)
def test_casts(source):
    pairs = itertools.product(DTYPES, edge_values(source))
    assert sum(check_fold(f"cast(x, {target})", x=np.array([value])) for target, value in pairs) > len(DTYPES)


@pytest.mark.parametrize("dtype", [each for each in ARITHMETIC if not each.is_float], ids=str)
def test_integer_reductions(dtype):
    x = np.resize(edge_values(dtype), (3, 7))
    for op in (op for op in ("sum", "prod", "max", "min") if dtype.kind in OPS[op].takes):
        assert check_fold(f"{op}(x, axis=1)", x=x)


def test_an_index_out_of_range_is_left_for_the_run_to_report():
    graph = kernels.parse("x: f32[3]\ni: i32[1]\ny = gather(x, i)\nreturn y")
    x = np.arange(3, dtype=np.float32)
    assert fold(graph.instructions[0], [x, np.int32([-3])]) == [0]
    assert fold(graph.instructions[0], [x, np.int32([3])]) is None
