"""The random errors of one noisy evaluation. Arrays are f64."""

from collections.abc import Sequence

import numpy as np

from kernels.check.rounding import float_info, spacing
from kernels.ir.binding import Array
from kernels.ir.dtypes import F64, DType

_GOLDEN_RATIO_BITS = np.uint64(0x9E3779B97F4A7C15)


class Perturbation:
    """Each error is `amplitude` times as large as a real one. Evaluations differ in their `number`."""

    def __init__(self, number: int, amplitude: float, flushes: bool) -> None:
        self._random, self._amplitude = np.random.default_rng(number), amplitude
        # What a target either does or does not is done in every other evaluation.
        self._is_odd = number % 2 == 1
        self._flushes = flushes and self._is_odd

    def systematic_error(self, error: Array) -> Array:
        """Return an error that has one sign for all the elements."""
        return np.asarray(error * (self._amplitude if self._random.random() < 0.5 else -self._amplitude))

    def uniform_error(self, bound: Array) -> Array:
        """Return errors whose real ones are at most `bound`, and mostly less."""
        return np.asarray(bound * self._amplitude * (self._random.random(np.shape(bound)) - 0.5))

    def function_error(self, y: Array, ulps: int, dtype: DType) -> Array:
        """A polynomial errs mostly to one side over a whole range of arguments."""
        bound = spacing(y, dtype) * ulps * (y != 0)
        return np.asarray(self.systematic_error(0.4 * bound) + self.uniform_error(0.3 * bound))

    def sometimes_replace(self, other: Array | float, places: Array, y: Array) -> Array:
        """Put in another result that the rules allow, in every other evaluation."""
        return np.where(places, other, y) if self._is_odd and np.any(places) else y

    def add_sum_error(self, y: Array, deviation: Array, may_lose_infinity: bool) -> Array:
        """A running mean or a rescaled sum turns an infinity into NaN."""
        y = y + deviation * self._amplitude * self._random.standard_normal(y.shape)
        return self.sometimes_replace(np.nan, np.isinf(y) & may_lose_infinity, np.asarray(y))

    def add_rounding_error(self, y: Array, dtype: DType, size: Array | None, is_exact: Array | bool) -> Array:
        """Round to the spacing that `dtype` has at `size`, or else at `y`, on a randomly shifted grid.

        So equal values get equal errors, as they do in a real run, and those do not average out in a sum.
        """
        sizes, phase = np.abs(y), self._random.random()
        step = spacing(sizes if size is None else np.fmax(size, sizes), dtype)
        if dtype is F64:  # There are no further digits to go by, and our own arithmetic errs as much.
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
        return np.where(np.abs(y) < float_info(dtype).smallest_normal, 0.0, y) if self._flushes else y

    def nan_near_limits(self, y: Array, operands: Sequence[Array], dtype: DType) -> Array:
        """Give NaN where an operand is so large or so small that another order of factors may overflow."""
        limit = 2.0 ** (float_info(dtype).maxexp // 3)
        for sizes in map(np.abs, operands):
            y = self.sometimes_replace(np.nan, (sizes > limit) | ((sizes < 1 / limit) & (sizes > 0)), y)
        return y
