"""The parser: the types that it infers, and its errors with their line numbers."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernels.ir.errors import GraphError
from kernels.ir.parser import parse
from kernels.ir.printer import graph_text, type_text

INPUTS = "x: f32[n, m]\nrow: f32[m]\ni: i8[k]\nimage: f16[n, 4, 9, 9]\n"


def graph_of(line):
    return parse(f"{INPUTS}{line}\nreturn y")


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("x + row", "f32[n, m]"),
        ("i * (2 + 1)", "i8[k]"),
        ("1 + 2", "i64"),
        ("1 + 2.0", "f32"),
        ("1e3", "f32"),
        ("f16(1 / 3)", "f16"),
        ("x > 0", "bool[n, m]"),
        ("where(i, 1.0, 2)", "f32[k]"),
        ("i << cast(i, u64)", "i8[k]"),
        ("sum(x)", "f32"),
        ("argmax(x, -1, keepdims=True)", "i64[n, 1]"),
        ("reshape(x, [-1])", "f32[m * n]"),
        ("reshape(image, [n, -1])", "f16[n, 324]"),
        ("concat([x, x], 1)", "f32[n, 2 * m]"),
        ("pad(x, [0, [1, 2]])", "f32[n, m + 3]"),
        ("image[..., None, 1, 2:8:2]", "f16[n, 4, 1, 3]"),
        ("row[1:] - row[:-1] + row[:0:-1]", "f32[max(0, m - 1)]"),
        ("gather(x, i, 1)", "f32[n, k]"),
        ("x @ row", "f32[n]"),
        ("matmul(image, image, dtype=f32)", "f32[n, 4, 9, 9]"),
        ("conv2d(image, image[:, :, :3, :3], stride=2, padding=1)", "f16[n, n, 5, 5]"),
        ("max_pool2d(image, 2)", "f16[n, 4, 4, 4]"),
        ("segment_sum(image, [0, 3, 3, 0], axis=1)", "f16[n, 4, 9, 9]"),
    ],
)
def test_a_result_gets_its_dtype_and_shape(expression, expected):
    assert type_text(graph_of(f"y = {expression}").outputs[0]) == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("y = x +", "invalid syntax"),
        ("y = rwo", "unknown value 'rwo'. Did you mean 'row'?"),
        ("y = sigmod(x)", "unknown op 'sigmod'. Did you mean 'sigmoid'?"),
        ("y = sum(x, axes=1)", "Did you mean 'axis'?"),
        ("y = sum(x, 1, axis=1)", "'axis' is given twice"),
        ("y = abs(x, x)", "too many arguments"),
        ("y = add(x)", "'b' is missing"),
        ("y = cast(x)", "'dtype' is missing"),
        ("y = x + image", "operands must have one dtype, not f32 and f16"),
        ("y = i + 200", "200 does not fit i8"),
        ("y = i * 0.5", "0.5 does not fit i8"),
        ("y = exp(i)", "does not take i8"),
        ("y = mean(i)", "does not take i8"),
        ("y = x & x", "does not take f32"),
        ("y = gather(x, row)", "the index must be an integer"),
        ("y = x + transpose(x)", "a named size matches only itself"),
        ("y = sum(x, 2)", "axis 2 is out of range for rank 2"),
        ("y = sum(x, [1, -1])", "names an axis twice"),
        ("y = argmax(image[:, :0])", "nothing to choose from"),
        ("y = reshape(image[0], [5, -1])", "cannot be reshaped"),
        ("y = broadcast(row, [q, m])", "'q' is not a size of any input"),
        ("y = transpose(x, [0, 0])", "each axis once"),
        ("y = x[::0]", "step cannot be 0"),
        ("y = x[i]", "use gather"),
        ("y = x[0, 0, 0]", "too many subscripts"),
        ("y = image[:, 4]", "position 4 is outside"),
        ("y = concat(x)", "takes a list"),
        ("y = x @ x", "the inner sizes m and n differ"),
        ("y = max_pool2d(image, 10)", "does not fit"),
        ("y = gelu(x, 'fast')", "approximate must be"),
        ("y = f16(x)", "write cast(x, f16)"),
        ("y = 0 < x < 1", "compare two values at a time"),
        ("y = x.T", "cannot read 'x.T'"),
        ("import os", "cannot read 'import os'"),
        ("x = row", "'x' is already an input"),
        ("inf = row", "'inf' is a number"),
        ("y: f33[n]", "'f33' is not a dtype"),
        ("y: f32[-1]", "at least 0"),
        ("y: f32[1, 1, 1, 1, 1, 1, 1, 1, 1]", "rank 9 is past the limit"),
        ("return x", "'return' must be the last line"),
    ],
)
def test_an_error_gives_its_line_and_reason(line, message):
    with pytest.raises(GraphError) as caught:
        graph_of(line)
    assert message in caught.value.message
    assert caught.value.line == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no outputs"),
        ("x: f32\nreturn -x", "returned by name"),
        ("x: f32\nreturn x, x", "returned twice"),
        ("x: f32\0", "null bytes"),
        ("x: f32\ny = " + "x + " * 5000 + "x\nreturn y", "nested too deeply"),
        (b"x: f32", "must be a string"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_text_that_is_not_a_graph_is_rejected(text, message):
    with pytest.raises(GraphError, match=message):
        parse(text)


def test_text_is_never_run(tmp_path):
    with pytest.raises(GraphError):
        graph_of(f"y = open({str(tmp_path / 'made')!r}, 'w')")
    assert not list(tmp_path.iterdir())


def test_indentation_a_bom_and_crlf_make_no_difference():
    assert parse("\ufeff  x: f32[n]\r\n  # a comment\r\n  return x\r\n") == parse("x: f32[n]\nreturn x")


def test_the_last_assignment_keeps_the_name():
    first, second = graph_of("y = -x\ny = abs(y)")
    assert second.operands == (first.result,)
    assert (first.result.name != "y", second.result.name) == (True, "y")


def test_only_what_an_output_needs_is_live():
    graph = graph_of("t = -x\nunused = exp(t)\ny = abs(t)")
    assert [instruction.op for instruction in graph.live_instructions()] == ["neg", "abs"]


ATOMS = ["x", "row", "i", "image", "n", "0", "1", "-1", "2.5", "nan", "True", "None", "f16", "'tanh'", "[]"]
FORMS = [
    "({} + {})", "({} << {})", "({} @ {})", "({} < {})", "[{}, {}]", "{}[{}]", "{}[{}:]", "(-{})", "i8({})",
    *(f"{name}({{}}, {{}})" for name in ("sum", "cast", "pad", "reshape", "broadcast", "concat", "gather")),
    *(f"{name}({{}}, {{}})" for name in ("transpose", "max_pool2d", "gelu", "segment_sum", "slice")),
]  # fmt: skip
expressions = st.recursive(
    st.sampled_from(ATOMS),
    lambda parts: st.builds(str.format, st.sampled_from(FORMS), parts, parts),
    max_leaves=4,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(expressions)
def test_any_expression_is_either_rejected_cleanly_or_prints_back(expression):
    graph = None
    with contextlib.suppress(GraphError):
        graph = graph_of(f"y = {expression}")
    assert graph is None or parse(graph_text(graph)) == graph
