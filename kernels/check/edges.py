"""Chooses edge values, and inserts them and other special values into an input's random data.

*Edge values* are those at which arithmetic most often goes wrong: zeros, infinities, NaN, the limits of a
dtype, rounding ties. *Boundary values* are those at which one of the graph's own conditions changes its
outcome, such as 3 for `x * 2 == 6`. Random data would hit neither.

The functions take two random streams. `own` is the input's. `shared` starts in the same state for every
input, so that inputs of one size get their special values at the same positions, and an elementwise op sees
them together. The `insert_` functions change their arrays in place.
"""

import math

import numpy as np

from kernels.check.ranges import Range
from kernels.check.rounding import cast, float_info
from kernels.check.uses import Usage
from kernels.ir.binding import Array, numpy_dtype
from kernels.ir.dtypes import BOOL, DTYPES, F64, DType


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
    reach = 15 if dtype.name == "f16" else 20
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
    overflow = 2.0**limits.maxexp * (1 - half / 2)
    ties = [1 + half, 1 + 3 * half, 1 + half + 2.0 ** (1 - source.precision)]
    return [*ties, float(limits.max), overflow, float(limits.smallest_subnormal) / 2]
