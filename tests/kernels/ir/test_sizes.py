"""Symbolic sizes behave as the integers that they stand for."""

import itertools
import operator
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernels.ir.errors import GraphError
from kernels.ir.shapes import slice_range
from kernels.ir.sizes import Size, dense_strides, maximum, minimum
from kernels.ir.syntax import parse_size

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
n, m = Size.symbol("n"), Size.symbol("m")
OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (operator.floordiv, lambda a, b: a // b if b else 0),
    (minimum, min),
    (maximum, max),
]
trees = st.recursive(
    st.sampled_from(["n", "m"]) | st.integers(-3, 8),
    lambda parts: st.tuples(st.sampled_from(OPERATIONS), parts, parts),
    max_leaves=8,
)
bindings = st.fixed_dictionaries({"n": st.integers(0, 12), "m": st.integers(0, 12)})


def as_size(tree):
    if isinstance(tree, tuple):
        return tree[0][0](as_size(tree[1]), as_size(tree[2]))
    return Size.symbol(tree) if isinstance(tree, str) else Size.of(tree)


def as_integer(tree, values):
    if isinstance(tree, tuple):
        return tree[0][1](as_integer(tree[1], values), as_integer(tree[2], values))
    return values.get(tree, tree)


@seeded
@given(trees, bindings)
def test_a_size_evaluates_as_its_expression_does(tree, values):
    size, expected = as_size(tree), as_integer(tree, values)
    assert size.evaluate(values) == expected
    assert expected >= 0 or not size.never_negative


@seeded
@given(trees)
def test_a_size_survives_printing_and_pickling(tree):
    size = as_size(tree)
    assert parse_size(str(size)) == size
    assert pickle.loads(pickle.dumps(size)) == size


@seeded
@given(st.none() | st.integers(-9, 9), st.none() | st.integers(-9, 9), st.sampled_from([-3, -1, 1, 2, 5]))
def test_a_slice_of_a_symbolic_axis_follows_pythons_rules(start, stop, step):
    first, length = slice_range((start, stop, step), n)
    for extent in range(12):
        expected = range(extent)[start:stop:step]
        assert length.evaluate({"n": extent}) == len(expected)
        assert not expected or first.evaluate({"n": extent}) == expected[0]


@pytest.mark.parametrize("step", [-2, -1, 1, 3])
def test_a_slice_with_symbolic_bounds_follows_pythons_rules(step):
    for bounds in itertools.product([None, 2, -2, m, m - 3, -m - 1, n - m], repeat=2):
        first, length = slice_range((*bounds, step), n)
        for sizes in ({"n": extent, "m": other} for extent in range(6) for other in range(8)):
            start, stop = (each.evaluate(sizes) if isinstance(each, Size) else each for each in bounds)
            expected = range(sizes["n"])[start:stop:step]
            assert length.evaluate(sizes) == len(expected), (bounds, sizes)
            assert not expected or first.evaluate(sizes) == expected[0], (bounds, sizes)


def test_equal_polynomials_are_one_size():
    assert len({(n + m) * (n - m), n * n - m * m}) == 1
    assert (4 * n + 8) // 4 == n + 2
    assert n // 2 * 2 != n


def test_exact_division_finds_a_factor_or_says_that_there_is_none():
    assert (n * m + n).divide_exactly(m + 1) == n
    assert (n * m + 1).divide_exactly(m) is None


def test_a_minimum_is_simplified_only_if_that_is_provable():
    assert minimum(n, n + 1) == n
    assert str(minimum(n, m)) == str(minimum(m, n)) == "min(m, n)"


def test_rounding_up_leaves_a_multiple_alone():
    assert (8 * n).round_up(4) == 8 * n
    assert [n.round_up(4).evaluate({"n": extent}) for extent in (0, 1, 4, 5)] == [0, 4, 4, 8]


def test_dense_strides_are_row_major():
    assert dense_strides((n, m, Size.of(3))) == (3 * m, Size.of(3), Size.of(1))


@pytest.mark.parametrize("text", ["n / 2", "1.5", "n +", "", "n; m", "f32", "k"])
def test_what_is_not_a_size_is_rejected(text):
    with pytest.raises(GraphError):
        parse_size(text, ["n", "m"])
