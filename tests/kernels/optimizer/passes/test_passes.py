"""No pass may change a result, to the bit."""

import dataclasses
import itertools

import numpy as np
import pytest

import kernels
from kernels.ir.constants import numpy_dtype
from kernels.ir.dtypes import DTYPES, F64
from kernels.ir.verify import VerifierError, verify, verify_order
from kernels.optimizer.passes.constant_folding import fold_constants
from kernels.optimizer.passes.cse import eliminate_common_subexpressions
from kernels.optimizer.passes.dead_code import eliminate_dead_code
from kernels.optimizer.passes.decompose import decompose
from kernels.optimizer.pipeline import POLICIES

EDGES = np.array([0.0, -0.0, 1.0001, -3.5, np.inf, -np.inf, np.nan, 1e-45, 70000.0], np.float32)


def graph_of(text):
    return kernels.parse(text.replace("; ", "\n"))


def after(rewrite, text):
    before = graph_of(text)
    graph = rewrite(before)
    verify(graph, before, rewrite.__name__)
    return "; ".join(map(str, graph))


def same_bits(a, b):
    return (
        np.where(np.isnan(a), 0, a).tobytes() == np.where(np.isnan(b), 0, b).tobytes()
        and (np.isnan(a) == np.isnan(b)).all()
    )


@pytest.mark.parametrize(
    "expression",
    [
        "x * 0",
        "x + 0.0",
        "x - x",
        "x / x",
        "0 - x",
        "cast(cast(x, f16), f32)",
        "cast(cast(x, i32), f32)",
        "1 / (x * 0.0) + 1 / (x * -0.0)",
        "1 / leaky_relu(x, alpha=0.0) - 1 / leaky_relu(x, alpha=-0.0)",
        "x + 1e8 - 1e8",
        "x * (0.0 * -1)",
    ],
)
def test_tempting_identities_are_left_alone(expression):
    graph = graph_of(f"x: f32[n]; y = {expression}; return y")
    assert same_bits(
        kernels.compile(graph).run({"x": EDGES})["y"], kernels.reference(graph, {"x": EDGES})["y"]
    )


def test_literals_fold_step_by_step_in_their_dtype():
    text = "x: f32[4]; y = x * ((1e8 + 1) - 1e8) + cast(f16(0.1), f32); return y"
    assert after(fold_constants, text) == "mul_2 = mul(x, f32(0.0)); y = add(mul_2, f32(0.0999755859375))"


@pytest.mark.parametrize(
    "expression", ["exp(f32(1))", "f32(inf) - inf", "cast(f32(1e20), i8)", "broadcast(w, [9, 2])"]
)
def test_what_is_inexact_or_would_grow_is_not_folded(expression):
    graph = graph_of(f"w: f32[2] = [1, 2]; t = {expression}; y = copy(t); return y")
    assert fold_constants(graph) is graph


@pytest.mark.parametrize("name", [name for name, dtype in DTYPES.items() if not dtype.is_storage])
def test_folded_constants_equal_the_references_at_every_edge(name):
    dtype, builder = DTYPES[name], kernels.Builder()
    with np.errstate(all="ignore"):
        limits = [0, 1, dtype.lowest, dtype.highest, dtype.highest // 3]
        edges = np.array(EDGES[1:-3] if dtype.is_float else limits, numpy_dtype(dtype))
        edges = np.append(edges, EDGES[[0, 7]].astype(edges.dtype))
    pairs = np.array(list(itertools.product(edges, edges)), edges.dtype)
    ops = [
        "add",
        "mul",
        "eq",
        "ne",
        "lt",
        "le",
        "gt",
        "ge",
        *["sub"] * (name != "bool"),
        *["div"] * dtype.is_float,
    ]
    results = [getattr(builder, op)(*map(builder.constant, pair)) for op in ops for pair in pairs]
    results += [builder.cast(builder.constant(edges), other) for other in DTYPES]
    graph = builder.build([builder.copy(result) for result in results])
    folded = fold_constants(graph)
    assert len(folded) < 0.6 * len(graph)
    expected, got = (kernels.reference(each, {}) for each in (graph, folded))
    assert [key for key in expected if not same_bits(expected[key], got[key])] == []


@pytest.mark.parametrize(
    "expression",
    [
        *(
            "w + 1",
            "w - 1",
            "w * w",
            "w / 3",
            "-w",
            "abs(w)",
            "sqrt(w)",
            "w == 1",
            "w != 1",
            "w < 2",
            "w >= 2",
        ),
        *(
            "transpose(w)",
            "reshape(w, [4])",
            "cast(w, f16)",
            "cast(w, f64)",
            "cast(k, i8)",
            "cast(k, f32)",
            "k * k",
        ),
    ],
)
def test_what_is_exact_is_folded(expression):
    text = f"w: f32[2, 2] = [1, 2, 3, 5]; k: i32[2] = [300, -7]; t = {expression}; y = copy(t); return y"
    assert after(fold_constants, text) == "y = copy(t)"
    expected, got = (kernels.reference(g, {})["y"] for g in (graph_of(text), fold_constants(graph_of(text))))
    assert same_bits(expected, got)


def test_a_pass_that_breaks_the_graph_is_caught_at_once(monkeypatch):
    def careless(graph):
        return dataclasses.replace(graph, instructions=graph.instructions[1:])

    monkeypatch.setitem(POLICIES, "none", dataclasses.replace(POLICIES["none"], passes=[careless]))
    with pytest.raises(VerifierError, match="after careless"):
        kernels.optimize(graph_of("x: f32[4]; y = abs(-x); return y"), fusion="none")


def test_equal_expressions_are_shared_and_each_output_keeps_its_name():
    text = "x: f32[4]; a = exp(x); b = exp(x); c = a + 1; d = b + 1; e = 1 + b; return c, d, e"
    assert after(eliminate_common_subexpressions, text) == (
        "a = exp(x); c = add(a, f32(1.0)); d = copy(c); e = add(f32(1.0), a)"
    )


def test_dead_code_goes_but_what_is_assigned_stays():
    text = "x: f32[1]; w: f32[1] = [2]; s: f32[1] = variable(); dead = x * w; t = -x; assign(s, t); return x"
    assert after(eliminate_dead_code, text) == "t = neg(x)"
    assert eliminate_dead_code(graph_of(text)).constants == {}


def test_a_16_bit_softmax_is_worked_in_f32_under_names_that_are_free():
    text = "x: f16[n, m]; y_peak = -x; y = softmax(y_peak); return y"
    steps = decompose(graph_of(text))
    assert [(step.op, step.result.dtype.name) for step in steps][1:] == [
        *((op, "f32") for op in ("cast", "max", "sub", "exp", "sum", "div")),
        ("cast", "f16"),
    ]
    assert "y_peak_ = max(" in after(decompose, text)


def test_the_verifier_shows_the_guilty_instruction():
    graph = graph_of("x: f32[4]; a = -x; y = abs(a); return y")
    a, y = graph.instructions
    retyped = dataclasses.replace(a, result=dataclasses.replace(a.result, dtype=F64))
    for changes, message in [
        ({"instructions": (y, a)}, r"y = abs\(a\): 'a' is undefined here"),
        ({"instructions": (retyped, y)}, r"a = neg\(x\): its result has another dtype"),
        ({"instructions": (a, a, y)}, "the name 'a' is already taken"),
        ({"instructions": (a,)}, "the outputs: 'y' is undefined here"),
        ({"outputs": (a.result,)}, "its inputs or outputs changed"),
    ]:
        with pytest.raises(VerifierError, match=f"after some_pass: .*{message}"):
            verify(dataclasses.replace(graph, **changes), graph, "some_pass")
    for groups in ([[y], [a]], [[a]], [[a], [a, y]]):
        with pytest.raises(VerifierError, match="after fusion"):
            verify_order(graph, groups)
