"""Draws the random errors of one stochastic evaluation.

`ErrorModel` says how large each error is, and this module gives it a distribution: systematic, uniform,
normal, or that of rounding. Some freedoms are not errors but choices, such as whether to flush subnormals.
Odd-numbered evaluations take them all, and even-numbered ones none. All arrays are f64.
"""

from collections.abc import Sequence

import numpy as np

from kernels.check.reference.rounding import float_info, is_subnormal, spacing
from kernels.ir.constants import Array
from kernels.ir.dtypes import F64, DType

# The multiplier of Fibonacci hashing.
_GOLDEN_RATIO_BITS = np.uint64(0x9E3779B97F4A7C15)


class Perturbation:
    """The source of errors for one evaluation, seeded by its `number`.

    Each error is `amplitude` times as large as a real one. `flushes` says that a target may flush subnormals.
    """

    def __init__(self, number: int, amplitude: float, flushes: bool) -> None:
        self._random, self._amplitude = np.random.default_rng(number), amplitude
        # Whether this evaluation takes the choices that a target is free to take or leave.
        self._is_odd = number % 2 == 1
        self._flushes = flushes and self._is_odd

    def systematic_error(self, error: Array) -> Array:
        """Return `error` amplified, with one random sign for all its elements."""
        return np.asarray(error * (self._amplitude if self._random.random() < 0.5 else -self._amplitude))

    def uniform_error(self, bound: Array) -> Array:
        """Return independent uniform errors, for real ones that are at most `bound` and mostly less."""
        return np.asarray(bound * self._amplitude * (self._random.random(np.shape(bound)) - 0.5))

    def function_error(self, y: Array, ulps: int, dtype: DType) -> Array:
        """Return the error of a function that is good to `ulps`, where its result is `y`.

        It is mostly systematic, since a polynomial errs to one side over a whole range of arguments.
        """
        bound = spacing(y, dtype) * ulps * (y != 0)
        return np.asarray(self.systematic_error(0.4 * bound) + self.uniform_error(0.3 * bound))

    def sometimes_replace(self, other: Array | float, places: Array, y: Array) -> Array:
        """Return `y`, with the equally legal result `other` at `places` in every other evaluation."""
        return np.where(places, other, y) if self._is_odd and np.any(places) else y

    def add_sum_error(self, y: Array, deviation: Array, may_lose_infinity: bool) -> Array:
        """Return `y` with a normal error of standard deviation `deviation`.

        With `may_lose_infinity`, an infinity may become NaN, as it does in a running mean or a rescaled sum.
        """
        y = y + deviation * self._amplitude * self._random.standard_normal(y.shape)
        return self.sometimes_replace(np.nan, np.isinf(y) & may_lose_infinity, np.asarray(y))

    def add_rounding_error(self, y: Array, dtype: DType, size: Array | None, is_exact: Array | bool) -> Array:
        """Return `y` with the error of rounding to `dtype`, except where it `is_exact`.

        The error is that of rounding to a randomly shifted grid, with the spacing that `dtype` has at `y`, or
        at `size` if that is larger. So equal values get equal errors, as in a real run, and those do not
        average out in a sum. A result too large for `dtype` becomes infinite.
        """
        sizes, phase = np.abs(y), self._random.random()
        step = spacing(sizes if size is None else np.fmax(size, sizes), dtype)
        # An f64 has no further digits to round, so hash its bits instead. The error is doubled, since this
        # evaluation's own arithmetic errs as much as the target's.
        if dtype is F64:
            bits = np.asarray(sizes).view(np.uint64) + np.uint64(phase * 2**52)
            error = ((bits * _GOLDEN_RATIO_BITS >> np.uint64(11)) * 2.0**-53 - 0.5) * 2
        else:
            error = sizes / step + phase
            error -= np.rint(error)
        error *= step * self._amplitude * np.sign(y)
        result = np.asarray(y + np.where(is_exact, 0, error) if np.any(is_exact) else y + error)
        if not np.all(sizes < (largest := float(float_info(dtype).max)) / 2):
            result = np.where(np.isfinite(y), result, y)
            result = np.where(np.abs(result) > largest, result * np.inf, result)
        return self.flush_subnormals(result, dtype)

    def flush_subnormals(self, y: Array, dtype: DType) -> Array:
        """Return `y` with the subnormals of `dtype` set to zero, if this evaluation flushes them."""
        return np.where(is_subnormal(y, dtype) | (y == 0), 0.0, y) if self._flushes else y

    def nan_near_limits(self, y: Array, operands: Sequence[Array], dtype: DType) -> Array:
        """Return `y` with NaN, in every other evaluation, where an operand is extremely large or small.

        Another order of factors may overflow or underflow there, and the NaN leaves the element unbounded.
        """
        limit = 2.0 ** (float_info(dtype).maxexp // 3)
        for sizes in map(np.abs, operands):
            y = self.sometimes_replace(np.nan, (sizes > limit) | ((sizes < 1 / limit) & (sizes > 0)), y)
        return y
