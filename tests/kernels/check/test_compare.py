"""Wrong results are caught, and the report says where."""

from importlib import import_module

import numpy as np
import pytest

from kernels.check.bounds.propagation import expect_outputs
from kernels.check.compare import compare
from kernels.check.data import make_inputs
from kernels.check.reference.evaluation import reference
from kernels.check.tolerance import score
from kernels.ir.dtypes import F32
from kernels.ir.errors import GraphError
from kernels.ir.parser import parse


def floats(*numbers):
    return np.array(numbers, np.float32)


def lines(expression, x, y, dtype="f32", **options):
    """Return the report on `y` as the result of `expression` for `x`."""
    graph = parse(f"x: {dtype}[n]\ny = {expression}\nreturn y")
    return [line for mismatch in compare(graph, {"x": x}, {"y": y}, **options) for line in mismatch.lines]


def steps(array, count):
    """Return `array` moved away from zero by `count` ulps."""
    return (array.view(f"i{array.itemsize}") + count).view(array.dtype)


def share_caught(dtype, right, wrong, shape="[40, 300]"):
    """Return the share of the finite results of `right` whose intervals reject those of `wrong`."""
    graph, faulty = (
        parse(f"a: {dtype}{shape}\nb: {dtype}{shape}\ny = {y}\nreturn y") for y in (right, wrong)
    )
    inputs = make_inputs(graph, {})
    expected = expect_outputs(graph, inputs)["y"]
    return 1 - expected.admits(reference(faulty, inputs)["y"])[np.isfinite(expected.value)].mean()


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("data", "make_inputs"),
        ("reference", "reference"),
        ("bounds", "expect_outputs"),
        ("compare", "compare"),
    ],
)
def test_a_documented_function_is_where_the_manual_says(module, name):
    assert callable(getattr(import_module(f"kernels.check.{module}"), name))


def test_the_report_says_how_many_where_and_from_what():
    graph = parse("a: f32[n, m]\nb: f32[m]\ny = abs(a + b)\nreturn y")
    inputs = {"a": np.full((32, 18), -2, "f4"), "b": np.full(18, 0.5, "f4")}
    results = reference(graph, inputs)
    results["y"][:, 16:] = 0
    [mismatch] = compare(graph, inputs, results)
    assert mismatch.lines[:3] == (
        "y: 64 of 576 values differ, all at m >= 16",
        "the largest error is 1.5, in a value of 1.5",
        "y[0, 16]: got 0.0, expected 1.5   (a=-2.0, b=0.5)",
    )
    assert (mismatch.output, len(mismatch.lines), mismatch.inconclusive) == ("y", 7, False)
    assert (mismatch.expected == 1.5).all()


@pytest.mark.parametrize(
    ("index", "ending"),
    [
        (np.s_[2], ", all at n = 2"),
        (np.s_[:2, 1:3], ", all at n <= 1 and 1 <= axis 1 <= 2"),
        (np.s_[::3], ""),
    ],
)
def test_the_report_names_the_region_that_is_wrong(index, ending):
    y = np.zeros((4, 4), "i1")
    y[index] = 1
    [mismatch] = compare(parse("x: i8[n, 4]\nreturn x"), {"x": np.zeros_like(y)}, {"x": y})
    assert mismatch.lines[0].endswith(f"values differ{ending}")


def test_an_inexact_error_is_shown_beside_its_bound():
    assert lines("exp(x)", floats(0), floats(1.5))[1] == (
        "y[0]: got 1.5, expected 1.0, error 0.5, bound 4.77e-07   (x=0.0)"
    )


@pytest.mark.parametrize(
    ("result", "complaint"),
    [
        (None, "y: the run gave no such output"),
        ([1.0], "y: got a list, expected an array"),
        (np.ones(1), "y: got dtype float64, expected float32"),
        (floats(1, 1), "y: got shape [2], expected [1]"),
    ],
)
def test_a_result_of_the_wrong_form_is_a_mismatch(result, complaint):
    assert lines("x", floats(1), result) == [complaint]


def test_exact_ops_need_equal_bits_but_any_nan_will_do():
    x = floats(1, 0, np.nan)
    assert not lines("x * 1", x, floats(1, 0, -np.nan))
    for wrong in (
        floats(1.0000001, 0, np.nan),
        floats(1, -0.0, np.nan),
        floats(1, 0, 0),
        floats(np.nan, 0, np.nan),
    ):
        assert lines("x * 1", x, wrong)[0] == "y: 1 of 3 values differ"


@pytest.mark.parametrize("expression", ["x > 0", "exp(x) >= 1"])
def test_a_true_must_be_the_byte_one(expression):
    assert "got the byte 255" in lines(expression, floats(1, 0), np.array([255, 0], "u1").view(bool))[1]


@pytest.mark.parametrize("direction", [-1, 1])
def test_a_function_gets_its_ulps_and_no_more(direction):
    x = floats(0.3, -7, 50)
    y = np.exp(x.astype(float)).astype("f4")
    assert not lines("exp(x)", x, steps(y, 4 * direction))
    assert lines("exp(x)", x, steps(y, 5 * direction))[0] == "y: 3 of 3 values differ"


@pytest.mark.parametrize(
    ("expression", "x", "wrong"),
    [("sin(x)", -0.0, 0), ("log(x)", 1, 1e-45), ("log(x)", 0, -3.4028235e38), ("exp(x)", 100, 3.4028235e38)],
)
def test_a_function_has_no_slack_at_zero_and_infinity(expression, x, wrong):
    assert lines(expression, floats(x), floats(wrong))


@pytest.mark.parametrize("expression", ["exp(a)", "tanh(exp(a)) * a", "softmax(a)", "layer_norm(a, 2, 8)"])
def test_an_inexact_bf16_result_is_nearly_always_one_value(expression):
    graph = parse(f"a: bf16[100, 40]\ny = {expression}\nreturn y")
    span = expect_outputs(graph, make_inputs(graph, {}))["y"].span
    assert span is None or span.is_uncertain.mean() < 0.01


@pytest.mark.parametrize(
    ("dtype", "right", "wrong", "least"),
    [
        ("f32", "sum(a, 1)", "sum(a[:, 1:], 1)", 1),
        ("f32", "sum(a * b)", "sum(a * b) + a[3, 3] * b[3, 3]", 1),
        ("f32", "sum(exp(a / 4), 1)", "sum(exp(a[:, 1:] / 4), 1)", 1),
        ("f32", "mean(a, 0)", "sum(a, 0) / 41", 0.99),
        ("f32", "prod(a, 1)", "prod(a[:, 1:], 1)", 0.95),
        ("f32", "a @ transpose(b)", "a[:, 1:] @ transpose(b[:, 1:])", 0.99),
        ("f32", "transpose(a) @ b", "matmul(cast(transpose(a), f16), cast(b, f16), dtype=f32)", 0.9),
        ("f16", "a @ transpose(b)", "a[:, 1:] @ transpose(b[:, 1:])", 0.9),
        ("f32", "softmax(a)", "softmax(a) * 1.0001", 0.99),
        ("f32", "layer_norm(a, 1, 0)", "layer_norm(a, 1, 0) * 0.99833", 0.99),
        ("f32", "gelu(a)", "gelu(a, 'tanh')", 0.9),
        ("f32", "expm1(a / 1000)", "exp(a / 1000) - 1", 0.8),
        ("f32", "floor(exp(a))", "round(exp(a))", 0.2),
        ("f32", "argmax(exp(a), 1)", "argmax(exp(a), 1) + 1", 0.4),
        ("f32", "fma(a, b, a)", "a * b + a", 0.1),
        ("f64", "sum(a, 0)", "cast(sum(cast(a, f32), 0), f64)", 0.99),
        ("bf16", "exp(a + b)", "cast(exp(cast(a, f32) + cast(b, f32)), bf16)", 0.1),
    ],
)
def test_an_injected_fault_is_caught(dtype, right, wrong, least):
    assert share_caught(dtype, right, wrong) >= least


def test_one_dropped_term_of_sixty_thousand_is_caught():
    assert share_caught("f32", "sum(a, 1)", "sum(a[:, 1:], 1)", "[8, 60000]") == 1


def test_sums_of_small_integers_are_exact():
    graph = parse("x: f32[n]\ny = sum(cast(x > 0, f32))\nreturn y")
    assert expect_outputs(graph, make_inputs(graph, {"n": 50000}))["y"].span is None


def test_uncertainty_stays_with_the_elements_that_have_it():
    assert not lines("floor(exp(x))", floats(0, 1), floats(0, 2))
    assert lines("floor(exp(x))", floats(0, 1), floats(1, 1))[1].startswith("y[1]: got 1.0, expected 2.0")


def test_only_a_nan_that_was_given_has_a_known_sign():
    x, y = floats(np.nan, 1), np.array([True, False])
    assert lines("signbit(x)", x, y)
    assert not lines("signbit(x + 1)", x, y)


def test_all_nan_fails_unless_it_was_asked_for():
    x, y = floats(-1, -2), floats(np.nan, np.nan)
    assert "every expected value is NaN" in lines("sqrt(x)", x, y)[0]
    assert not lines("sqrt(x)", x, y, allow_all_nan=True)
    assert not lines("sqrt(x)", x, y, values={"y": [np.nan, np.nan]})
    assert not lines("sqrt(x)", x[:0], y[:0])


def test_a_bound_that_cannot_fail_is_inconclusive():
    graph, inputs = parse("x: f32[n]\ny = 1 / (exp(x) - exp(x))\nreturn y"), {"x": floats(1, 2)}
    [mismatch] = compare(graph, inputs, reference(graph, inputs))
    assert mismatch.inconclusive
    assert "lets any value pass" in mismatch.lines[0]


def test_listed_values_are_checked_as_well_as_the_reference():
    x, y = floats(1, 2), floats(-1, -2)
    assert not lines("-x", x, y, values={"y": [-1, -2]})
    assert lines("-x", x, y, values={"y": [-1, 2]})[0] == "y: 1 of 2 values differ from expect.values"
    assert lines("-x", x, x, values={"y": [1, 2]})[0] == "y: 2 of 2 values differ"


def test_listed_values_get_the_bound_of_an_inexact_op():
    y = steps(floats(np.e), 3)
    assert not lines("exp(x)", floats(1), y, values={"y": [2.7182818]})
    assert lines("exp(x)", floats(1), y, values={"y": [2.718]})
    assert not lines("exp(x)", floats(1), y, values={"y": [2.718]}, tolerance={"atol": 0.001})


@pytest.mark.parametrize(
    ("tolerance", "passes", "fails"),
    [
        ("exact", 100, 100.00001),
        ({"atol": 0.5}, 100.5, 100.6),
        ({"rtol": 0.01}, 99, 98.9),
        ({"rtol": 0.01, "atol": 1}, 102, 102.1),
        ({"ulp": 2}, 100 + 2 * 2**-17, 100 + 3 * 2**-17),
        ({"diff1": 0.01}, 101.9, 102.1),
        ({"diff2": 0.01}, 101.4, 101.5),
        ({"diff3": 0.01}, 100.9, 101.1),
        ({"diff3_2": 3}, 103, 103.1),
        ({"diff1": 1000}, 500, np.inf),
    ],
)
def test_a_tolerance_replaces_the_default(tolerance, passes, fails):
    x = floats(100, 100, np.inf, np.nan)
    assert not lines("x", x, floats(passes, *x[1:]), tolerance=tolerance)
    assert lines("x", x, floats(fails, *x[1:]), tolerance=tolerance)


def test_a_tolerance_loses_no_digit_of_a_large_integer():
    x = np.array([2**62], "i8")
    assert not lines("x", x, x + 1, "i64", tolerance={"atol": 1})
    assert lines("x", x, x + 2, "i64", tolerance={"atol": 1})


def test_diff3_is_absolute_near_zero():
    assert score("diff3", floats(0.25), floats(1e-7), F32) == pytest.approx(0.25)


def test_diff4_fails_only_when_a_hundred_distinct_errors_all_lean_one_way():
    x, limit = np.arange(100, dtype="f4"), {"tolerance": {"diff4": 1}}
    assert lines("x", x, x - 1, **limit) == ["y: diff4 is 1: every error is downwards"]
    assert not lines("x", x, x + np.sign(x - 0.5), **limit)
    assert not lines("x", x % 99, x % 99 - 1, **limit)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"tolerance": "loose"}, "a tolerance is 'exact' or a mapping"),
        ({"tolerance": {"rtoll": 1}}, "Did you mean 'rtol'"),
        ({"tolerance": {"atol": -1}}, "0 or more"),
        ({"tolerance": {"atol": float("inf")}}, "finite"),
        ({"values": {"z": [1]}}, "'z', which is not an output"),
        ({"values": {"y": [1, 2]}}, r"2 values for 'y', whose shape is \[1\]"),
        ({"values": {"y": ["one"]}}, "the values for 'y'"),
    ],
)
def test_bad_settings_are_rejected(options, complaint):
    with pytest.raises(GraphError, match=complaint):
        lines("x", floats(1), floats(1), **options)


def test_an_op_is_judged_on_the_inexact_operand_that_it_really_got():
    graph = parse("x: f32[1]\nt = exp(x)\ny = t - 2.5\nreturn t, y")
    inputs = {"x": np.ones(1, np.float32)}
    t = np.nextafter(np.exp(inputs["x"]), np.float32(9))
    assert not compare(graph, inputs, {"t": t, "y": t - np.float32(2.5)})
    # Some allowed t would give this y, but not the t that was returned.
    (mismatch,) = compare(graph, inputs, {"t": t, "y": np.exp(inputs["x"]) - np.float32(2.5)})
    assert mismatch.output == "y"
