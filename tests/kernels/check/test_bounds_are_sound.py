"""The intervals are sound: every legal way to evaluate a graph stays inside them."""

import functools
import random

import numpy as np
import pytest

from kernels.check.bounds.elementwise_intervals import evaluate_at_point, propagate_elementwise
from kernels.check.bounds.interval import Interval
from kernels.check.bounds.propagation import expect_outputs
from kernels.check.compare import compare
from kernels.check.data import make_inputs
from kernels.check.reference.evaluation import evaluate, is_approximate, operand_arrays
from kernels.check.reference.exact import fma
from kernels.check.reference.rounding import narrow, widen
from kernels.ir.binding import bind
from kernels.ir.dtypes import F32, I8
from kernels.ir.graph import Instruction, Value
from kernels.ir.ops import OPS
from kernels.ir.parser import parse


def nudge(array, ulps, rng):
    """Move each finite, non-zero float by `ulps` up or down, or not at all."""
    direction = rng.integers(-1, 2, array.shape) * (np.isfinite(array) & (array != 0))
    goal = np.copysign(np.where(direction > 0, np.inf, 0), array).astype(array.dtype)
    for _ in range(ulps):
        array = np.where(direction != 0, np.nextafter(array, goal), array)
    return array


def fold(operation, terms, start, rng):
    """Reduce the last axis in its own dtype, in one of several orders."""
    # np.sort itself may change the sign of a zero.
    rising = np.take_along_axis(terms, np.argsort(terms, kind="stable"), -1)
    terms = [terms, rising, rising[..., ::-1], rng.permuted(terms, axis=-1)][rng.integers(4)]
    columns, first = list(np.moveaxis(terms, -1, 0)), np.full(terms.shape[:-1], start, terms.dtype)
    lanes = rng.choice([1, 1, 2, 8])
    partial = [functools.reduce(operation, columns[lane::lanes], first) for lane in range(lanes)]
    return np.asarray(functools.reduce(operation, partial))


def legal_result(instruction, operands, sizes, rng):
    """Evaluate one instruction in a random way that the number rules allow."""
    name, dtype, attributes = instruction.op, instruction.result.dtype, instruction.attributes
    if not dtype.is_float or name == "cast":
        return evaluate(instruction, operands, sizes)
    x, *rest = wide = [
        widen(array, of.dtype) for array, of in zip(operands, instruction.operands, strict=True)
    ]

    def total(terms):
        return fold(np.add, terms, 0, rng)[..., None]

    if is_approximate(instruction):
        result = Value("y", dtype.wide, ())
        unnarrowed = evaluate(Instruction(name, instruction.operands, attributes, result), wide, sizes)
        return narrow(nudge(unnarrowed, OPS[name].ulps, rng), dtype)
    if name in ("sum", "mean", "prod"):
        [axis] = attributes["axis"]
        rows = np.moveaxis(x, axis, -1)
        result = fold(np.multiply, rows, 1, rng)[..., None] if name == "prod" else total(rows)
        return narrow(np.moveaxis(result / (rows.shape[-1] if name == "mean" else 1), -1, axis), dtype)
    if name == "matmul" and rng.integers(2):
        return narrow(total(x[:, None] * rest[0].T)[..., 0], dtype)
    if name == "matmul":
        result = np.zeros((len(x), rest[0].shape[1]), x.dtype)
        for step in rng.permutation(x.shape[1]):
            result = fma(x[:, step, None], rest[0][step], result)
        return narrow(result, dtype)
    if name == "softmax":
        powers = nudge(np.exp((x - x.max(-1, keepdims=True)).astype(np.longdouble)).astype(x.dtype), 2, rng)
        return narrow(powers / total(powers) if rng.integers(2) else powers * (1 / total(powers)), dtype)
    if name == "layer_norm":
        centred = x - total(x) / x.shape[-1]
        spread = np.sqrt(total(centred * centred) / x.shape[-1] + attributes["epsilon"])
        return narrow(
            (centred / spread if rng.integers(2) else centred * (1 / spread)) * rest[0] + rest[1], dtype
        )
    result = evaluate(instruction, operands, sizes)
    return np.where(np.isnan(result) & (rng.random(result.shape) < 0.5), -result, result)


def legal_run(graph, inputs, rng):
    values, sizes = bind(graph, inputs)
    with np.errstate(all="ignore"):
        for instruction in graph.live_instructions():
            operands = operand_arrays(instruction, values)
            values[instruction.result.name] = np.asarray(legal_result(instruction, operands, sizes, rng))
    return {output.name: values[output.name] for output in graph.outputs}


def assert_no_false_alarm(text, inputs=None, seed=0, runs=4):
    graph = parse(text)
    inputs = inputs or make_inputs(graph, {}, seed=seed)
    expected, rng = expect_outputs(graph, inputs), np.random.default_rng(seed)
    for results in [{name: each.value for name, each in expected.items()}] + [
        legal_run(graph, inputs, rng) for _ in range(runs)
    ]:
        with np.errstate(all="ignore"):
            admitted = all(expected[name].admits(result).all() for name, result in results.items())
        assert admitted, (text, [mismatch.lines for mismatch in compare(graph, inputs, results)])


ELEMENTWISE = [op for op in OPS.values() if op.family == "elementwise" and "dtype" not in op.attributes]
STEPS = [
    *(
        f"cast({op.name}({', '.join('{}' for _ in op.operands)}), FLOAT)"
        for op in ELEMENTWISE
        if "float" in op.takes
    ),
    *(
        f"broadcast(cast({name}({{}}, {axis}, True), FLOAT), [12, 12])"
        for name in ("sum", "mean", "prod", "max", "min", "argmax", "argmin", "any", "all")
        for axis in (0, 1)
    ),
    *(
        f"cast({op.name}({', '.join('cast({} * 3, i8)' for _ in op.operands)}), FLOAT)"
        for op in ELEMENTWISE
        if "signed" in op.takes and len(op.operands) > 1
    ),
    *["{} @ {}", "softmax({})", "layer_norm({}, {}, {})", "exp(log({})) - {}", "{} - sinh(asinh(a))"] * 4,
    "gelu({}, 'tanh')",
    "cast(cast({}, f16), FLOAT)",
    "transpose({})",
    "pad({}[1:, ::-1], [[1, 0], 0], value=nan)",
    "concat([{}[:5], {}[5:]])",
    "gather({}, argmax({}, 1))",
    "cast(cast({}, i8) @ cast({}, i8), FLOAT)",
    "cast(broadcast(sum(cast({}, i16), 0) + prod(cast({}, i16), 0), [12, 12]), FLOAT)",
    "avg_pool2d({}[None, None], 3, 1, 1)[0, 0]",
    "conv2d({}[None, None], {}[None, None, :3, :3], padding=1)[0, 0]",
    "segment_sum({}, [11, 0, 0, 3, 3, 3, 5, 6, 7, 7, 0, 9])",
    "max_pool2d({}[None, None], 3, 1, 1)[0, 0]",
]


def random_graph(seed):
    """Return a chain of random ops on inexact values. Some are nearly whole or zero, to reach every jump."""
    rng = random.Random(seed)
    lines = [
        "a: FLOAT[12, 12]",
        "b: FLOAT[12, 12]",
        "c = sinh(asinh(a))",
        "d = sinh(asinh(floor(b)))",
        "e = c - a",
    ]
    names = list("abcde")
    for position in range(5):
        step = rng.choice(STEPS)
        lines.append(f"t{position} = {step.format(*(rng.choice(names + names[2:]) for _ in range(3)))}")
        names.append(f"t{position}")
    dtype = rng.choice(["f32", "f32", "f32", "f64", "f16", "bf16"])
    return "\n".join([*lines, f"return {', '.join(names[2:])}"]).replace("FLOAT", dtype)


@pytest.mark.slow
@pytest.mark.parametrize("batch", range(10))
def test_random_graphs_raise_no_false_alarm(batch):
    for seed in range(15 * batch, 15 * batch + 15):
        assert_no_false_alarm(random_graph(seed), seed=seed, runs=3)


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64"])
@pytest.mark.parametrize(
    "expression",
    ["sum(x, 1, True)", "mean(exp(x), 1, True)", "prod(x, 1, True)", "x @ transpose(x)", "softmax(x)"],
)
def test_long_reductions_may_take_any_order(dtype, expression):
    assert_no_false_alarm(f"x: {dtype}[9, 200]\ny = {expression}\nreturn y")


@pytest.mark.parametrize("expression", ["sum(x, 1, True)", "prod(x, 1, True)", "x @ transpose(x)"])
def test_an_order_may_overflow_underflow_or_cancel_where_another_does_not(expression):
    pool = np.array([3e38, -3e38, 2e38, 1e-30, -1e-30, 1e-44, 1e20, 1, -1, 0, -0.0, np.inf, -np.inf], "f4")
    x = np.random.default_rng(1).choice(pool, (150, 4))
    assert_no_false_alarm(f"x: f32[150, 4]\ny = {expression}\nreturn y", {"x": x}, runs=12)


@pytest.mark.parametrize(
    ("op", "dtype"),
    [(op.name, dtype) for op in ELEMENTWISE for dtype in (F32, I8) if dtype.kind in op.takes],
    ids=str,
)
def test_an_interval_holds_the_results_at_all_points_inside_the_operands(op, dtype):
    rng, count = np.random.default_rng(0), len(OPS[op].operands)
    names = "abc"[:count]
    [instruction] = parse(
        "".join(f"{x}: {dtype}[9]\n" for x in names) + f"y = {op}({', '.join(names)})\nreturn y"
    )
    if dtype is F32:
        sizes = [
            0,
            1e-45,
            0.5,
            0.75,
            0.76,
            1,
            1.4,
            1.5,
            np.pi / 2,
            2,
            2.6,
            3,
            np.pi,
            4.8,
            7,
            1e9,
            3.4e38,
            np.inf,
        ]
        ladder = np.array([-size for size in sizes[::-1]] + sizes, np.float64)
        ladder[len(sizes) - 1] = -0.0
        between = (ladder[:-1] * 0.6 + ladder[1:] * 0.4)[1:-1]
        ladder = np.insert(ladder, np.arange(2, len(ladder) - 1), between).astype("f4")
    else:
        ladder = np.arange(-128, 128).astype("i1")
    first = rng.integers(0, len(ladder), (count, 1500))
    last = np.minimum(first + rng.choice([0, 0, 1, 2, 3, 8, 50], first.shape), len(ladder) - 1)
    nan = (rng.random(first.shape) < 0.1) & (dtype is F32 and op not in ("signbit", "copysign"))
    operands = [
        Interval(ladder[low], ladder[high], marks) for low, high, marks in zip(first, last, nan, strict=True)
    ]
    with np.errstate(all="ignore"):
        interval = propagate_elementwise(
            instruction, operands, evaluate_at_point(instruction, list(ladder[first]))[1]
        )
        for _ in range(6):
            inside = ladder[rng.integers(first, last + 1)]
            inside = np.where(nan & (rng.random(nan.shape) < 0.3), np.nan, inside) if dtype is F32 else inside
            result = evaluate(instruction, list(inside), {})
            held = np.where(
                np.isnan(result), interval.nan, (interval.low <= result) & (result <= interval.high)
            )
            assert held.all(), (ladder[first].T[~held][0], ladder[last].T[~held][0], inside.T[~held][0])


def test_a_base_that_may_be_one_may_escape_a_nan_exponent():
    inputs = {"x": np.zeros(50, "f4")}
    assert_no_false_alarm("x: f32[50]\ny = exp(x) ** nan\nreturn y", inputs)
