"""Judges results by the spread of noisy evaluations around the exact one.

A few evaluations are enough to pass most right results. More are made only while a result does not pass, so
no right one fails because some element's errors happened to cancel in the first few.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from kernels.check.noise import StochasticEvaluator
from kernels.check.perturbation import Perturbation
from kernels.check.rounding import float_info, spacing
from kernels.ir.binding import Array
from kernels.ir.dtypes import DType
from kernels.ir.graph import Value

# Errors are taken three times as large as real ones, so that a comparison that a target may turn is turned.
_AMPLITUDE = 3.0
# Deviations are scaled to that amplitude. Those at 1 show where a result saturates, and those at 6 reach the
# comparisons that only an unlucky target turns.
_AMPLITUDES = (*[_AMPLITUDE] * 32, *[1.0] * 16, *[6.0] * 32)
_SAMPLE_COUNTS = (2, 4, 8, 16, 32, len(_AMPLITUDES))
# An element may be twice as far out as any evaluation, which comes to about 15 standard deviations.
_ELEMENT_MARGIN = 2.0
# Over a row or a tensor, errors may be 2.5 times as large as those of the graph as written.
_GROUP_MARGIN = 2.5 / _AMPLITUDE
_MIN_GROUP_SIZE, _MIN_BIAS_TEST_SIZE = 16, 64


class Verdict(NamedTuple):
    wrong: Array
    # The largest error that each element may have, if that is known.
    bound: Array | None = None
    # Why elements are wrong together, though each alone is within its bound.
    note: str = ""


class NoiseBound:
    """`as_written` are the reference's outputs, which are right by definition."""

    def __init__(
        self, evaluator: StochasticEvaluator, reference: Mapping[Value, Array], flushes: bool
    ) -> None:
        self._evaluator, self._flushes, self._count = evaluator, flushes, 0
        exact = evaluator.exact()
        self._spreads = {
            value.name: _FloatSpread(exact[value.name], own, value.dtype, not evaluator.has_discontinuities)
            if value.dtype.is_float
            else _IntegerSpread(exact[value.name], own)
            for value, own in reference.items()
        }

    def judge(self, name: str, result: Array, ignored: Array | None = None) -> Verdict:
        """The `ignored` elements may hold anything."""
        spread = self._spreads[name]
        for count in _SAMPLE_COUNTS:
            if count >= self._count:
                self._extend(count)
                verdict = spread.judge(result, ignored)
                if not verdict.wrong.any() or (count >= 8 and spread.is_gross(result, verdict)):
                    break
        return verdict

    def admits_so_far(self, name: str, result: Array) -> bool:
        """Whether the evaluations that have been made are enough to pass it."""
        return not self._spreads[name].judge(result, None).wrong.any()

    def _extend(self, count: int) -> None:
        if self._count < count == _SAMPLE_COUNTS[-2]:
            self._evaluator.exact(simulate_sums=True)
        for number in range(self._count, count):
            outputs = self._evaluator.sample(Perturbation(number, _AMPLITUDES[number], self._flushes))
            for name, spread in self._spreads.items():
                spread.add(outputs[name], _AMPLITUDE / _AMPLITUDES[number])
        self._count = count


class _IntegerSpread:
    """An integer or a truth may lie anywhere between the values that it has been seen to take."""

    def __init__(self, centre: Array, reference: Array) -> None:
        self.centre = self._low = self._high = centre
        self.add(reference, 1.0)

    def add(self, sample: Array, scale: float) -> None:
        self._low, self._high = np.minimum(self._low, sample), np.maximum(self._high, sample)

    def judge(self, result: Array, ignored: Array | None) -> Verdict:
        numbers = result.view(np.uint8) if result.dtype == bool else result
        wrong = np.asarray((numbers < self._low) | (numbers > self._high))
        return Verdict(wrong if ignored is None else wrong & ~ignored)

    def is_gross(self, result: Array, verdict: Verdict) -> bool:
        return bool(verdict.wrong.sum() >= max(8, verdict.wrong.size / 4))


class _FloatSpread:
    """An element that is finite in some evaluations and not in others may hold anything."""

    def __init__(self, centre: Array, reference: Array, dtype: DType, is_smooth: bool) -> None:
        self._dtype, self._is_smooth = dtype, is_smooth
        self.centre = np.where(np.abs(centre) > float_info(dtype).max, centre * np.inf, centre)
        self._is_finite = np.isfinite(self.centre)
        self._ulp = spacing(self.centre, dtype)
        self._is_unbounded = np.zeros(centre.shape, bool)
        # In ulps, so that their squares stay in range.
        self._deviations: list[Array] = []
        self._largest, self._squares = np.zeros(centre.shape), np.zeros(centre.shape)
        self.add(reference.astype(np.float64), _AMPLITUDE)

    def add(self, sample: Array, scale: float) -> None:
        error, differs_in_kind = self._errors_in_ulps(sample)
        self._is_unbounded |= differs_in_kind
        self._deviations.append(error * scale)
        self._largest = np.maximum(self._largest, np.abs(self._deviations[-1]))
        self._squares = self._squares + self._deviations[-1] ** 2

    def _errors_in_ulps(self, values: Array) -> tuple[Array, Array]:
        """Return the errors in ulps, and where just one of the two is finite or they differ otherwise."""
        are_finite = self._is_finite & np.isfinite(values)
        is_same = (values == self.centre) | (np.isnan(values) & np.isnan(self.centre))
        error = np.clip((values - self.centre) / self._ulp, -1e150, 1e150)
        return np.where(are_finite, error, 0), np.asarray(~are_finite & ~is_same)

    def judge(self, result: Array, ignored: Array | None) -> Verdict:
        error, differs_in_kind = self._errors_in_ulps(result.astype(np.float64))
        is_judged = ~self._is_unbounded if ignored is None else ~self._is_unbounded & ~ignored
        radius = np.maximum(_ELEMENT_MARGIN * self._largest, self._largest > 0)
        wrong = np.asarray(is_judged & (differs_in_kind | (np.abs(error) > radius)))
        bound = radius * self._ulp
        if wrong.any() or not self._is_smooth or error.size < _MIN_GROUP_SIZE:
            return Verdict(wrong, bound)
        # No scale is less than that of rounding the result itself.
        scale = np.maximum(np.sqrt(self._squares / len(self._deviations)), 0.29 * _AMPLITUDE)
        wrong, note = self._judge_aggregate(error, np.where(is_judged & (radius > 0), 1 / scale, 0))
        return Verdict(wrong & (error != 0), bound, note)

    def _judge_aggregate(self, error: Array, weights: Array) -> tuple[Array, str]:
        """Hold the sizes of the errors, and their lean to one side, against those of the evaluations."""
        own, others = error * weights, [each * weights for each in self._deviations]
        for axis in (None, -1) if error.shape[-1] >= _MIN_GROUP_SIZE else (None,):
            size, *sizes = (np.sqrt((each * each).sum(axis, keepdims=True)) for each in (own, *others))
            is_counted = np.count_nonzero(weights, axis=axis, keepdims=True) >= _MIN_GROUP_SIZE
            excess = np.where(is_counted, size / (_GROUP_MARGIN * np.max(sizes, 0) + 1e-300), 0)
            if (excess > 1).any():
                note = (
                    f"no one error is out of bounds, but together they are {excess.max():.2g} times too large"
                )
                return np.broadcast_to(excess > 1, error.shape), note
        if self._dtype.bytes == 2 and (count := np.count_nonzero(weights)) >= _MIN_BIAS_TEST_SIZE:
            signs = np.sign(np.where(self._is_finite, self.centre, 0))
            bias, *biases = (float((each * signs).sum()) / count for each in (own, *others))
            if abs(bias) > max(_GROUP_MARGIN * max(map(abs, biases)), 0.5 / _AMPLITUDE):
                side = "towards zero, as truncation does" if bias < 0 else "away from zero"
                note = f"no one error is out of bounds, but they lean {side}"
                return np.asarray(own * signs * bias > 0), note
        return np.zeros(error.shape, bool), ""

    def is_gross(self, result: Array, verdict: Verdict) -> bool:
        """Whether so many are so far out that more evaluations would change nothing."""
        assert verdict.bound is not None
        distance = np.abs(result.astype(np.float64) - self.centre)
        is_far = verdict.wrong & ~(distance <= np.maximum(4 * verdict.bound, 1e-3 * np.abs(self.centre)))
        return bool(is_far.sum() >= max(min(4, is_far.size) if self._is_smooth else 4, is_far.size / 20))
