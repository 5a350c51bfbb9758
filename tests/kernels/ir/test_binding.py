"""Matching arrays and sizes to a graph's inputs."""

import numpy as np
import pytest

from kernels.ir.binding import bind, check_sizes
from kernels.ir.errors import GraphError
from kernels.ir.parser import parse

GRAPH = parse("data: f32[n, m]\nbias: f32[m]\ns: i8\ny = data + bias\nreturn y")
GOOD = {"data": np.zeros((3, 0), "f4"), "bias": np.zeros(0, "f4"), "s": np.int8(1)}


def test_shapes_give_the_sizes():
    arrays, sizes = bind(GRAPH, GOOD)
    assert sizes == {"n": 3, "m": 0}
    assert isinstance(arrays["s"], np.ndarray)


def test_a_size_may_be_an_expression_of_earlier_ones():
    graph = parse("a: u8[n]\nb: u8[2 * n + 1]\nreturn b")
    assert bind(graph, {"a": np.zeros(2, "u1"), "b": np.zeros(5, "u1")})[1] == {"n": 2}
    with pytest.raises(
        GraphError, match=r"'b' has shape \[4\], but the graph takes \[2 \* n \+ 1\] with n=2"
    ):
        bind(graph, {"a": np.zeros(2, "u1"), "b": np.zeros(4, "u1")})


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (list(GOOD.values()), "must map names to arrays"),
        ({**GOOD, "bais": GOOD["bias"]}, "no input 'bais'. Did you mean 'bias'?"),
        ({"data": GOOD["data"]}, "input 'bias' is missing"),
        ({**GOOD, "s": 1}, "input 's' must be a NumPy array"),
        ({**GOOD, "bias": np.zeros(0)}, "input 'bias' has dtype float64, but the graph takes f32"),
        ({**GOOD, "bias": np.zeros(1, "f4")}, "input 'bias' has shape [1], but the graph takes [m] with m=0"),
        ({**GOOD, "data": np.zeros(3, "f4")}, "input 'data' has shape [3], but the graph takes [n, m]"),
    ],
)
def test_a_wrong_input_is_rejected_by_name(inputs, message):
    with pytest.raises(GraphError) as caught:
        bind(GRAPH, inputs)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"n": 1}, "no value is given for the size 'm'"),
        ({"n": 1, "m": 1, "k": 1}, "no size 'k'"),
        ({"n": -1, "m": 1}, "at least 0"),
        ({"n": 1.5, "m": 1}, "whole number"),
        ({"n": 2**40, "m": 2**40}, "cannot have the shape"),
    ],
)
def test_wrong_sizes_are_rejected(sizes, message):
    with pytest.raises(GraphError, match=message):
        check_sizes(GRAPH, sizes)


@pytest.mark.parametrize(
    ("expression", "good", "bad"),
    [
        ("argmax(x)", 1, 0),
        ("x[-3]", 3, 2),
        ("as_shape(x, [3])", 3, 4),
        ("as_shape(x[:3], [n])", 3, 4),
        ("arange(n - 2)", 2, 1),
        ("reshape(x, [2, -1])", 6, 7),
        ("segment_sum(x, [0, 0])", 2, 3),
        ("max_pool2d(x[None, None, None], [1, 4])", 4, 3),
    ],
)
def test_a_run_time_size_check_reports_its_line(expression, good, bad):
    graph = parse(f"x: f32[n]\n\ny = {expression}\nreturn y")
    check_sizes(graph, {"n": good})
    with pytest.raises(GraphError, match=rf"line 3: .* \(with n={bad}\)"):
        check_sizes(graph, {"n": bad})
