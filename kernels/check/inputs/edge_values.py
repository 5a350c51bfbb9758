"""Chooses edge values, and inserts them and other special values into an input's random data.

*Edge values* are those at which arithmetic most often goes wrong: zeros, infinities, NaN, the limits of a
dtype, rounding ties. *Boundary values* are those at which one of the graph's own conditions changes its
outcome, such as 3 for `x * 2 == 6`. Random data would hit neither.

The functions take two random streams. `own` is the input's. `shared` starts in the same state for every
input, so that inputs of one size get their special values at the same positions, and an elementwise op sees
them together. The `insert_` functions change their arrays in place.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from kernels.check.inputs.graph_analysis import ReducedAxes, Usage
from kernels.check.inputs.ranges import Range
from kernels.check.reference.rounding import cast, float_info
from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.dtypes import BOOL, DTYPES, F64, DType

# Positions repeat with this period, which saves shuffling a large tensor. It is prime, so that it never lines
# up with a tile.
_PERIOD = 4099
_MAX_EDGE_VALUES = 4096
_ROUND_NUMBERS = (1, 2, 3, 0.5, 0.25, -1, -2, -0.5, 16, 32, 2**-6, 2**-7, 0)


def edge_values(dtype: DType, usage: Usage, value_range: Range) -> Array:
    """Return the edge values for an input of this dtype and usage. For indices they are the range's ends."""
    if usage.gather_extents:
        return np.array(value_range, numpy_dtype(dtype))
    if dtype is BOOL:
        return np.array([False, True])
    if dtype.is_integer:
        return np.array(_integer_edges(dtype, usage), numpy_dtype(dtype))
    numbers = [0.0, 1.0, math.inf]
    if not usage.sum_length and not usage.product_length:
        # Sums and products get none of these: beside a huge or a tiny term, errors in the others would not
        # show.
        limits = float_info(dtype)
        numbers += map(float, (limits.max, limits.smallest_normal, limits.smallest_subnormal))
        numbers += [0.5, 1.5, 2.5, 1 + float(limits.eps)]
        for target in DTYPES.values():
            numbers += _cast_edges(dtype, target) if target in usage.cast_targets else []
    return cast(np.array([math.nan, *numbers, *(-number for number in numbers)]), F64, dtype)


def wide_range_values(dtype: DType, count: int, random: np.random.Generator) -> Array:
    """Return floats of both signs, with magnitudes spread from about a millionth to a million."""
    reach = min(int(math.log2(dtype.largest)), 20)
    return cast(np.exp2(random.uniform(-reach, reach, count)) * random.choice([-1, 1], count), F64, dtype)


def _integer_edges(dtype: DType, usage: Usage) -> list[int]:
    lowest, highest = int(dtype.lowest), int(dtype.highest)
    numbers = [0, 1, -1, 2, lowest, highest, lowest + 1, highest - 1, *sorted(usage.count_limits)]
    for precision in sorted(target.precision for target in usage.cast_targets if target.is_float):
        # A rounding tie, and a number just above one, which a cast that rounds twice mistakes for a tie.
        top = dtype.bits - 2
        numbers += [(1 << precision) + 1, (1 << top) + (1 << max(top - precision, 0)) + 1]
    return [number for number in dict.fromkeys(numbers) if lowest <= number <= highest]


def _cast_edges(source: DType, target: DType) -> list[float]:
    """Return the floats at which a cast to `target` overflows, underflows or rounds a tie."""
    if target.is_integer:
        limit = float(target.highest + 1)
        return [limit, limit - 1, limit * (1 - 2.0**-source.precision)]
    if not target.is_float or target.precision >= source.precision:
        return []
    limits, half = float_info(target), 2.0**-target.precision
    overflow = target.largest + 2.0 ** (limits.maxexp - 1) * half
    ties = [1 + half, 1 + 3 * half, 1 + half + 2.0 ** (1 - source.precision)]
    return [*ties, float(limits.max), overflow, float(limits.smallest_subnormal) / 2]


def _choose_positions(size: int, start: float, stop: float, random: np.random.Generator) -> Array:
    """Return the flat positions that lie between the fractions `start` and `stop` of a random shuffle.

    Streams in the same state give the same shuffle, so disjoint fractions then give disjoint positions.
    """
    period = min(size, _PERIOD)
    order = random.permutation(period)[round(start * period) : round(stop * period)]
    positions = (order[:, None] + np.arange(0, size, _PERIOD)).ravel()
    return np.asarray(positions[positions < size])


def insert_boundary_values(data: Array, boundary_values: Array, random: np.random.Generator) -> None:
    """Overwrite 40% of `data` with the boundary values."""
    if boundary_values.size and data.size > 1:
        positions = _choose_positions(data.size, 0, 0.4, random)
        data[positions] = _sample_covering(boundary_values, positions.size, random)


def insert_edge_values(
    data: Array,
    dtype: DType,
    usage: Usage,
    value_range: Range,
    shared: np.random.Generator,
    own: np.random.Generator,
) -> None:
    """Overwrite about a sixteenth of `data` with edge values, or up to a quarter if it is small.

    An input that is reduced gets so few that only about one result in sixteen meets one.
    """
    edges = edge_values(dtype, usage, value_range)
    count = min(data.size // 4, max(edges.size, data.size // 16), _MAX_EDGE_VALUES)
    if usage.fan_in > 1:
        count = min(count, data.size // (16 * usage.fan_in))
    if count:
        positions = _choose_positions(data.size, 0, 0.25, shared)
        positions = positions[np.arange(min(count, positions.size)) * max(positions.size // count, 1)]
        values = _sample_covering(edges, positions.size, own)
        if dtype.is_float and not (usage.sum_length or usage.product_length or usage.gather_extents):
            # Once each edge value has appeared, up to half of the positions go to values of all magnitudes.
            rest = values[max(edges.size, values.size // 2) :]
            rest[:] = wide_range_values(dtype, rest.size, own)
        data[positions] = values


def insert_edge_combinations(
    arrays: Sequence[Array], edges: Sequence[Array], shared: np.random.Generator
) -> None:
    """Insert every pair of edge values from any two arrays, or every triple from any three if there is room.

    This is pairwise testing with an orthogonal array. Each position stands for a polynomial modulo a prime,
    whose value at k selects the edge value of array k. One line passes through any two points and one
    parabola through any three, so more arrays need no more positions. Nothing is inserted if even the pairs
    would take over a sixteenth of the positions.
    """
    size, minimum = arrays[0].size, max(len(arrays), *(each.size for each in edges))
    prime = next(n for n in itertools.count(minimum) if all(n % factor for factor in range(2, n)))
    terms = max((terms for terms in (2, 3) if terms <= len(arrays) and prime**terms <= size // 16), default=0)
    if terms:
        coefficients = np.indices((prime,) * terms).reshape(terms, -1)
        positions = _choose_positions(size, 0.4, 0.5, shared)[: prime**terms]
        for number, (array, own) in enumerate(zip(arrays, edges, strict=True)):
            array.flat[positions] = own[number ** np.arange(terms) @ coefficients % prime % own.size]


def insert_equal_values(
    data: Array, dtype: DType, value_range: Range, shared: np.random.Generator, own: np.random.Generator
) -> None:
    """Insert a few round numbers, so that a comparison of two inputs sometimes finds them equal.

    Every input gets them at the same positions, and in half of those the same number too.
    """
    low, high = value_range
    pool = [
        number for number in _ROUND_NUMBERS if low <= number <= high and (dtype.is_float or number % 1 == 0)
    ][:3]
    if pool:
        positions = _choose_positions(data.size, 0.5 if data.size < 8 else 0.7, 1, shared)
        picks = shared.integers(0, len(pool), positions.size)
        picks[1::2] = own.integers(0, len(pool), positions.size // 2)
        data[positions] = np.array(pool).astype(data.dtype)[picks]


def tie_row_extremes(data: Array, rows: ReducedAxes) -> Array:
    """Return `data` with the first half of every other row repeated in its second half.

    The row's extreme then occurs twice, whatever elementwise ops come before the `argmax` or `argmin`.
    """
    table = _to_table(data, rows)
    half = table.shape[1] // 2
    table[::2, table.shape[1] - half :] = table[::2, :half]
    return _from_table(table, rows)


def make_rows_uniform(data: Array, rows: ReducedAxes, shared: np.random.Generator) -> Array:
    """Return `data` with most rows holding one value throughout, or in all but one element.

    On random rows `any` would always be true, and `all` always false.
    """
    table = _to_table(data, rows)
    uniform = np.where((np.arange(len(table)) % 4 == 3)[:, None], table, table[:, :1])
    # Of every four rows, the first keeps one random element, two are uniform, and the last stays random.
    odd_rows = np.arange(0, len(table), 4)
    odd_ones = odd_rows, shared.integers(0, table.shape[1], odd_rows.size)
    uniform[odd_ones] = table[odd_ones]
    return _from_table(uniform, rows)


def _sample_covering(options: Array, count: int, random: np.random.Generator) -> Array:
    """Return `count` random picks from `options`, starting with each option once."""
    picks = random.integers(0, options.size, count)
    picks[: options.size] = random.permutation(options.size)[:count]
    return options[picks]


def _axis_order(rows: ReducedAxes) -> list[int]:
    return [axis for axis in range(len(rows.shape)) if axis not in rows.axes] + list(rows.axes)


def _to_table(data: Array, rows: ReducedAxes) -> Array:
    """Return a copy of flat `data` as a matrix with one row for each result of the reduction."""
    length = math.prod(rows.shape[axis] for axis in rows.axes)
    return data.reshape(rows.shape).transpose(_axis_order(rows)).reshape(-1, length).copy()


def _from_table(table: Array, rows: ReducedAxes) -> Array:
    """Undo `_to_table`."""
    order = _axis_order(rows)
    return table.reshape([rows.shape[axis] for axis in order]).transpose(np.argsort(order).tolist()).ravel()
