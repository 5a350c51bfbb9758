"""Estimates the standard deviation of the error that a sum, or a sum of products, gets from its order.

Each addition rounds a partial sum, so the errors add up like the steps of a random walk (Higham and Mary).
They do not where many terms are alike or too small to count, and that bias is measured. Operands are f64.
"""

from functools import partial

import numpy as np

from kernels.check.products import contract, contraction_length
from kernels.check.rounding import float_info, spacing
from kernels.ir.binding import Array, numpy_dtype
from kernels.ir.dtypes import DType
from kernels.ir.graph import Instruction

_MIN_BIASED_TERMS = 16
# Adding so many products one at a time takes about a second.
_MAX_SIMULATED_PRODUCTS = 300_000_000


def _rounding_deviation(accumulator: DType) -> float:
    """Return the deviation of one rounding, as a share of what is rounded."""
    return 2.0**-accumulator.precision / 2


def random_order_deviation(total: Array, norm: Array, count: Array | int, accumulator: DType) -> Array:
    """`norm` is the root of the sum of the terms' squares."""
    return np.asarray(_rounding_deviation(accumulator) * np.sqrt(count) * np.hypot(0.7 * norm, 0.6 * total))


def initial_value_deviation(count: int, accumulator: DType) -> float:
    """Return it as a share of a large value that the accumulator starts with."""
    return float(_rounding_deviation(accumulator) * count**0.5)


def row_sum_deviation(rows: Array, accumulator: DType, *, is_running: bool) -> Array:
    """Return it for the sums of the last axis in any order, even with all the terms of one sign first.

    A mean that `is_running`, as Welford's is, rounds for a term of zero too.
    """
    total, sizes = rows.sum(-1), np.abs(rows)
    count = rows.shape[-1] if is_running else np.count_nonzero(rows, axis=-1)
    peak = (sizes.sum(-1) + np.abs(total)) / 2
    grid = np.asarray(spacing(peak, accumulator))
    scaled = rows / grid[..., None]
    typical = random_order_deviation(total, grid * np.sqrt((scaled * scaled).sum(-1)), count, accumulator)
    # This is what an accumulator as large as the peak would lose of each term.
    lost = scaled - np.rint(scaled)
    worst = _rounding_deviation(accumulator) * np.sqrt(count) * 0.6 * peak * lost.any(-1)
    for share in (1, 0.5, 0.25) if rows.shape[-1] > _MIN_BIASED_TERMS else ():
        lost -= np.rint(lost / share) * share
        bias = np.abs(lost.sum(-1))
        worst = np.maximum(worst, grid * bias * (bias > share * np.sqrt(count)))
    return _infinite_on_overflow(np.maximum(typical, worst), peak, accumulator)


def simulated_row_sum_error(rows: Array, accumulator: DType) -> Array:
    """Return it by adding the terms one at a time: as they come, and sorted, so that like errors follow."""
    terms, total = rows.astype(numpy_dtype(accumulator)), rows.sum(-1)
    if not rows.size:
        return np.zeros(total.shape)
    orders = (terms, terms[..., ::-1], ascending := np.sort(terms, -1), ascending[..., ::-1])
    errors = [np.abs(np.cumsum(each, -1)[..., -1] - total) for each in orders]
    # It is an error that is known to occur, and no deviation, so it needs less of a margin.
    return np.asarray(np.nan_to_num(np.max(errors, 0), posinf=0) / 2)


def row_product_deviation(rows: Array, accumulator: DType) -> Array:
    """Return it for the products of the last axis. It is infinite if some order overflows or underflows."""
    sizes, limits = np.abs(rows), float_info(accumulator)
    peak, trough = np.maximum(sizes, 1).prod(-1), np.minimum(np.where(sizes == 0, 1, sizes), 1).prod(-1)
    deviation = _rounding_deviation(accumulator) * rows.shape[-1] ** 0.5 * 2 * sizes.prod(-1)
    return np.where((peak > limits.max) | (trough < limits.smallest_normal), np.inf, deviation)


def contraction_deviation(
    instruction: Instruction, a: Array, b: Array, total: Array, accumulator: DType
) -> Array:
    """Return it for a matrix product or a convolution, whose terms come in no particular order."""
    count = contraction_length(instruction, a, b)
    norm = np.sqrt(contract(instruction, a * a, b * b))
    underflow = (norm > 0) * count**0.5 * float(float_info(accumulator).smallest_subnormal)
    deviation = random_order_deviation(total, norm, count, accumulator) + underflow
    return _infinite_on_overflow(deviation, norm * count**0.5, accumulator)


def simulated_contraction_error(
    instruction: Instruction, a: Array, b: Array, total: Array, accumulator: DType
) -> Array:
    """Return it by adding the products one at a time. That is slow, and sees what the data's order does."""
    if total.size * contraction_length(instruction, a, b) > _MAX_SIMULATED_PRODUCTS:
        return np.zeros(())
    a, b = (each.astype(numpy_dtype(accumulator)) for each in (a, b))
    return np.nan_to_num(contract(instruction, a, b, partial(_sequential_error, accumulator)), posinf=0)


def _sequential_error(accumulator: DType, a: Array, b: Array) -> Array:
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
