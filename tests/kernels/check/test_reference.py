"""The reference follows the number rules, as checked against values worked out separately."""

import math
import subprocess
import sys
from fractions import Fraction
from math import inf, nan

import numpy as np
import pytest

from kernels.check.reference.evaluation import reference
from kernels.ir.constants import numpy_dtype
from kernels.ir.dtypes import DTYPES
from kernels.ir.errors import GraphError
from kernels.ir.parser import parse


def run(expression, dtype="f32", **operands):
    """Evaluate `expression`. An operand is a list of `dtype`, or a (dtype, list) pair."""
    typed = {name: data if isinstance(data, tuple) else (dtype, data) for name, data in operands.items()}
    arrays = {name: np.array(data, numpy_dtype(DTYPES[of])) for name, (of, data) in typed.items()}
    inputs = "".join(f"{name}: {typed[name][0]}{list(x.shape) or ''}\n" for name, x in arrays.items())
    return reference(parse(f"{inputs}y = {expression}\nreturn y"), arrays)["y"]


def assert_gives(result, expected):
    """Compare as text, which tells the zeros apart and takes any NaN for any other."""
    kind = float if result.dtype.kind in "fV" else object
    assert str(result.astype(kind).tolist()) == str(np.array(expected, kind).tolist())


SIGNS = {"a": [7, -7, 7, -7, 5, -128], "b": [2, 2, -2, -2, 0, -1]}
ZEROS = {"a": [0.0, -0.0, -0.0, nan, 1], "b": [-0.0, 0.0, -0.0, 1, nan]}


@pytest.mark.parametrize(
    ("expression", "dtype", "operands", "expected"),
    [
        ("a / b", "i8", SIGNS, [3, -3, -3, 3, 0, -128]),
        ("a // b", "i8", SIGNS, [3, -4, -4, 3, 0, -128]),
        ("fmod(a, b)", "i8", SIGNS, [1, -1, 1, -1, 0, 0]),
        ("a % b", "i8", SIGNS, [1, 1, -1, -1, 0, 0]),
        ("a / b", "i64", {"a": [-(2**63), 2**63 - 1], "b": [-1, 3]}, [-(2**63), 3074457345618258602]),
        ("a / b", "u64", {"a": [2**64 - 1, 9], "b": [2, 0]}, [2**63 - 1, 0]),
        ("abs(a + 1)", "i8", {"a": [127, -6]}, [-128, 5]),
        ("-a", "u8", {"a": [0, 1]}, [0, 255]),
        ("a ** b", "i8", {"a": [2, 2, 1, -1, -1, 0, 0, 3], "b": [7, -1, -5, -3, -2, -1, 0, 5]},
         [-128, 0, 1, -1, 1, 0, 1, -13]),
        ("a << b", "i8", {"a": [1, 1, 1, -1], "b": [7, 8, -1, 1]}, [-128, 0, 0, -2]),
        ("a >> b", "i8", {"a": [-128, -128, -5, 127, 127], "b": [6, 8, -1, 8, -1]}, [-2, -1, -1, 0, 0]),
        ("a >> b", "u8", {"a": [255, 255, 255], "b": ("i64", [7, 257, -255])}, [1, 0, 0]),
        ("sum(a)", "i8", {"a": [100, 100]}, -56),
        ("prod(a)", "u8", {"a": [16, 17]}, 16),
        ("a @ a", "i8", {"a": [100, 100]}, 32),
        ("matmul(a, a, dtype=i32)", "i8", {"a": [100, -100]}, 20000),
        ("cast(a, u8)", "i32", {"a": [-1, 256, 300]}, [255, 0, 44]),
        ("a + b", "bool", {"a": [1, 1, 0], "b": [1, 0, 0]}, [True, True, False]),
        ("a * b", "bool", {"a": [1, 1, 0], "b": [1, 0, 0]}, [True, False, False]),
        ("floor(a)", "i64", {"a": [2**53 + 1]}, [2**53 + 1]),
    ],
)  # fmt: skip
def test_integers_wrap_and_never_trap(expression, dtype, operands, expected):
    assert_gives(run(expression, dtype, **operands), expected)


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64"])
@pytest.mark.parametrize(
    ("expression", "operands", "expected"),
    [
        ("maximum(a, b)", ZEROS, [0.0, 0.0, -0.0, nan, nan]),
        ("minimum(a, b)", ZEROS, [-0.0, -0.0, -0.0, nan, nan]),
        ("relu(a)", {"a": [-0.0, nan, -1, 9]}, [0.0, nan, 0.0, 9]),
        ("relu6(a)", {"a": [-0.0, nan, 2, 9]}, [0.0, nan, 2, 6]),
        ("clip(a, b, 1)", {"a": [nan, 0, 0, -0.0], "b": [0, nan, 3, 0]}, [nan, nan, 1, 0.0]),
        ("max(a, 1)", {"a": [[-0.0, 0.0], [0.0, -0.0], [-0.0, -1], [nan, 1]]}, [0.0, 0.0, -0.0, nan]),
        ("min(a, 1)", {"a": [[-0.0, 0.0], [0.0, -0.0], [0.0, 1], [1, nan]]}, [-0.0, -0.0, 0.0, nan]),
        ("argmax(a, 1)", {"a": [[1, 3, 3], [inf, nan, nan], [-0.0, 0.0, -1]]}, [1, 1, 0]),
        ("argmin(a, 1)", {"a": [[3, 1, 1], [-inf, 0, nan], [0.0, -0.0, 1]]}, [1, 2, 0]),
        ("round(a)", {"a": [0.5, 1.5, 2.5, -0.5]}, [0.0, 2, 2, -0.0]),
        ("sign(a)", {"a": [-0.0, -3, nan, inf]}, [0.0, -1, nan, 1]),
        ("sum(a)", {"a": [-0.0, -0.0]}, 0.0),
        ("a @ b", {"a": [-0.0], "b": [1]}, 0.0),
        ("a % b", {"a": [-7, 7, 4, 1], "b": [2, -2, -2, 0]}, [1, -1, -0.0, nan]),
        ("a // b", {"a": [-7, 1, -1], "b": [2, 0, inf]}, [-4, inf, -1]),
        ("a ** 0.5", {"a": [-0.0, -inf, 4]}, [0.0, inf, 2]),
        ("leaky_relu(a, 0.25)", {"a": [-2, -0.0, 3, nan]}, [-0.5, -0.0, 3, nan]),
        ("logical_not(a)", {"a": [-0.0, nan, 2]}, [True, False, False]),
        ("where(a, 1.0, 2.0)", {"a": [-0.0, nan]}, [2, 1]),
        ("cast(a, i8)", {"a": [-1.75, 1.75, 128, -200, inf, nan]}, [-1, 1, 127, -128, 127, 0]),
        ("cast(a, u64)", {"a": [-1, inf, 2]}, [0, 2**64 - 1, 2]),
        ("fma(a, b, -inf)", {"a": [2, inf], "b": [3, 1]}, [-inf, nan]),
        ("lgamma(a)", {"a": [-inf, 0, -2, 1]}, [inf, inf, inf, 0]),
        ("digamma(a)", {"a": [0.0, -0.0, -2, inf]}, [-inf, inf, nan, inf]),
        ("softmax(a)", {"a": [[1000, 1000, -inf], [-inf] * 3]}, [[0.5, 0.5, 0], [nan] * 3]),
        ("layer_norm(a, 2, 1, epsilon=0)", {"a": [[1, 3], [8, -8]]}, [[-1, 3], [3, -1]]),
    ],
)
def test_floats_keep_their_zeros_infinities_and_nans(dtype, expression, operands, expected):
    assert_gives(run(expression, dtype, **operands), expected)


@pytest.mark.parametrize(
    ("expression", "dtype", "operands", "expected"),
    [
        ("cast(a, f16)", "f64", {"a": [1 + 2**-11 + 2**-40, 1 + 2**-11]}, [1 + 2**-10, 1]),
        ("cast(a, bf16)", "f64", {"a": [1 + 2**-8 + 2**-40, 1 + 3 * 2**-8 - 2**-40]}, [1 + 2**-7] * 2),
        ("cast(a, bf16)", "f64", {"a": [1e300, -1e-300, 2**-134 + 2**-170]}, [inf, -0.0, 2**-133]),
        ("cast(a, bf16)", "i64", {"a": [2**62 + 2**54 + 1, -(2**63)]}, [2**62 + 2**55, -(2**63)]),
        ("cast(a, bf16)", "i32", {"a": [-(2**30 + 2**22 + 1)]}, [-(2**30 + 2**23)]),
        ("cast(a, f32)", "u64", {"a": [2**63 + 2**39 + 1]}, [2**63 + 2**40]),
        ("cast(a, f16)", "f32", {"a": [65519.996, 65520]}, [65504, inf]),
        ("cast(a, i64)", "f64", {"a": [2.0**63, 2.0**63 - 1024]}, [2**63 - 1, 2**63 - 1024]),
        (f"bf16({2**62 + 2**54 + 1})", "f32", {}, 2**62 + 2**55),
        (f"bf16({1 + 2**-8 + 2**-40})", "f32", {}, 1 + 2**-7),
        ("a + 1 + 1", "f16", {"a": [2048]}, [2048]),
        ("sum(a)", "f16", {"a": [2048, 1, 1]}, 2050),
        ("mean(a)", "f16", {"a": [60000, 60000]}, 60000),
        ("fma(a, a, -1)", "f32", {"a": [1 + 2**-12]}, [2**-11 + 2**-24]),
        ("fma(a, a, b)", "f32", {"a": [1 + 2**-12], "b": [2**-100]}, [1 + 2**-11 + 2**-23]),
        ("fma(a, a, -1)", "f64", {"a": [1 + 2**-27]}, [2**-26 + 2**-54]),
        ("fma(a, 2, -a)", "f64", {"a": [1.5e308]}, [1.5e308]),
        ("axpy(a, b, alpha=1.000244140625)", "f32", {"a": [-1], "b": [1 + 2**-12]}, [2**-11]),
        ("axpy(a, b, alpha=1.000244140625)", "f16", {"a": [-1], "b": [1]}, [2**-12]),
    ],
)
def test_each_op_rounds_once(expression, dtype, operands, expected):
    assert_gives(run(expression, dtype, **operands), expected)


def test_fma_in_f64_agrees_with_fractions_when_it_nearly_cancels():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 3000)) * 2.0 ** rng.integers(-520, 500, (2, 3000))
    c = -a * b * rng.choice([1, 1 + 2**-52, 2**-53, 2**53, -1e-40, 0], 3000)
    exact = [float(Fraction(x) * Fraction(y) + Fraction(z)) for x, y, z in zip(a, b, c, strict=True)]
    assert run("fma(a, b, c)", "f64", a=a, b=b, c=c).tolist() == exact


@pytest.mark.parametrize(
    ("expression", "x", "expected"),
    [
        *((f"{name}(x)", 0.3, getattr(math, name)(0.3)) for name in ("exp", "exp2", "expm1", "log", "log2")),
        *((f"{name}(x)", 0.3, getattr(math, name)(0.3)) for name in ("log10", "log1p", "sin", "cos", "tan")),
        *((f"{name}(x)", 0.3, getattr(math, name)(0.3)) for name in ("asin", "acos", "atan", "sinh", "cosh")),
        *(
            (f"{name}(x)", 0.3, getattr(math, name)(0.3))
            for name in ("tanh", "asinh", "atanh", "erf", "erfc")
        ),
        ("acosh(x)", 1.25, math.log(2)),
        ("rsqrt(x)", 16, 0.25),
        ("hypot(x, 4)", 3, 5),
        ("atan2(x, -1)", 1, 3 * math.pi / 4),
        ("lgamma(x)", 0.5, math.log(math.pi) / 2),
        ("lgamma(x)", 1e-320, -math.log(1e-320)),
        ("digamma(x)", 1, -np.euler_gamma),
        ("digamma(x)", -0.5, 2 - np.euler_gamma - math.log(4)),
        ("erfcx(x)", 1e10, 1e-10 / math.sqrt(math.pi)),
        ("sigmoid(x)", -720, math.exp(-720)),
        ("gelu(x)", -10, -7.619853024160527e-23),
        ("gelu(x, 'tanh')", 1, 0.5 + math.tanh(math.sqrt(2 / math.pi) * 1.044715) / 2),
    ],
)
def test_functions_give_known_values(expression, x, expected):
    assert run(expression, "f64", x=x) == pytest.approx(expected, rel=1e-13, abs=0)


GRID = [[1, 2, 3], [4, 5, 6], [7, 8, 9]]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("x[::-2, 1]", [8, 2]),
        ("reshape(transpose(x), [-1])[:4]", [1, 4, 7, 2]),
        ("concat([x[0], x[2, 1:]])", [1, 2, 3, 8, 9]),
        ("pad(x[0], [[2, 1]], value=-1)", [-1, -1, 1, 2, 3, -1]),
        ("gather(x, -1, axis=1)", [3, 6, 9]),
        ("segment_sum(x, [2, 0, 2])", [[2, 0, 4], [5, 0, 10], [8, 0, 16]]),
        ("argmax(x[None, :, ::-1], [1, 2])", [6]),
        ("max_pool2d(-x[None, None], 2, padding=1)[0, 0]", [[-1, -2], [-4, -5]]),
        ("avg_pool2d(x[None, None], 2, padding=1)[0, 0]", [[0.25, 1.25], [2.75, 7]]),
        ("conv2d(x[None, None], x[None, None, :2, :2], stride=2, padding=1)[0, 0]", [[5, 23], [43, 94]]),
        ("conv2d(x[None, None], x[None, None, :2, :2], dilation=2)[0, 0]", [[80]]),
        ("conv2d(x[None, :, None], x[:, :1, None, None], groups=3)[0, :, 0, 1]", [2, 20, 56]),
        ("sum(x[:0], 0)", [0, 0, 0]),
        ("prod(x[:0])", 1),
        ("max(x[:0])", -inf),
        ("max(cast(x[:0], i8))", -128),
        ("mean(x[:0])", nan),
        ("all(x[:0])", True),
        ("any(x[:0])", False),
    ],
)
def test_elements_come_from_the_right_places(expression, expected):
    assert_gives(run(expression, x=GRID), expected)


@pytest.mark.parametrize("index", [("i32", [3]), ("i8", [-4]), ("u64", [2**64 - 1])])
def test_an_index_out_of_range_is_rejected(index):
    with pytest.raises(GraphError, match=f"line 3: gather: the index {index[1][0]} is out of range"):
        run("gather(x, i)", x=GRID, i=index)


def test_dead_instructions_are_not_evaluated():
    graph = parse("x: f32[2]\nunused = gather(x, 7)\ny = -x\nreturn y")
    assert reference(graph, {"x": np.ones(2, "f4")})["y"].tolist() == [-1, -1]


def test_outputs_share_no_memory():
    x = np.ones(4, "f4")
    outputs = reference(parse("x: f32[n]\ny = x\nz = y[1:]\nreturn x, y, z"), {"x": x})
    for array in outputs.values():
        array += 1
    assert [array.max() for array in (x, *outputs.values())] == [1, 2, 2, 2]


def test_scipy_is_left_alone_until_an_op_needs_it():
    script = "import sys, kernels.check.compare, kernels.check.data; print('scipy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
