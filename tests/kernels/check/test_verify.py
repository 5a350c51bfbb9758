"""`kernels.verify`: what it takes, what counts as right, and what its report says."""

import ml_dtypes
import numpy as np
import pytest
import yaml

import kernels
from kernels.check.compare import compare
from kernels.check.data import make_inputs
from kernels.check.numerics import SWITCHES
from kernels.kinds.schema import ALLOWANCES

SOFTMAX = "x: f32[n, m]\ny = softmax(x)\nreturn y"
ROWS = [{"n": 12, "m": 70}]


def report(function, graph, sizes=ROWS, numerics="relaxed", **options):
    """Return the report of `verify`, which is empty if the function passes."""
    try:
        kernels.verify(function, graph.replace("; ", "\n"), sizes, numerics, **options)
    except AssertionError as error:
        assert max(map(len, str(error).splitlines())) < 200
        return str(error)
    return ""


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (a + b, a * b),
        lambda b, a: {"p": a * b, "s": a + b},
        lambda **x: [x["a"] + x["b"], x["a"] * x["b"]],
    ],
)
def test_results_come_as_a_tuple_or_by_name(function):
    assert not report(function, "a: f32[n, m]; b: f32[m]; s = a + b; p = a * b; return s, p")


def test_a_program_will_do_and_its_constants_go_only_to_a_function_that_names_them():
    builder = kernels.Builder()
    builder.copy(builder.input("x", "i32", [5]) * builder.constant(np.int32([3]), name="k"), name="y")
    kernels.verify(lambda x: x * 3, builder.build())
    kernels.verify(lambda x, k: x * k, builder.build())


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: softmax(x).astype(np.float64), "got dtype float64, expected float32"),
        (lambda x: softmax(x).T, "got shape [70, 12]"),
        (lambda x: None, "the run gave no such output"),
        (lambda x: (x, x), "it returned 2 values for the outputs y"),
        (lambda x: x[99], "it raised IndexError"),
        (lambda x: softmax(np.subtract(x, x.max(-1, keepdims=True), out=x)), "the run changed its input 'x'"),
        (lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True), "wrong only in rows that are large"),
        (lambda x: softmax(x) * np.float32(1.001), "times its bound"),
    ],
)
def test_a_report_says_what_is_wrong(function, words):
    assert words in report(function, SOFTMAX)


def test_a_report_names_the_sort_of_row_and_the_sizes():
    text = report(lambda x: x.max(-1, initial=0), "x: f32[n, m]; y = max(x, -1); return y")
    assert "fails with n=12, m=70" in text
    assert "only in rows that are all negative" in text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((SOFTMAX, softmax), "function first"),
        ((softmax, SOFTMAX), "'n'"),
        ((softmax, SOFTMAX, []), "sizes is empty"),
        ((softmax, SOFTMAX, [64]), "maps names to numbers"),
        ((softmax, SOFTMAX, ROWS, "relax"), "Did you mean 'relaxed'"),
        ((softmax, SOFTMAX, ROWS, {"finite": True}), "finite_only"),
        ((softmax, SOFTMAX, ROWS, {"finite_only": "yes"}), "true or false"),
        ((softmax, SOFTMAX, ROWS, {"ulps": {"glu": 3}}), "gelu"),
        ((softmax, SOFTMAX, ROWS, {"ulps": {"exp": 0.5}}), "whole number"),
    ],
)
def test_a_wrong_call_is_an_error_and_no_verdict(arguments, words):
    with pytest.raises(kernels.GraphError, match=words):
        kernels.verify(*arguments)


def test_a_manifest_takes_every_allowance():
    assert ALLOWANCES == SWITCHES


def flushed(x):
    return np.where(np.abs(x) < np.finfo(x.dtype).smallest_normal, x * 0, x)


@pytest.mark.parametrize(
    ("graph", "function", "allowance"),
    [
        ("x: f32[n]; y = x * 0.5", lambda x: flushed(flushed(x) * 0.5), "flush_subnormals: true"),
        ("x: f32[n]; y = -x", lambda x: 0 - x, "either_zero: true"),
        ("x: f32[n]; y = x * x", lambda x: np.nan_to_num(x * x), "finite_only: true"),
        ("x: f32[n]; y = maximum(x, 1)", lambda x: np.fmax(x, 1), "ignore_nan: true"),
        ("x: i8[9, n]; y = argmax(x, -1)", lambda x: 299 - x[:, ::-1].argmax(-1), "any_tie: true"),
        ("x: f32[n]; y = cast(x, i32)", lambda x: x.astype(np.int32), "undefined_casts: true"),
        ("x: u32[n]; k: u32[n]; y = x << k", lambda x, k: x << (k & 31), "undefined_shifts: true"),
        (
            "x: u8[n]; k: u8[n]; y = x // k",
            lambda x, k: np.where(k == 0, 255, x // k),
            "division_by_zero: true",
        ),
        (
            "x: i32[n, 3]; y = sum(x, 1)",
            lambda x: x.sum(1, np.int64).clip(-(2**31), 2**31 - 1).astype(np.int32),
            "undefined_overflow: true",
        ),
        (
            "x: f32[n]; y = broadcast(x, [2, n])",
            lambda x: np.stack([flushed(x)] * 2),
            "flush_subnormals: true",
        ),
        (
            "x: f32[n]; c: f32[n]; y = where(c, x, 1)",
            lambda x, c: np.where(flushed(c), x, 1),
            "flush_subnormals: true",
        ),
        ("x: f32[n]; y = tanh(x)", lambda x: np.tanh(x) * np.float32(1 + 2e-6), "ulps: {tanh: "),
        ("x: bf16[n]; y = x * x * x", lambda x: (x.astype("f4") ** 3).astype(x.dtype), "numerics: relaxed"),
    ],
)
def test_a_failure_names_the_allowance_under_which_it_passes_and_a_fault_still_fails(
    graph, function, allowance
):
    graph, sizes, numerics = f"{graph}; return y", [{"n": 300}], "strict"
    text = report(function, graph, sizes, numerics)
    assert allowance in text
    numerics = yaml.safe_load(text.rpartition("under numerics: ")[2])
    assert not report(function, graph, sizes, numerics)
    assert "values differ" in report(lambda **x: np.roll(function(**x), 1), graph, sizes, numerics)


def test_no_allowance_is_named_for_a_real_fault():
    assert "numerics" not in report(lambda x: softmax(x)[:, ::-1], SOFTMAX)


def mlp(dtype, layers):
    lines = [
        f"x: {dtype}[8, 48]",
        *(f"w{i}: {dtype}[48, 48]; b{i}: {dtype}[48]" for i in range(layers)),
        "h = x",
    ]
    return "; ".join([*lines, *(f"h = tanh(h @ w{i} + b{i})" for i in range(layers)), "return h"])


@pytest.mark.slow
@pytest.mark.parametrize("numerics", ["strict", "relaxed"])
@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64"])
def test_a_bias_lost_in_any_one_of_twelve_layers_shows(dtype, numerics):
    text = mlp(dtype, 12)
    graph = kernels.parse(text.replace("; ", "\n"))
    assert not report(lambda **x: kernels.reference(graph, x), text, None, numerics)
    for name in ("b0", "b5", "b11"):
        lost = lambda name=name, **x: kernels.reference(graph, x | {name: np.zeros_like(x[name])})  # noqa: E731
        assert "values differ" in report(lost, text, None, numerics)


@pytest.mark.slow
@pytest.mark.parametrize("numerics", ["strict", "relaxed"])
def test_a_long_sum_may_take_any_order_but_neither_lose_a_term_nor_digits(numerics):
    graph = "x: f32[4, 65536]; y = sum(x, -1); return y"
    for function in (
        lambda x: x.sum(-1),
        lambda x: x.cumsum(-1)[:, -1],
        lambda x: np.sort(x).cumsum(-1)[:, -1],
    ):
        assert not report(function, graph, None, numerics)
    for function in (lambda x: x[:, 1:].sum(-1), lambda x: x.astype(ml_dtypes.bfloat16).astype("f4").sum(-1)):
        assert "values differ" in report(function, graph, None, numerics)


def test_an_allowance_is_named_only_if_it_passes_all_the_data():
    def misplaced_epsilon(x):
        return x / (np.sqrt((x * x).mean(-1, keepdims=True)) + np.float32(1e-6))

    text = report(misplaced_epsilon, "x: f32[n, m]; y = x * rsqrt(mean(x * x, -1, True) + 1.0e-6); return y")
    assert "values differ" in text
    assert "numerics" not in text


def test_an_accumulator_may_start_with_the_bias():
    def linear(x, w, b):
        return sum((x[:, k, None] * w[k] for k in range(len(w))), b)

    assert not report(linear, "x: f32[4, 768]; w: f32[768, 24]; b: f32[24]; y = x @ w + b; return y", None)


def test_ties_and_finite_masks_are_tried():
    graph = "x: f32[n, m]; y = round(x * 16); return y"
    assert not report(lambda x: np.rint(x * 16), graph)
    assert "values differ" in report(
        lambda x: np.where(np.abs(x) < 9, np.floor(x * 16 + 0.5), np.rint(x * 16)), graph
    )
    graph = "x: f32[n, m]; mask: f32[m]; y = softmax(x + mask); return y"
    assert "finite values in the mask" in report(lambda x, mask: softmax(x + 2 * mask), graph)


def test_a_few_deep_elements_among_many_exact_ones_are_still_checked():
    text = mlp("f32", 12).replace(
        "return h", "z: f32[99999]; y = concat([reshape(h, [384]), z], axis=0); return y"
    )
    graph = kernels.parse(text.replace("; ", "\n"))
    assert not report(lambda **x: kernels.reference(graph, x), text, None, "strict")
    lost = lambda **x: kernels.reference(graph, x | {"b5": x["b5"] * 0})  # noqa: E731
    assert "values differ" in report(lost, text, None, "strict")


def test_a_deep_graph_must_pass_a_nan_on():
    layers = "; ".join(["h = softmax(x)", *["h = relu(h @ w)"] * 8])
    text = f"x: f32[16, 128]; w: f32[128, 128]; {layers}; return h"
    graph = kernels.parse(text.replace("; ", "\n"))
    inputs = make_inputs(graph, {})
    inputs["x"][3, 0] = np.nan
    right = kernels.reference(graph, inputs)
    assert not compare(graph, inputs, right)
    assert "all at axis 0 = 3" in compare(graph, inputs, {"h": np.nan_to_num(right["h"])})[0].lines[0]


def test_arithmetic_on_a_mask_adds_no_noise():
    graph = "x: f32[n, m]; kept: i64[m]; y = softmax(x + (1 - cast(kept, f32)) * -3.0e38); return y"
    assert not report(lambda x, kept: softmax(x + (1 - kept.astype("f4")) * np.float32(-3e38)), graph)
    assert "values differ" in report(
        lambda x, kept: softmax(x * 1.001 + (1 - kept.astype("f4")) * -3e38), graph
    )


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y = a + b * 0", "the input 'b' has no effect"),
        ("y = sqrt(-1 - abs(a)) + b", "every expected value is NaN"),
        ("y = exp(a + b) - exp(b + a) * 1.0000001", "would pass"),
    ],
)
def test_a_check_that_could_not_fail_is_inconclusive(body, words):
    text = f"a: f32[n, m]; b: f32[n, m]; {body}; return y"
    graph = kernels.parse(text.replace("; ", "\n"))
    found = report(
        lambda **x: kernels.reference(graph, x), text, numerics={"base": "relaxed", "finite_only": True}
    )
    assert words in found
    assert "inconclusive" in found


def test_an_input_whose_dtype_alone_gives_the_result_need_not_matter():
    assert not report(lambda x: np.zeros(x.shape, bool), "x: u8[n, m]; y = isnan(x); return y")


def seen(graph, sizes=ROWS, **options):
    """Return the inputs of each run of a correct function."""
    runs, parsed = [], kernels.parse(graph.replace("; ", "\n"))
    assert not report(lambda **x: runs.append(x) or kernels.reference(parsed, x), graph, sizes, **options)
    return runs


def test_lengths_and_labels_mean_something():
    lengths = seen("x: f32[n, m]; k: i64[n, 1]; y = sum(where(arange(m) < k, x, 0), -1); return y")[0]["k"]
    assert (lengths.min(), lengths.max()) == (1, 70)
    labels = seen("x: f32[n, m]; k: i64[n, 1]; y = sum(where(arange(m) == k, x, 0), -1); return y")[0]["k"]
    assert (labels.min(), labels.max()) == (0, 69)


def test_a_recipe_may_use_sizes_and_be_unique_and_sorted():
    graph = "k: i32[n, 9]; like: bool[m]; y = -k; return y"
    k = seen(graph, data={"k": {"uniform": ["m", "m + 10"], "unique": True, "sorted": True}})[0]["k"]
    assert (k.min(), k.max()) == (70, 80)
    assert (np.diff(k) > 0).all()
    k = seen(graph, data={"k": {"uniform": [1, "9 * n"], "unique": True}})[0]["k"]
    assert sorted(k.flat) == list(range(1, 109))
    with pytest.raises(kernels.GraphError, match="unique needs 9 different values"):
        seen(graph, data={"k": {"uniform": [0, 3], "unique": True}})


def test_a_seed_gives_the_same_data_and_another_gives_other_data():
    first, again, other = (seen(SOFTMAX, seed=seed)[0]["x"].tobytes() for seed in (3, 3, 4))
    assert first == again != other


def test_an_unsigned_dividend_of_zero_is_tried_though_division_by_zero_is_allowed():
    def wrong(x, k):
        return np.where(x == 0, 77, x // k).astype(np.uint8)

    graph, numerics = "x: u8[n]; k: u8[n]; y = x // k; return y", {"division_by_zero": True}
    assert "got 77, expected 0" in report(wrong, graph, [{"n": 300}], numerics)
    assert not report(lambda x, k: x // k, graph, [{"n": 300}], numerics)


def test_a_recipe_may_list_its_values_in_a_tuple():
    assert not report(lambda x: -x, "x: f32[1]; y = -x; return y", [{}], data={"x": {"values": (np.nan,)}})


def test_data_that_is_no_recipe_is_named():
    with pytest.raises(kernels.GraphError, match="the data for 'x' must be a recipe"):
        kernels.verify(lambda x: x, SOFTMAX, ROWS, data={"x": 5})


@pytest.mark.parametrize("name", ["masked_scores", "unmasked", "mask_logits", "mask"])
def test_an_input_is_not_given_a_masks_tame_values_for_its_name_alone(name):
    def overflowing(**inputs):
        powers = np.exp(inputs[name] * np.float32(0.5))
        return powers / powers.sum(-1, keepdims=True)

    assert "values differ" in report(overflowing, f"{name}: f32[n, m]; y = softmax({name} * 0.5); return y")


def test_an_integer_sum_that_does_not_overflow_is_still_checked_where_overflow_is_undefined():
    def through_doubles(x):
        return x.sum(1, np.float64).astype(np.int64)

    graph = "x: i64[n, 3]; y = sum(x, 1); return y"
    assert "values differ" in report(through_doubles, graph, [{"n": 300}], {"undefined_overflow": True})


@pytest.mark.parametrize("n", [8, 33, 300])
def test_a_product_with_a_literal_may_not_saturate_at_any_size(n):
    graph = "x: f32[n]; y = x * 2; return y"
    assert "got 65504.0" in report(lambda x: (x * 2).clip(-np.inf, 65504), graph, [{"n": n}])
    assert not report(lambda x: x + x, graph, [{"n": n}])
