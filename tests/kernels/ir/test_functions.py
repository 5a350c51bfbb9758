"""Functions and sizes as values in the text form, and the library against formulas in NumPy."""

import numpy as np
import pytest
import scipy.special

import kernels
from tests.kernels.onnx_models import random


def result_of(expression, **arrays):
    declared = "".join(
        f"{name}: {'bool' if array.dtype == bool else f'f{8 * array.itemsize}'}{list(array.shape)}\n"
        for name, array in arrays.items()
    )
    return kernels.reference(f"{declared}y = {expression}\nreturn y", arrays)["y"]


def test_a_function_gives_the_graph_that_its_body_would():
    defined = kernels.parse("""
        def moments(x, axis=-1):
            m = mean(x, axis)
            return m, mean(x * x, axis)
        x: f32[n, 4]
        a, b = moments(x, axis=0)
        return a, b
    """)
    assert [each.op for each in defined] == ["mean", "mul", "mean"]
    assert kernels.parse(str(defined)) == defined
    a, b = kernels.reference(defined, {"x": np.float32([[1] * 4, [3] * 4])}).values()
    assert (a.tolist(), b.tolist()) == ([2] * 4, [5] * 4)


def test_a_function_has_names_of_its_own_and_hides_the_librarys():
    text = "x: f32[2]\nt = x + 1\ndef silu(x):\n  t = x * 10\n  return t\ny = silu(t) + t\nreturn y"
    assert kernels.reference(text, {"x": np.float32([0, 1])})["y"].tolist() == [11, 22]


def test_a_name_for_an_input_may_be_assigned_again():
    text = "x: i32[1]\ny = x\ny = y + 1\ny = y * x\nreturn y"
    assert kernels.reference(text, {"x": np.int32([3])})["y"] == 12


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def f(a):\n  return f(a)\ny = f(x)", "calls of 'f' do not end"),
        ("def f(a):\n  b = a\ny = f(x)", "'f' returns nothing"),
        ("def f(a):\n  return a + nope\ny = f(x)", r"line 3: unknown value 'nope'.*called on line 4"),
        ("def f(a, b):\n  return a\ny = f(x)", "'b' is missing for f"),
        ("y = top_k(x, 2)", "gives 2 values, where one is needed"),
        ("y, z, w = top_k(x, 2)", "3 names for 2 values"),
        ("y = silu(cast(x, i32))", "line 2: in silu: .*does not take i32"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(kernels.GraphError, match=message):
        kernels.parse(f"x: f32[n]\n{text}\nreturn y")


def test_a_size_is_a_value_that_must_fit_its_dtype():
    graph = kernels.parse("x: f16[n, d]\ny = sum(x, -1) / d\nreturn y")
    assert kernels.reference(graph, {"x": np.full((1, 3), 5, np.float16)})["y"] == 5
    with pytest.raises(kernels.GraphError, match="the size d does not fit f16"):
        kernels.reference(graph, {"x": np.ones((1, 70000), np.float16)})


def test_a_size_is_solved_from_a_multiple_of_it():
    graph = kernels.parse("x: i32[2 * d]\ny = x[:d] * x[d:]\nreturn y")
    assert kernels.reference(graph, {"x": np.int32([1, 2, 3, 4])})["y"].tolist() == [3, 8]
    with pytest.raises(kernels.GraphError, match=r"has shape \[3\], but the graph takes \[2 \* d\]"):
        kernels.reference(graph, {"x": np.int32([1, 2, 3])})


def test_a_size_may_be_named_as_a_storage_dtype_is():
    graph = kernels.parse("x: f32[i3, i4]\ny = cast(reshape(x, [i4, i3]) * i4, i4)\nreturn y")
    assert kernels.parse(str(graph)) == graph
    assert kernels.reference(graph, {"x": np.ones((1, 3), np.float32)})["y"].tolist() == [[3]] * 3


def test_rms_norm_and_silu_compute_16_bit_floats_in_f32():
    x, scale = random(3, 9, dtype=np.float16) * 200, random(9, dtype=np.float16)
    wide = x.astype(np.float64)
    expected = wide / np.sqrt((wide**2).mean(-1, keepdims=True) + 1e-6) * scale
    np.testing.assert_allclose(result_of("rms_norm(x, s)", x=x, s=scale), expected, 1e-3)
    np.testing.assert_allclose(result_of("silu(x)", x=x), wide * scipy.special.expit(wide), 1e-3, 1e-7)


@pytest.mark.parametrize("is_interleaved", [False, True])
def test_rope_rotates_pairs_as_complex_numbers(is_interleaved):
    x, angles = random(2, 5, 8, dtype=np.float64), random(5, 4, dtype=np.float64)
    parts = (np.s_[..., ::2], np.s_[..., 1::2]) if is_interleaved else (np.s_[..., :4], np.s_[..., 4:])
    rotated = (x[parts[0]] + 1j * x[parts[1]]) * np.exp(1j * angles)
    whole = np.repeat(angles, 2, -1) if is_interleaved else np.tile(angles, 2)
    for table in (angles, whole):
        y = result_of(f"rope(x, c, s, {is_interleaved})", x=x, c=np.cos(table), s=np.sin(table))
        np.testing.assert_allclose(y[parts[0]] + 1j * y[parts[1]], rotated)


@pytest.mark.parametrize("heads", [1, 2, 6])
@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_shares_heads_and_takes_the_queries_for_the_last_positions(heads, is_causal):
    q, k, v = (random(2, *shape, dtype=np.float64) for shape in ((6, 3, 4), (heads, 5, 4), (heads, 5, 7)))
    scores = q @ np.repeat(k, 6 // heads, 1).mT / 2
    visible = np.tri(3, 5, 2, bool) if is_causal else np.ones((3, 5), bool)
    expected = scipy.special.softmax(np.where(visible, scores, -np.inf), -1) @ np.repeat(v, 6 // heads, 1)
    np.testing.assert_allclose(result_of(f"attention(q, k, v, causal={is_causal})", q=q, k=k, v=v), expected)
    np.testing.assert_allclose(result_of("attention(q, k, v, mask=m)", q=q, k=k, v=v, m=visible), expected)


def test_the_builder_has_the_library_and_sizes_as_values():
    builder = kernels.Builder()
    values, _ = builder.top_k(builder.input("x", "f32", ["2 * n"]) / "n", 2, name=["top", "at"])
    results = kernels.reference(builder.build([values, "at"]), {"x": np.float32([2, 8, 4, 8])})
    assert {name: each.tolist() for name, each in results.items()} == {"top": [4, 4], "at": [1, 3]}
