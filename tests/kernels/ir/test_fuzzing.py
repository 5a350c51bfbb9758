"""Fuzzes the parser: any text either parses, or raises `GraphError` with a line number.

FUZZ_ROUNDS=N runs N times as many texts.
"""

import random
import re

import pytest

from kernels.ir.errors import GraphError
from kernels.ir.ops import OPS
from kernels.ir.parser import parse
from kernels.ir.printer import graph_text
from tests.savings import ROUNDS, mutated

INPUTS = """\
x: f32[n, m]
i: i8[k]
image: f16[n, 4, 9, 9]
w: f32[2] = [1, nan]
state: f32[2] = variable("hbm")
"""
GRAPH = f"""{INPUTS}\
v["a/b"] = gelu(x * f32(0.5) + 1e-3, approximate="tanh")
t = reshape(concat([x, v["a/b"]], axis=0), [2 * n, -1])[1:, :max(m // 2, 1):2]
p = max_pool2d(pad(image, [0, 0, [1, 2], 1], value=-inf), 2)
s = sum(gather(x, i << 1), axis=[0], keepdims=True)
assign(state, state + w)
return t, p, s
"""
ATOMS = [
    *("x", "i", "image", "w", "state", "n", "m", "n - m", "n // 0", "f16", "bool", "None", "...", "True"),
    *("0", "1", "2", "-1", "2.5", "nan", "-inf", "1e999", "1j", "9" * 30, "9" * 400, "0x" + "f" * 5000),
    *(
        "''",
        "'tanh'",
        "b'a'",
        "f'{x!r:{n}}'",
        "[]",
        "()",
        "{}",
        "*x",
        "v['']",
        "lambda: 0",
        "f16(1)",
        "i8(nan)",
    ),
    *(
        "[0, 1]",
        "[n, m]",
        "[[1, 2], n]",
        "[None]",
        "x[0]",
        "x[:0]",
        "file('\\0')",
        "file('.')",
        "variable(n)",
    ),
]
FRAGMENTS = [
    *ATOMS,
    *"()[]{},:=+-*/@<>~'\"#\\\t\n\r\0\f\x1a\xa0\ufeff;",
    "\n  ",
    "return ",
    "**",
    "if ",
    " for ",
]
FORMS = ["({} + {})", "({} ** {})", "({} << {})", "({} < {})", "[{}, {}]", "{}[{}]", "{}[{}:{}:{}]", "(-{})"]
LINES = ["y = {}"] * 6 + ["y: f32[{}]", "y: {}", "y: u8[1] = [{}]", "y: f32[0] = {}", "assign({}, {})\ny = x"]


def fill_form(form, rng, depth):
    """Replace each `{}` in `form` with a random expression."""
    return re.sub(r"\{\}", lambda _: random_expression(rng, depth), form)


def random_expression(rng, depth):
    if not depth or rng.random() < 0.2:
        return rng.choice(ATOMS)
    if rng.random() < 0.3:
        return fill_form(rng.choice(FORMS), rng, depth - 1)
    op = rng.choice([op for op in OPS.values() if op.attributes or rng.random() < 0.1])
    operands = [rng.choice(["x", "image", "i", "[x, x]", "{}"]) for _ in op.operands]
    attributes = [f"{name}={{}}" for name in op.attributes if rng.random() < 0.7]
    return fill_form(f"{op.name}({', '.join(operands + attributes)})", rng, depth - 1)


def outcome(text):
    """Parse a text, and check that an error has a valid line or that the graph prints and parses back."""
    try:
        graph = parse(text)
    except GraphError as error:
        assert 1 <= error.line <= len(re.split("\r\n?|\n", text)), text
        return "refused"
    except Exception as error:
        error.add_note(repr(text))
        raise
    printed = graph_text(graph)
    assert "file(" in printed or parse(printed) == graph, text
    return "parsed"


@pytest.mark.parametrize("seed", ROUNDS)
def test_mutated_text_parses_or_raises_with_a_line(seed):
    rng = random.Random(seed)
    texts = (mutated(GRAPH.encode(), rng, FRAGMENTS).decode(errors="surrogateescape") for _ in range(2000))
    assert set(map(outcome, texts)) == {"parsed", "refused"}


@pytest.mark.parametrize("seed", ROUNDS)
def test_any_arguments_to_any_op_parse_or_raise_with_a_line(seed):
    rng = random.Random(seed)
    lines = (fill_form(rng.choice(LINES), rng, rng.randint(0, 2)) for _ in range(2500))
    assert {outcome(f"{INPUTS}{line}\nreturn y") for line in lines} == {"parsed", "refused"}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("y = i + 0x" + "f" * 5000, "too many digits"),
        ("y = x + " + "9" * 5000, "too many digits"),
        ("y = " + "-" * 20000 + "x", "nested too deeply"),
        ("y: f32[1] = file('\\0')", "no file can have that path"),
        ("y = broadcast(x, [" + "1, " * 1000 + "])", "rank 1000 is past the limit of 8"),
        ("y = i; " + "y = reshape(y[:, None] * y, [-1]); " * 60, "too involved"),
        ("y = w; " + "y = reshape(y[:, None] * y, [-1]); " * 60, "too large"),
        ("y = i; " + "y = concat([y[1::2], y[:n:3]]); " * 60, "too involved"),
        (
            "z: f32[a, b, c, d, e, f]; u: f32[" + "(a + b + c + d + e + f) * " * 3 + "1]; y = u; "
            "y = reshape(y[:, None, None, None] * y[:, None, None] * y[:, None] * y, [-1]); "
            "y = reshape(y[:, None] * y, [-1])",
            "too involved",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_unbounded_growth_is_rejected_at_its_line(lines, message):
    with pytest.raises(GraphError, match=f"^line 6: .*{message}"):
        parse(f"{INPUTS}{lines}\nreturn y")


def test_a_side_file_with_a_damaged_header_is_rejected(tmp_path):
    (tmp_path / "w.npy").write_bytes(b"\x93NUMPY\x01\x00\x08\x00{'a': ((")
    with pytest.raises(GraphError, match=r"line 1: .*not a whole \.npy file"):
        parse("w: f32[2] = file('w.npy')\nreturn w", tmp_path)
