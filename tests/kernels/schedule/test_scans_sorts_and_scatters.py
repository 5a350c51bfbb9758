"""Compiled scans, sorts and scatters give NumPy's results, at a cost that grows in step with their size."""

import numpy as np
import pytest

import kernels
from tests.kernels.support import TARGETS

POOL = np.float32([np.nan, -np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 2.5])


def compiled(text, target):
    return kernels.compile(text.replace("; ", "\n"), target=TARGETS[target])


@pytest.mark.parametrize("target", ["tiny_base", "host"])
def test_sorts_are_stable_with_nan_last_in_rows_of_any_length(target):
    executable = compiled("x: f32[2, n]; i = argsort(x); y = take_along_axis(x, i); return i, y", target)
    for length in (1, 70, 3001):
        x = np.random.default_rng(length).choice(POOL, (2, length))
        order, values = executable.run({"x": x}).values()
        np.testing.assert_array_equal(order, np.argsort(x, kind="stable"))
        assert values.tobytes() == np.take_along_axis(x, order, -1).tobytes()


def test_top_k_takes_nan_for_the_largest_and_ties_in_order():
    x = np.float32([1, 3, np.nan, 3, -0.0, 0])
    values, indices = compiled("x: f32[6]; y, i = top_k(x, 5); return y, i", "base").run({"x": x}).values()
    assert indices.tolist() == [2, 1, 3, 0, 4]
    np.testing.assert_array_equal(values, x[indices])


@pytest.mark.parametrize("target", ["tiny_v35", "host"])
def test_scans_and_scatters_are_numpys(target):
    text = "x: i32[n, 3]; i: i64[k]; u: i32[k, 3]; a = cumsum(x, 0); b = scatter(x, i, u)"
    text += "; c = scatter(x, i, u, combine='add')"
    rng = np.random.default_rng(0)
    x, u, i = (
        rng.integers(-9, 9, (900, 3), np.int32),
        rng.integers(-9, 9, (2000, 3), np.int32),
        rng.integers(-900, 900, 2000),
    )
    executable, replaced, added = compiled(f"{text}; return a, b, c", target), x.copy(), x.copy()
    replaced[i] = u
    np.add.at(added, i, u)
    results = executable.run({"x": x, "i": i, "u": u}).values()
    np.testing.assert_array_equal(list(results), [x.cumsum(0), replaced, added])
    with pytest.raises(kernels.DeviceFault, match="900 is out of range"):
        executable.run({"x": x, "i": np.int64([900]), "u": u[:1]})


@pytest.mark.slow
@pytest.mark.parametrize("expression", ["cumsum(x)", "sort(x)", "scatter(x, i, x, combine='add')"])
def test_eight_times_the_elements_cost_far_less_than_the_square(expression):
    executable, cycles = compiled(f"x: f32[n]; i: i32[n]; y = {expression}; return y", "tiny_base"), []
    for n in (4000, 32000):
        executable.run({"x": np.ones(n, np.float32), "i": np.arange(n, dtype=np.int32)})
        cycles.append(executable.stats["cycles"])
    assert cycles[1] < 16 * cycles[0]


def test_a_scan_or_a_sort_with_no_axis_flattens():
    y = compiled("x: i8[n, 2]; y = cumprod(x) + sort(x, None); return y", "base").run(
        {"x": np.int8([[1, 2], [3, 4]])}
    )["y"]
    assert y.tolist() == [2, 4, 9, 28]
