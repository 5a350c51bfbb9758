"""Plants edge values, ties and telling rows in an input's default data."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from kernels.check.edges import edge_values, far_values
from kernels.check.ranges import Range
from kernels.check.uses import Rows, Use
from kernels.ir.binding import Array
from kernels.ir.dtypes import DType

# Places repeat with this period, which is cheap. It is prime, so that it never falls in step with a tile.
_PERIOD = 4099
_MOST_EDGES = 4096
_TIES = (1, 2, 3, 0.5, 0.25, -1, -2, -0.5, 16, 32, 2**-6, 2**-7, 0)


def places(size: int, start: float, stop: float, random: np.random.Generator) -> Array:
    """The positions that lie between two shares of a shuffle. Equal generators give equal shuffles."""
    period = min(size, _PERIOD)
    order = random.permutation(period)[round(start * period) : round(stop * period)]
    positions = (order[:, None] + np.arange(0, size, _PERIOD)).ravel()
    return np.asarray(positions[positions < size])


def plant_pivots(data: Array, pivots: Array, random: np.random.Generator) -> None:
    if pivots.size and data.size > 1:
        positions = places(data.size, 0, 0.4, random)
        data[positions] = _each_then_any(pivots, positions.size, random)


def plant_edges(
    data: Array, dtype: DType, use: Use, span: Range, shared: np.random.Generator, own: np.random.Generator
) -> None:
    """Inputs of one size get their edges in the same places, so that the edges meet one another."""
    edges = edge_values(dtype, use, span)
    count = min(data.size // 4, max(edges.size, data.size // 16), _MOST_EDGES)
    if use.fan_in > 1:
        count = min(count, data.size // (16 * use.fan_in))
    if count:
        positions = places(data.size, 0, 0.25, shared)
        positions = positions[np.arange(min(count, positions.size)) * max(positions.size // count, 1)]
        values = _each_then_any(edges, positions.size, own)
        if dtype.is_float and not (use.summed or use.multiplied or use.indexes):
            rest = values[max(edges.size, values.size // 2) :]
            rest[:] = far_values(dtype, rest.size, own)
        data[positions] = values


def plant_meetings(arrays: Sequence[Array], edges: Sequence[Array], shared: np.random.Generator) -> None:
    """Makes every edge of each array meet every edge of any other, or of any two others, as room allows.

    Each place stands for a polynomial modulo a prime, whose value at k picks the edge of array k. Any two
    values are met by one line and any three by one parabola, so more arrays need no more room.
    """
    size, least = arrays[0].size, max(len(arrays), *(each.size for each in edges))
    prime = next(n for n in itertools.count(least) if all(n % factor for factor in range(2, n)))
    terms = max((terms for terms in (2, 3) if terms <= len(arrays) and prime**terms <= size // 16), default=0)
    if terms:
        coefficients = np.indices((prime,) * terms).reshape(terms, -1)
        positions = places(size, 0.4, 0.5, shared)[: prime**terms]
        for number, (array, own) in enumerate(zip(arrays, edges, strict=True)):
            array.flat[positions] = own[number ** np.arange(terms) @ coefficients % prime % own.size]


def plant_ties(
    data: Array, dtype: DType, span: Range, shared: np.random.Generator, own: np.random.Generator
) -> None:
    """Puts a few round numbers in the same places of each input. Half of them are the same number too."""
    low, high = span
    pool = [number for number in _TIES if low <= number <= high and (dtype.is_float or number % 1 == 0)][:3]
    if pool:
        positions = places(data.size, 0.5 if data.size < 8 else 0.7, 1, shared)
        picks = shared.integers(0, len(pool), positions.size)
        picks[1::2] = own.integers(0, len(pool), positions.size // 2)
        data[positions] = np.array(pool).astype(data.dtype)[picks]


def repeat_halves(data: Array, rows: Rows) -> Array:
    """Every other row ends as it begins, so its extreme comes twice, whatever is computed from it first."""
    table = _table(data, rows)
    half = table.shape[1] // 2
    table[::2, table.shape[1] - half :] = table[::2, :half]
    return _restore(table, rows)


def level_rows(data: Array, rows: Rows, shared: np.random.Generator) -> Array:
    """Makes most rows one value throughout, or but for one element. Else `any` is never false."""
    table = _table(data, rows)
    levelled = np.where((np.arange(len(table)) % 4 == 3)[:, None], table, table[:, :1])
    odd_rows = np.arange(0, len(table), 4)
    odd_ones = odd_rows, shared.integers(0, table.shape[1], odd_rows.size)
    levelled[odd_ones] = table[odd_ones]
    return _restore(levelled, rows)


def _each_then_any(options: Array, count: int, random: np.random.Generator) -> Array:
    picks = random.integers(0, options.size, count)
    picks[: options.size] = random.permutation(options.size)[:count]
    return options[picks]


def _order(rows: Rows) -> list[int]:
    return [axis for axis in range(len(rows.shape)) if axis not in rows.axes] + list(rows.axes)


def _table(data: Array, rows: Rows) -> Array:
    length = math.prod(rows.shape[axis] for axis in rows.axes)
    return data.reshape(rows.shape).transpose(_order(rows)).reshape(-1, length).copy()


def _restore(table: Array, rows: Rows) -> Array:
    order = _order(rows)
    return table.reshape([rows.shape[axis] for axis in order]).transpose(np.argsort(order).tolist()).ravel()
