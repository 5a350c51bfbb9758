"""The cost model and the search, held to what the simulator counts. Cycles are exact, so nothing is timed."""

import pytest

import kernels
from kernels.driver.planning import choose_tilings, make_plan
from kernels.driver.program import build
from kernels.tiling.tiling import TilingPin
from tests.kernels.support import program_of, verified

GRAPHS = {
    "elementwise": ("a: f32[n]; b: f32[n]; y = gelu(a + b); return y", {"n": 300_001}),
    "broadcast": ("a: f16[n, m]; b: f16[m]; y = a * b; return y", {"n": 900, "m": 333}),
    "softmax": ("x: f32[n, m]; y = softmax(x); return y", {"n": 200, "m": 500}),
    "long_sum": ("x: f32[n]; y = sum(x); return y", {"n": 500_000}),
    "transpose": ("x: i16[n, m]; y = transpose(x); return y", {"n": 300, "m": 500}),
    "matmul": ("a: f16[n, k]; b: f16[k, m]; y = a @ b; return y", {"n": 150, "k": 300, "m": 170}),
}
each_graph = pytest.mark.parametrize("name", GRAPHS)
each_chip = pytest.mark.parametrize("target", ["base", "v35", "tiny_base"])


def stopwatch(program):
    return build(program).time


@pytest.mark.slow
@each_graph
@each_chip
def test_the_model_predicts_the_run_and_the_footprint_exactly_covers_it(name, target):
    text, sizes = GRAPHS[name]
    program = program_of(text, target)
    (tiling,) = choose_tilings(program, sizes, TilingPin(), stopwatch(program))
    stats = verified(program, sizes).stats
    phases = program.kernels[0].forms[tiling.form].phases
    assert stats["ub_peak_bytes"] == max(nest.footprint.evaluate(sizes | tiling.symbols) for nest in phases)
    assert stats["cores_used"] == max(tiling.cores) > 1
    assert tiling.estimate == pytest.approx(stats["cycles"], rel=0.15)


@pytest.mark.slow
@each_graph
@each_chip
def test_timing_without_data_counts_the_same_cycles(name, target):
    text, sizes = GRAPHS[name]
    program = program_of(text, target)
    assert stopwatch(program)(make_plan(program, sizes).launches) == [
        verified(program, sizes).stats["cycles"]
    ]


@each_graph
def test_measured_tiling_is_never_slower_than_automatic(name):
    text, sizes = GRAPHS[name]
    program = program_of(text)
    measure = stopwatch(program)
    measured, automatic = (
        make_plan(program, sizes, choice, measure).launches for choice in ("measure", None)
    )
    assert "measured_tiling" in measured[0].forms
    assert measure(measured) <= measure(automatic)


@pytest.mark.parametrize("target", ["base", "v35"])
def test_double_buffering_saves_cycles(target):
    text, sizes = GRAPHS["elementwise"]
    program = program_of(text, target)
    single, double = (verified(program, sizes, TilingPin(buffers=depth)) for depth in (1, 2))
    assert ("double_buffer" in single.forms, "double_buffer" in double.forms) == (False, True)
    assert double.stats["cycles"] < single.stats["cycles"]


def test_a_tiny_ub_is_better_spent_on_longer_tiles_than_on_second_buffers():
    text, sizes = GRAPHS["elementwise"]
    program = program_of(text, "tiny_base")
    chosen, double = (verified(program, sizes, pin) for pin in (None, TilingPin(buffers=2)))
    assert "double_buffer" not in chosen.forms
    assert chosen.stats["cycles"] < double.stats["cycles"]


def test_vector_functions_save_cycles_and_instructions():
    text = "a: f32[n]; t = a * a + a; y = abs(maximum(t * t - a, a) * 0.5 + t); return y"
    one_op, whole = (
        verified(program_of(text, kernels.target("v35", vector_ops=ops)), {"n": 10**6}).stats
        for ops in (1, 30)
    )
    assert whole["cycles"] < 0.8 * one_op["cycles"]
    assert whole["instructions"] < one_op["instructions"]


@pytest.mark.slow
@pytest.mark.parametrize("target", ["tiny_base", "tiny_v35"])
@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("a: f32[n, k]; b: f32[k, m]; y = a @ b; return y", {"n": 130, "k": 2100, "m": 70}),
        ("a: i8[3, n, k]; b: i8[k]; y = matmul(a, b, dtype=i32); return y", {"n": 50, "k": 9000}),
        (
            "x: f16[1, 40, h, w]; k: f16[24, 40, 3, 3]; y = conv2d(x, k, padding=1); return y",
            {"h": 20, "w": 37},
        ),
        ("x: f32[1, 3, h, w]; y = max_pool2d(x, 3, stride=2, padding=1); return y", {"h": 40, "w": 2500}),
        ("x: f32[2, 2, h, w]; y = avg_pool2d(x, [70, 70]); return y", {"h": 210, "w": 75}),
        ("p: f64[n, m]; i: i32[5]; y = gather(p, i); return y", {"n": 9, "m": 5000}),
    ],
)
def test_operands_far_larger_than_ub_are_tiled(text, sizes, target):
    stats = verified(program_of(text, target), sizes).stats
    assert stats["gm_read_bytes"] > 20 * 8192 >= 20 * stats["ub_peak_bytes"]


def test_a_split_reduction_is_searched_on_a_chip_whose_memory_cannot_feed_one_core():
    chip = kernels.target("base", gm_bytes_per_cycle=16)
    program = program_of("x: f32[4, 10000]; y = sum(x, axis=1); return y", chip)
    assert "split_reduction" in verified(program, tiling=TilingPin(shares=2)).forms
