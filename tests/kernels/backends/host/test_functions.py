"""The host's own polynomials for functions such as `exp`."""

import itertools
import re

import numpy as np
import pytest

import kernels
from kernels.ir.ops import OPS

UNARY = (
    "exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh "
    "erf erfc erfcx sigmoid"
)
CALLS = {name: f"{name}(x)" for name in UNARY.split()} | {
    name: f"{name}(x, z)" for name in ("pow", "atan2", "hypot")
}


def compiled(dtype, calls):
    lines = [f"y_{name} = {call}" for name, call in calls.items()]
    text = "\n".join([f"x: {dtype}[n]", f"z: {dtype}[n]", *lines, f"return y_{', y_'.join(calls)}"])
    return text, kernels.compile(text, target="host", fusion="none")


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "numpy_type"), [("f32", np.float32), ("f64", np.float64)])
def test_each_is_within_its_ulps_at_every_size_and_edge_and_calls_no_library(dtype, numpy_type):
    limits, random = np.finfo(numpy_type), np.random.default_rng(0)
    edges = [
        0,
        limits.smallest_subnormal,
        limits.tiny,
        0.5,
        1,
        2,
        3,
        40,
        89.4,
        710.4,
        limits.max,
        np.inf,
        np.nan,
    ]
    pairs = np.array(list(itertools.product([*edges, *(-each for each in edges)], repeat=2)), numpy_type).T
    anywhere = 2.0 ** random.uniform(limits.minexp, limits.maxexp - 1, (2, 2000)) * random.choice(
        [-1, 1], (2, 2000)
    )
    x, z = np.hstack([pairs, anywhere, *(random.uniform(-k, k, (2, 1000)) for k in (1, 5, 100))]).astype(
        numpy_type
    )
    text, executable = compiled(dtype, CALLS)
    found, expected = executable.run({"x": x, "z": z}), kernels.reference(text, {"x": x, "z": z})
    for name, kernel in zip(CALLS, executable.kernels, strict=True):
        assert not re.search(rf"__builtin_({'|'.join(CALLS)})f?\(", kernel.source), name
        ours, wanted = found[f"y_{name}"], expected[f"y_{name}"]
        # SciPy's erfc and erfcx lose digits in their tails, by the rounding of x * x.
        is_judged = (
            np.isfinite(wanted) & (wanted != 0) & ((np.abs(x) < 1) | ("erfc" not in name) | (dtype == "f32"))
        )
        with np.errstate(over="ignore"):
            ulps = np.abs(ours[is_judged] - wanted[is_judged]) / np.spacing(np.abs(wanted[is_judged]))
        assert ulps.max() <= OPS[name].ulps, (name, x[is_judged][ulps.argmax()])
        is_special = ~np.isfinite(wanted) | ((wanted == 0) & (x == 0))
        np.testing.assert_array_equal(ours[is_special], wanted[is_special], name)
        assert np.array_equal(np.signbit(ours[wanted == 0]), np.signbit(wanted[wanted == 0])), name


def test_f64_results_that_are_whole_numbers_come_out_exact():
    _, executable = compiled("f64", {"pow": "pow(x, z)", "log10": "log10(x)", "exp2": "exp2(z)"})
    powers = [(a, b) for a in range(1, 2000) for b in range(54) if a**b < 2**53]
    x, z = np.array(powers, np.float64).T.copy()
    found = executable.run({"x": x, "z": z})
    assert found["y_pow"].tolist() == [a**b for a, b in powers]
    assert np.array_equal(found["y_exp2"], 2**z)
    tens = np.array([float(10**n) for n in range(23)])
    assert executable.run({"x": tens, "z": tens})["y_log10"].tolist() == list(range(23))


def test_the_f64_sine_is_right_at_the_double_that_is_nearest_to_a_quarter_turn():
    _, executable = compiled("f64", {"cos": "cos(x)"})
    x = np.array([6381956970095103 * 2.0**797])
    np.testing.assert_allclose(
        executable.run({"x": x, "z": x})["y_cos"], -4.687165924254627611e-19, rtol=3e-16
    )
