"""Lists the ranges that most of an input's values may come from, and draws values from a range.

`range_search.py` picks one of the candidates for each input.
"""

import math
from collections.abc import Iterable

import numpy as np

from kernels.check.inputs.graph_analysis import Usage
from kernels.check.reference.rounding import narrow
from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.dtypes import BOOL, DType

# The lowest and the highest value. For integers both are included.
Range = tuple[float, float]

# No float range's width is a power of two, so that draws fill the significand and their sums need rounding.
_FLOAT_RANGES: tuple[Range, ...] = (
    (-4.7, 4.7),
    (-0.99, 0.99),
    (0.05, 9.7),
    (1.05, 9.7),
    (0.05, 0.95),
    (-0.45, 0.45),
    (-47.0, 47.0),
    (-9.7, -0.05),
    (-0.03, 0.03),
    (10.5, 97.0),
    (0.001, 0.03),
)
_INTEGER_RANGES: tuple[Range, ...] = (
    (-100, 100),
    (-9, 9),
    (1, 100),
    (1, 9),
    (-2, 2),
    (0, 1),
    (-9, -1),
    (0, 0),
)

# Past this many terms, the error that a sum is allowed is large enough to hide one missing term.
LONG_SUM = 256
# Past this many factors, a product of ordinary values is likely to overflow or to vanish.
_LONG_PRODUCT = 8


def candidate_ranges(
    dtype: DType,
    usage: Usage,
    literals: Iterable[float],
    extents: Iterable[int] = (),
    allow_negative_indices: bool = True,
) -> list[Range]:
    """Return the ranges worth trying for an input, the preferred one first.

    Ranges around the graph's `literals` come last, for graphs such as `log(x - 5)`. `extents` are those of
    the graph's axes, any of which an index may run along.
    """
    if dtype is BOOL:
        return [(0, 1)]
    ranges: list[Range] = []
    if usage.gather_extents:
        extent = min(usage.gather_extents)
        if allow_negative_indices:
            ranges.append((-extent, extent - 1))
        # The narrower ones leave room for an offset, as in gather(x, i + 1).
        ranges += [(0, extent - 1), (0, extent - 2), (1, extent - 1)]
        # For `gather(flat, row * classes + label)`, smaller extents are tried as the number of classes.
        ranges += [(0, own - 1) for own in sorted(extents, reverse=True) if 1 < own < extent][:3]
        ranges.append((0, extent // 4))
    if usage.count_limits:
        ranges.append((0, min(usage.count_limits) - 1))
    if dtype.is_integer and not usage.sum_length:
        ranges.append((dtype.lowest, dtype.highest))
    ranges += _FLOAT_RANGES if dtype.is_float else _INTEGER_RANGES
    for number in literals:
        size = abs(number)
        ranges += [(-2.3 * size, 2.3 * size), (0.1 * number, 1.9 * number), (1.1 * number, 2.9 * number)]
    if dtype.is_integer:
        ranges = [(_nearest_integer(low, dtype), _nearest_integer(high, dtype)) for low, high in ranges]
    return list(dict.fromkeys((min(ends), max(ends)) for ends in ranges))


def _nearest_integer(number: float, dtype: DType) -> int:
    return int(min(max(round(number), dtype.lowest), dtype.highest))


def draw_values(
    value_range: Range,
    dtype: DType,
    usage: Usage,
    size: int,
    random: np.random.Generator,
    exact_sums: bool = True,
) -> Array:
    """Return a flat array of `size` random values from a range.

    With `exact_sums`, the terms of a long sum get so few significant bits that no order of addition rounds.
    Only one result is then correct, and a single lost term shows. The factors of a long `prod` take their
    sign from the range, and have a size near 1.
    """
    if dtype is BOOL:
        return np.asarray(_unit_samples(size, np.dtype(np.float32), random) < 0.5)
    if dtype.is_integer:
        return _draw_integers(value_range, dtype, usage, size, random)
    low, high = value_range
    values = _unit_samples(size, numpy_dtype(dtype.wide), random)
    values -= 0.5
    values *= high - low
    values += (high + low) / 2
    if usage.product_length > _LONG_PRODUCT:
        # Factors near 1 in size keep a long product from overflowing or vanishing, in any order: it stays
        # within a factor of e to the 40th of 1, which f32 holds.
        sizes = np.exp(random.uniform(-1, 1, size) * min(0.7, 40 / usage.product_length))
        values = np.copysign(sizes, values)
    elif exact_sums and usage.sum_length > LONG_SUM and high > low:
        # Odd multiples of a power of two add up exactly in any order, and none of them is zero.
        step = 2.0 ** math.floor(math.log2((high - low) / 32))
        values = (np.floor(values / step) + 0.5) * step
    return narrow(values, dtype)


def _unit_samples(size: int, dtype: np.dtype[np.float32], random: np.random.Generator) -> Array:
    """Return random numbers from 0 to 1.

    A small sample is stratified, so that it covers the range, and a single number stays away from the ends.
    """
    fractions = random.random(size, dtype)
    if size == 1:
        return np.asarray(0.25 + fractions / 2)
    return fractions if size > 256 else ((random.permutation(size) + fractions) / size).astype(dtype)


def _draw_integers(
    value_range: Range, dtype: DType, usage: Usage, size: int, random: np.random.Generator
) -> Array:
    low, high = map(int, value_range)
    values: Array = random.integers(low, high, size, numpy_dtype(dtype.wide), endpoint=True)
    if (low, high) == (dtype.lowest, dtype.highest) and dtype.bytes > 1 and not usage.gather_extents:
        # Uniform draws are nearly all huge. A random shift makes every magnitude about equally likely.
        values >>= random.integers(0, dtype.bits - 3, size, np.uint8).astype(values.dtype)
    if usage.product_length > _LONG_PRODUCT:
        # A few even factors would wrap a product to zero.
        values |= 1
    return narrow(values, dtype)
