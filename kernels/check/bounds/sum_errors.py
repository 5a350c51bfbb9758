"""Estimates the error that a sum, or a sum of products, gets from its order of addition.

Each addition rounds a partial sum. If those errors are independent, they add up like the steps of a random
walk, and grow with √n where the worst case grows with n. This is probabilistic rounding error analysis
(Higham and Mary). The `_deviation` functions give the standard deviation of that error.

The errors are not independent where many terms are alike, or too small to change the accumulator: they are
then biased to one side. The `simulated_` functions catch that by running real orders in the accumulator's
type. All operands are f64.
"""

from functools import partial

import numpy as np

from kernels.check.reference.reductions import Fold, contract, contraction_length
from kernels.check.reference.rounding import float_info, spacing
from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.dtypes import DType
from kernels.ir.graph import Instruction

_MIN_BIASED_TERMS = 16
# Adding so many products one at a time takes about a second.
_MAX_SIMULATED_PRODUCTS = 300_000_000


def _rounding_deviation(accumulator: DType) -> float:
    """Return the standard deviation of one rounding, relative to the value that is rounded."""
    return 2.0**-accumulator.precision / 2


def random_order_deviation(total: Array, norm: Array, count: Array | int, accumulator: DType) -> Array:
    """Return the deviation of a sum of `count` terms in random order.

    `total` is the sum, and `norm` the root of the sum of the terms' squares.
    """
    # A typical partial sum has a random part of about norm / √2, and a drift of about total / √3.
    return np.asarray(_rounding_deviation(accumulator) * np.sqrt(count) * np.hypot(0.7 * norm, 0.6 * total))


def initial_value_deviation(count: int, accumulator: DType) -> float:
    """Return the relative deviation of a large initial value after `count` terms are added to it."""
    return float(_rounding_deviation(accumulator) * count**0.5)


def row_sum_deviation(rows: Array, accumulator: DType, *, is_running: bool) -> Array:
    """Return the deviation of the sums of the last axis in the worst plausible order.

    That may take all the terms of one sign first. If `is_running`, zero terms count too, since a running mean
    such as Welford's rounds for them as well.
    """
    total, sizes = rows.sum(-1), np.abs(rows)
    count = rows.shape[-1] if is_running else np.count_nonzero(rows, axis=-1)
    peak = (sizes.sum(-1) + np.abs(total)) / 2
    grid = np.asarray(spacing(peak, accumulator))
    scaled = rows / grid[..., None]
    typical = random_order_deviation(total, grid * np.sqrt((scaled * scaled).sum(-1)), count, accumulator)
    # The part of each term, in ulps, that an accumulator as large as the peak would round away.
    lost = scaled - np.rint(scaled)
    worst = _rounding_deviation(accumulator) * np.sqrt(count) * 0.6 * peak * lost.any(-1)
    # Look for bias at the peak and in the two binades below it: losses that add up to more than chance would.
    for share in (1, 0.5, 0.25) if rows.shape[-1] > _MIN_BIASED_TERMS else ():
        lost -= np.rint(lost / share) * share
        bias = np.abs(lost.sum(-1))
        worst = np.maximum(worst, grid * bias * (bias > share * np.sqrt(count)))
    return _infinite_on_overflow(np.maximum(typical, worst), peak, accumulator)


def simulated_row_sum_error(rows: Array, accumulator: DType) -> Array:
    """Return a deviation for the sums of the last axis, from adding their terms one at a time.

    They are added in both directions, as they come and sorted. Sorting makes similar errors follow one
    another.
    """
    terms, total = rows.astype(numpy_dtype(accumulator)), rows.sum(-1)
    if not rows.size:
        return np.zeros(total.shape)
    orders = (terms, terms[..., ::-1], ascending := np.sort(terms, -1), ascending[..., ::-1])
    errors = [np.abs(np.cumsum(each, -1)[..., -1] - total) for each in orders]
    # This is an error that really occurs, and not a standard deviation, so it needs less of a margin.
    return np.asarray(np.nan_to_num(np.max(errors, 0), posinf=0) / 2)


def running_sum_deviation(x: Array, axis: int, accumulator: DType) -> Array:
    """Return the deviation of the running sums along an axis, whether taken in order or as a tree."""
    totals, count = x.cumsum(axis), np.ones_like(x).cumsum(axis)
    peak, norm = np.fmax.accumulate(np.abs(totals), axis), np.sqrt((x * x).cumsum(axis))
    # The error of adding in order stays with all the later sums, so each is allowed the largest so far.
    errors = np.nan_to_num(np.abs(x.astype(numpy_dtype(accumulator)).cumsum(axis) - totals), posinf=0)
    deviation = np.fmax(
        random_order_deviation(peak, norm, count, accumulator), np.fmax.accumulate(errors, axis) / 2
    )
    return _infinite_on_overflow(deviation, np.abs(x).cumsum(axis), accumulator)


def product_deviation(factors: Array, accumulator: DType, fold: Fold) -> Array:
    """Return the deviation of `prod` or `cumprod`, or inf where some order overflows or underflows."""
    sizes, limits, product = np.abs(factors), float_info(accumulator), partial(fold, np.multiply)
    peak, trough = product(np.maximum(sizes, 1)), product(np.minimum(np.where(sizes == 0, 1, sizes), 1))
    deviation = (
        _rounding_deviation(accumulator) * fold(np.add, np.ones_like(sizes)) ** 0.5 * 2 * product(sizes)
    )
    return np.where((peak > limits.max) | (trough < limits.smallest_normal), np.inf, deviation)


def contraction_deviation(
    instruction: Instruction, a: Array, b: Array, total: Array, accumulator: DType
) -> Array:
    """Return the deviation of a matrix product or a convolution, whose terms come in no particular order."""
    count = contraction_length(instruction, a, b)
    norm = np.sqrt(contract(instruction, a * a, b * b))
    underflow = (norm > 0) * count**0.5 * float(float_info(accumulator).smallest_subnormal)
    deviation = random_order_deviation(total, norm, count, accumulator) + underflow
    return _infinite_on_overflow(deviation, norm * count**0.5, accumulator)


def simulated_contraction_error(
    instruction: Instruction, a: Array, b: Array, total: Array, accumulator: DType
) -> Array:
    """Return a deviation for a matrix product or a convolution, from adding its terms one at a time.

    This sees the effect of the data's own order. It is slow, so a very large product gets 0.
    """
    if total.size * contraction_length(instruction, a, b) > _MAX_SIMULATED_PRODUCTS:
        return np.zeros(())
    a, b = (each.astype(numpy_dtype(accumulator)) for each in (a, b))
    return np.nan_to_num(contract(instruction, a, b, partial(_sequential_error, accumulator)), posinf=0)


def _sequential_error(accumulator: DType, a: Array, b: Array) -> Array:
    """Return, for `a @ b` summed in order, the larger of its real error and its random-walk deviation."""
    exact = np.asarray(np.matmul(a.astype(np.float64), b))
    a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    partial_sums = a[..., :0] @ b[..., :0, :]
    squares = partial_sums.copy()
    for index in range(a.shape[-1]):
        partial_sums += a[..., index, None] * b[..., None, index, :]
        squares += partial_sums * partial_sums
    walk = _rounding_deviation(accumulator) * np.sqrt(squares).reshape(exact.shape)
    return np.asarray(np.maximum(walk, np.abs(partial_sums.reshape(exact.shape) - exact)))


def _infinite_on_overflow(deviation: Array, peak: Array, accumulator: DType) -> Array:
    return np.where(peak > float_info(accumulator).max, np.inf, deviation)
