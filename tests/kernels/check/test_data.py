"""The ordinary data keeps its promises, and recipes give what they describe."""

import itertools

import numpy as np
import pytest

from kernels.check.compare import compare
from kernels.check.data import make_inputs
from kernels.check.reference.evaluation import reference
from kernels.ir.binding import concrete_shape
from kernels.ir.constants import numpy_dtype
from kernels.ir.dtypes import BF16, DTYPES
from kernels.ir.errors import GraphError
from kernels.ir.ops import OPS
from kernels.ir.parser import parse


def graph_of(expression, dtype="f32"):
    inputs = f"a: {dtype}[n, m]\nb: {dtype}[n, m]\nrow: {dtype}[m]\ns: {dtype}\ni: i32[k]\n"
    return parse(f"{inputs}y = {expression}\nreturn y")


def data_and_result(expression, dtype="f32", n=64, m=50, seed=0):
    graph = graph_of(expression, dtype)
    inputs = make_inputs(graph, {"n": n, "m": m, "k": 40}, seed=seed)
    return inputs, reference(graph, inputs)["y"]


def test_data_depends_on_the_seed_and_the_input_and_nothing_else():
    first, again, other = (data_and_result("a + b", seed=seed)[0] for seed in (0, 0, 1))
    assert first["a"].tobytes() == again["a"].tobytes()
    assert (first["a"] != other["a"]).mean() > 0.95
    assert (first["a"] != first["b"]).mean() > 0.95


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64"])
def test_floats_have_both_signs_and_the_edges(dtype):
    a = data_and_result("a + b", dtype)[0]["a"]
    bits, sign = a.view(f"u{a.itemsize}"), 1 << 8 * a.itemsize - 1
    infinity = int(np.array(np.inf, a.dtype).view(bits.dtype))
    assert {0, sign, 1, infinity - 1, infinity, sign | infinity} <= set(bits.ravel().tolist())
    assert 0 < np.isnan(a).mean() < 0.02
    assert 0.4 < (bits >= sign).mean() < 0.6


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES.values() if dtype.is_integer], ids=str)
def test_integers_have_the_edges_and_every_magnitude(dtype):
    values = set(data_and_result("a" if dtype.is_storage else "a + b", dtype.name)[0]["a"].ravel().tolist())
    assert {dtype.lowest, dtype.highest, 0, 1} <= values
    assert {abs(value).bit_length() for value in values} >= set(range(dtype.bits))


def test_edge_values_of_two_inputs_coincide():
    inputs, _ = data_and_result("a + b", n=600)
    assert ((inputs["a"] == np.inf) & (inputs["b"] == -np.inf)).any()


@pytest.mark.parametrize("dtype", ["f16", "f32"])
@pytest.mark.parametrize(
    "expression",
    [
        "log(a)", "rsqrt(a + b)", "sqrt(a - b)", "asin(a + b)", "acosh(a * b)", "log(a - 20)", "sqrt(-a)",
        "atanh(exp(a))", "a ** b", "log(log(a))", "exp(exp(exp(a)))", "log(a[1:] * b[:-1])",
        "sqrt(sum(a, 1))",
    ],
)  # fmt: skip
def test_data_stays_mostly_inside_the_domains(expression, dtype):
    assert np.isfinite(data_and_result(expression, dtype)[1]).mean() > 0.8


@pytest.mark.parametrize("dtype", ["bf16", "f32", "i32", "u8"])
@pytest.mark.parametrize(
    "expression",
    [
        "a == b", "a != b", "a > b", "a == 7", "a * 2 == 6", "a + 1 == b", "a > 100", "a == s", "a >= row",
        "logical_not(a)", "logical_and(a, b)", "logical_or(a, b)", "cast(a, bool)", "any(a, 1)", "all(a, 0)",
        "any(a > b, 1)", "all(a + 1 > 2, 1)",
    ],
)  # fmt: skip
def test_each_test_comes_out_both_ways(expression, dtype):
    assert 0.02 < data_and_result(expression, dtype)[1].mean() < 0.98


@pytest.mark.parametrize("expression", ["isnan(a)", "isinf(a)", "isfinite(a)", "a == 0.1", "a == b", "a < b"])
@pytest.mark.parametrize("seed", range(4))
def test_even_a_small_tensor_comes_out_both_ways(expression, seed):
    assert set(data_and_result(expression, n=2, m=8, seed=seed)[1].ravel()) == {False, True}


def test_a_comparison_is_tried_on_its_boundary():
    assert (data_and_result("a >= 0.3")[0]["a"] == np.float32(0.3)).any()


def test_indices_cover_the_range_and_stay_in_it():
    indices = data_and_result("gather(a, i, axis=1)", m=7)[0]["i"]
    assert (indices.min(), indices.max()) == (-7, 6)


@pytest.mark.parametrize("indices", ["i + 1", "i * 2", "abs(i)", "i % 3", "cast(row, i32)"])
@pytest.mark.parametrize("seed", range(3))
def test_computed_indices_stay_in_range(indices, seed):
    assert len(np.unique(data_and_result(f"gather(a, {indices})", seed=seed)[1], axis=0)) > 2


def test_shift_counts_are_mostly_but_not_all_in_range():
    counts = data_and_result("a << b", "i32")[0]["b"]
    assert 0.9 < ((counts >= 0) & (counts < 32)).mean() < 1
    assert {-1, 31, 32} <= set(counts.ravel().tolist())


def test_argmax_meets_ties_and_rows_without():
    inputs, _ = data_and_result("argmax(a * b, 0)")
    with np.errstate(all="ignore"):
        products = inputs["a"] * inputs["b"]
    assert 0.3 < ((products == products.max(0)).sum(0) > 1).mean() < 0.7


@pytest.mark.parametrize("dtype", ["f16", "f32"])
@pytest.mark.parametrize(
    "expression",
    [
        "sum(a, 1)", "sum(log(a), 0)", "sum(a / b, 1)", "prod(a, 1)", "max(a + row, 1)", "a @ transpose(b)",
        "softmax(a + row)", "layer_norm(a, row, row)", "sum(a * b)", "max(a)",
        "sum(where(a == 0, b, 1 / a), 1)",
    ],
)  # fmt: skip
def test_edges_do_not_swamp_a_reduction(expression, dtype):
    result = data_and_result(expression, dtype, n=128, m=300)[1].astype(float)
    assert ((result != 0) & (np.abs(result) < 1e30)).mean() > 0.75


def test_a_long_integer_product_does_not_wrap_to_zero():
    assert (data_and_result("prod(a, 1)", "i8")[1] != 0).mean() > 0.9


@pytest.mark.parametrize("seed", range(10))
def test_a_lone_element_is_an_ordinary_number(seed):
    assert 0 < abs(data_and_result("log(a) * s", n=1, m=1, seed=seed)[1].item()) < 100


CALLS = {
    "cast": "cast(a, bf16)", "segment_sum": "segment_sum(a[..., :1], [1])", "slice": "a[..., ::-1, None]",
    "broadcast": "broadcast(a, [2, n, 2, 3, m])", "reshape": "reshape(a, [-1])", "concat": "concat([a, b])",
    "pad": "pad(a, 1)", "gather": "gather(a, i, 2)", "matmul": "a @ transpose(b, [0, 1, 3, 2])",
    "max_pool2d": "max_pool2d(a, 2, padding=1)", "avg_pool2d": "avg_pool2d(a, 2, padding=1)",
    "argmax": "argmax(a, 2)", "argmin": "argmin(a, [1, 2], True)",
    "arange": "arange(n, m, -2)", "as_shape": "as_shape(a, [n, 2, 3, 5])",
    "conv3d": "conv3d(a[:, None], b[:, None])",
    "max_pool3d": "max_pool3d(a[:, None], 2, padding=1)", "avg_pool3d": "avg_pool3d(a[:, None], 2, 1, 1, 2)",
    "where": "where(i[0], b, c)", "bitcast": "bitcast(a, a.dtype)", "cumsum": "cumsum(a, 0)",
    "cumprod": "cumprod(a, 3)", "top_values": "top_values(a, 2)", "top_indices": "top_indices(a, m)",
    "take_along_axis": "take_along_axis(a, i[None, None, None])", "resize": "resize(a, [n, 2, 7, 3])",
    "scatter": "scatter(a, i, b[:, :, 0, None], 2)", "conv_transpose2d": "conv_transpose2d(a, w, 2)",
    "conv_transpose3d": "conv_transpose3d(a[:, :, None], w[:, :, None], groups=2)",
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("op", OPS.values(), ids=lambda op: op.name)
def test_every_op_can_be_checked_in_every_dtype_at_any_size(op):
    call = CALLS.get(op.name, f"{op.name}({', '.join('abc'[: len(op.operands)])})")
    for dtype in (dtype for dtype in DTYPES.values() if op.accepts(dtype)):
        forms = [("[n, 2, 3, m]", {"n": n, "m": 5}) for n in (0, 3)]
        for shape, sizes in forms + [("", {})] * (op.family == "elementwise"):
            inputs = "".join(f"{name}: {dtype}{shape}\n" for name in "abc")
            graph = parse(f"{inputs}i: u8[4]\nw: {dtype}[2, 1, 2, 2]\ny = {call}\nreturn y")
            data = make_inputs(graph, sizes)
            [output], results = graph.outputs, reference(graph, data)
            assert results["y"].dtype == numpy_dtype(output.dtype)
            assert results["y"].shape == concrete_shape(output.shape, sizes)
            assert compare(graph, data, results, allow_all_nan=sizes.get("n") == 0) == [], (dtype, sizes)


def from_recipe(recipe, dtype="f32", size=1000, **options):
    return make_inputs(parse(f"x: {dtype}[n]\nreturn x"), {"n": size}, {"x": recipe}, **options)["x"]


def test_uniform_covers_its_range():
    floats = from_recipe({"uniform": [-2, 3]})
    assert -2 <= floats.min() < -1.9
    assert 2.9 < floats.max() <= 3
    assert set(from_recipe({"uniform": [2**64 - 2, 2**64 - 1]}, "u64").tolist()) == {2**64 - 2, 2**64 - 1}


@pytest.mark.parametrize("dtype", ["f32", "i16"])
def test_normal_has_its_mean_and_sigma(dtype):
    values = from_recipe({"normal": [50, 10]}, dtype)
    assert (values.mean(), values.std()) == pytest.approx((50, 10), abs=1)


def test_choice_uses_every_option():
    assert sorted(from_recipe({"choice": list(range(20))}, "i8", 20).tolist()) == list(range(20))


def test_values_repeat_and_may_be_special():
    values = from_recipe({"values": [-np.inf, -0.0, np.nan]}, size=4)
    assert str(values.tolist()) == "[-inf, -0.0, nan, -inf]"


def test_a_file_is_read_from_under_the_root(tmp_path):
    np.save(tmp_path / "x.npy", np.array([1.5, -2], numpy_dtype(BF16)))
    assert from_recipe({"file": "x.npy"}, "bf16", 2, root=tmp_path).astype(float).tolist() == [1.5, -2]


def test_default_data_fits_around_a_recipe():
    graph = parse("a: f32[n]\nb: f32[n]\ny = sqrt(a * b)\nreturn y")
    inputs = make_inputs(graph, {"n": 500}, {"a": {"uniform": [-2, -1]}})
    assert np.isfinite(reference(graph, inputs)["y"]).mean() > 0.9


@pytest.mark.parametrize(
    ("recipe", "complaint"),
    [
        ({"unifrom": [0, 1]}, "Did you mean 'uniform'"),
        ({"uniform": [0, 1], "values": [1]}, "exactly one"),
        ([1, 2], "exactly one"),
        ({"uniform": [3, 1]}, "3 is above 1"),
        ({"uniform": [0]}, r"takes \[low, high\]"),
        ({"uniform": [0, np.inf]}, "finite numbers"),
        ({"uniform": [0, 300]}, "300 does not fit u8"),
        ({"normal": [0, -1]}, "must not be negative"),
        ({"choice": []}, "at least one"),
        ({"values": 3}, "a list of numbers"),
        ({"values": [1.5]}, "1.5 does not fit u8"),
        ({"values": [np.nan]}, "nan does not fit u8"),
        ({"values": ["one"]}, "not a size"),
        ({"file": 3}, "the path"),
        ({"file": "absent.npy"}, "cannot read absent.npy: No such file"),
        ({"file": "cut.npy"}, "not a whole .npy file"),
        ({"file": "empty.npy"}, "not a whole .npy file"),
        ({"file": "other.npy"}, r"holds float64\[50\], but the graph takes u8\[1000\]"),
    ],
)
def test_a_bad_recipe_is_rejected_by_name(recipe, complaint, tmp_path):
    np.save(tmp_path / "other.npy", np.zeros(50))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "other.npy").read_bytes()[:-9])
    (tmp_path / "empty.npy").touch()
    with pytest.raises(GraphError, match=f"the data for 'x': .*{complaint}"):
        from_recipe(recipe, "u8", root=tmp_path)


def test_data_for_an_unknown_input_is_rejected():
    with pytest.raises(GraphError, match=r"'bais', which is not an input\. Did you mean 'bias'"):
        make_inputs(parse("bias: f32\nreturn bias"), {}, {"bais": {"values": [1]}})


def test_the_edges_of_any_two_large_inputs_meet_in_every_pairing():
    graph = parse("a: i16[n]\nb: i16[n]\nc: i16[n]\nd: i16[n]\ny = a + b + c + d\nreturn y")
    inputs, edges = make_inputs(graph, {"n": 2000}), [-32768, -1, 0, 1, 32767]
    for first, second in itertools.combinations(inputs.values(), 2):
        met = set(zip(first.tolist(), second.tolist(), strict=True))
        assert met >= set(itertools.product(edges, edges))
