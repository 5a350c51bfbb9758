"""A printed graph parses back to an equal graph."""

import pickle

import pytest

from kernels.ir.dtypes import DTYPES
from kernels.ir.ops import OPS
from kernels.ir.parser import parse
from kernels.ir.printer import graph_text

CALLS = {
    "leaky_relu": "leaky_relu(a, 0.3)",
    "gelu": "gelu(a, 'tanh')",
    "axpy": "axpy(a, b, -1e-9)",
    "cast": "cast(a, bf16)",
    "sum": "sum(a, [-1, 0], True)",
    "segment_sum": "segment_sum(a, [1, 0, 1, 3], 1)",
    "broadcast": "broadcast(a, [2 * n + 1, n, 4, m, m])",
    "reshape": "reshape(a, [n // 2, -1])",
    "transpose": "transpose(a, [0, -1, 1, 2])",
    "slice": "a[1:, None, -1, ..., n - 2 : -m : -2]",
    "arange": "arange(n + 1, -m, 2)",
    "as_shape": "as_shape(a, [m, 4, n, 5])",
    "concat": "concat([a, b, c], -1)",
    "pad": "pad(a, [0, 1, [2, 3], 0], value=1)",
    "gather": "gather(a, indices, 2)",
    "conv2d": "conv2d(a, b[:, :2], stride=[1, 2], padding=[[0, 1], 2], dilation=2, groups=2)",
    "max_pool2d": "max_pool2d(a, [2, 3], padding=1)",
    "avg_pool2d": "avg_pool2d(a, 3, 1, dilation=[1, 2])",
    "conv3d": "conv3d(a[None], b[None], stride=[1, 2, 3], padding=[[0, 1], 2, 0])",
    "max_pool3d": "max_pool3d(a[None], [2, 3, 1], padding=1, dilation=2)",
    "avg_pool3d": "avg_pool3d(a[None], 3, 1)",
    "where": "where(indices[0], b, c)",
    "bitcast": "bitcast(a, a.dtype)",
    "cumsum": "cumsum(a, 1)",
    "cumprod": "cumprod(a, -1)",
    "top_values": "top_values(a, m // 2)",
    "top_indices": "top_indices(a, 2)",
    "take_along_axis": "take_along_axis(a, indices[None, None, None])",
    "scatter": "scatter(a, indices, b[:, :3], 1)",
    "resize": "resize(a, [n, 4, 2 * m, 3])",
    "conv_transpose2d": "conv_transpose2d(a, as_shape(b, [4, 4, 3, 3]), stride=2, output_padding=[0, 1])",
    "conv_transpose3d": "conv_transpose3d(a[None], b[:, :, None, None, None, 0, 0], [1, 2, 3])",
    "layer_norm": "layer_norm(a, b, c, 0.5)",
}


def assert_round_trip(text):
    graph = parse(text)
    printed = graph_text(graph)
    assert parse(printed) == graph
    assert graph_text(parse(printed)) == printed
    return graph


@pytest.mark.parametrize("op", OPS.values(), ids=lambda op: op.name)
def test_every_op_prints_and_parses_back(op):
    call = CALLS.get(op.name, f"{op.name}({', '.join('abc'[: len(op.operands)])})")
    for dtype in (dtype for dtype in DTYPES.values() if op.accepts(dtype)):
        inputs = "".join(f"{name}: {dtype}[n, 4, m, m]\n" for name in "abc")
        assert assert_round_trip(f"{inputs}indices: i32[3]\ny = {call}\nreturn y")[-1].op == op.name


@pytest.mark.parametrize(
    "expression",
    [
        "x + -0.0", "x * nan", "-inf / x", "x + 0.1", "x + 5e-324", "x + 9007199254740993", "(2 - 1) / 3 + x",
        "u64(18446744073709551615)", "True", "pad(x, 1, value=nan)", "leaky_relu(x, nan)", "f32(1)[None]",
    ],
)  # fmt: skip
def test_literals_keep_every_digit(expression):
    assert_round_trip(f"x: f64[n]\ny = {expression}\nreturn y")


def test_the_two_zeros_are_different_literals():
    assert parse("y = 0.0\nreturn y") != parse("y = -0.0\nreturn y")


@pytest.mark.parametrize("name", ["gpu_0/data", "class", "nan", 'a"b\\c\n', "µ", "v", "f32", "abs"])
def test_any_name_survives(name):
    graph = assert_round_trip(f"v[{name!r}]: f32[n]\ny = abs(v[{name!r}][1:])\nreturn y, v[{name!r}]")
    assert graph.inputs[0].name == name


def test_a_graph_prints_one_instruction_a_line():
    assert graph_text(parse("x: f16[n]\ny = sum(x * 2, keepdims=True)\nreturn y")).splitlines() == [
        "x: f16[n]",
        "mul_0 = mul(x, f16(2.0))",
        "y = sum(mul_0, axis=[0], keepdims=True)",
        "return y",
    ]


def test_a_graph_survives_pickling():
    graph = parse("x: bf16[n]\ny = cast(x[1:], i8)\nreturn y")
    assert pickle.loads(pickle.dumps(graph)) == graph
