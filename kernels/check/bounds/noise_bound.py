"""Bounds each output by the spread of its stochastic evaluations around the exact one.

A result must pass three tests against the samples. Each element must be close to the exact value. The errors
of a row, or of the tensor, must not be too large together. And 16-bit errors must not be biased to one side,
as truncation makes them. The last two catch faults that are too small to see in any one element.

Sampling is adaptive. Two samples pass most correct results, and more are drawn only while a result fails. So
no correct result fails just because an element's errors happened to cancel in the first few. Samples are
seeded by their number, so the same calls give the same verdicts.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from kernels.check.bounds.perturbation import Perturbation
from kernels.check.bounds.stochastic import StochasticEvaluator
from kernels.check.reference.rounding import float_info, spacing
from kernels.ir.constants import Array
from kernels.ir.dtypes import DType
from kernels.ir.graph import Value

# Errors are injected at three times their real size, so that a comparison that could flip on a target flips
# in some sample.
_AMPLITUDE = 3.0
# The amplitude of each sample in turn. Its deviations are then rescaled to `_AMPLITUDE`. Samples at 1 show
# where a result saturates, and those at 6 reach comparisons that flip only on an unlucky target.
_AMPLITUDES = (*[_AMPLITUDE] * 32, *[1.0] * 16, *[6.0] * 32)
# A result is judged after each of these numbers of samples.
_SAMPLE_COUNTS = (2, 4, 8, 16, 32, len(_AMPLITUDES))
# An element may be twice as far out as any sample, which comes to about 15 standard deviations.
_ELEMENT_MARGIN = 2.0
# Over a row or a tensor, errors may be 2.5 times as large as those of the graph as written.
_GROUP_MARGIN = 2.5 / _AMPLITUDE
# The aggregate tests need this many elements to be meaningful.
_MIN_GROUP_SIZE, _MIN_BIAS_TEST_SIZE = 16, 64


class Verdict(NamedTuple):
    """The judgement of one output. `wrong` is a mask of its wrong elements."""

    wrong: Array
    # The largest error that each element may have, if that is known.
    bound: Array | None = None
    # Why elements are wrong together, though each alone is within its bound.
    note: str = ""


class NoiseBound:
    """Judges results against the samples of one graph on one set of inputs.

    `reference` has the reference's outputs, which are correct by definition and so count as a sample.
    `flushes` says that a target may flush subnormals.
    """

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
        """Judge a result for the output `name`, drawing more samples while it fails and is not grossly wrong.

        The `ignored` elements may hold anything.
        """
        spread = self._spreads[name]
        for count in _SAMPLE_COUNTS:
            if count >= self._count:
                self._extend(count)
                verdict = spread.judge(result, ignored)
                if not verdict.wrong.any() or (count >= 8 and spread.is_gross(result, verdict)):
                    break
        return verdict

    def admits_so_far(self, name: str, result: Array) -> bool:
        """Return whether the samples that have been drawn already are enough to pass `result`."""
        return not self._spreads[name].judge(result, None).wrong.any()

    def _extend(self, count: int) -> None:
        """Draw samples until there are `count`."""
        # Simulating the sums is slow, so it waits until a result has failed on several rounds of samples.
        if self._count < count == _SAMPLE_COUNTS[-2]:
            self._evaluator.exact(simulate_sums=True)
        for number in range(self._count, count):
            outputs = self._evaluator.sample(Perturbation(number, _AMPLITUDES[number], self._flushes))
            for name, spread in self._spreads.items():
                spread.add(outputs[name], _AMPLITUDE / _AMPLITUDES[number])
        self._count = count


class _IntegerSpread:
    """The samples of an integer or bool output, which may lie anywhere between the values that they take."""

    def __init__(self, centre: Array, reference: Array) -> None:
        self.centre = self._low = self._high = centre
        self.add(reference.astype(centre.dtype), 1.0)

    def add(self, sample: Array, scale: float) -> None:
        self._low, self._high = np.minimum(self._low, sample), np.maximum(self._high, sample)

    def judge(self, result: Array, ignored: Array | None) -> Verdict:
        numbers = result.view(np.uint8) if result.dtype == bool else result.astype(self.centre.dtype)
        wrong = np.asarray((numbers < self._low) | (numbers > self._high))
        return Verdict(wrong if ignored is None else wrong & ~ignored)

    def is_gross(self, result: Array, verdict: Verdict) -> bool:
        """Return whether so many elements are wrong that more samples would change nothing."""
        return bool(verdict.wrong.sum() >= max(8, verdict.wrong.size / 4))


class _FloatSpread:
    """The samples of a float output, as deviations from its exact value, `centre`.

    An element that is finite in some samples and not in others is unbounded. The aggregate tests apply only
    if the graph `is_smooth`, since one legal jump would dominate them.
    """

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
        """Record a sample. `scale` converts its deviations to the standard amplitude."""
        error, differs_in_kind = self._errors_in_ulps(sample)
        self._is_unbounded |= differs_in_kind
        self._deviations.append(error * scale)
        self._largest = np.maximum(self._largest, np.abs(self._deviations[-1]))
        self._squares = self._squares + self._deviations[-1] ** 2

    def _errors_in_ulps(self, values: Array) -> tuple[Array, Array]:
        """Return the errors in ulps, and a mask of the mismatches that involve an infinity or a NaN."""
        are_finite = self._is_finite & np.isfinite(values)
        is_same = (values == self.centre) | (np.isnan(values) & np.isnan(self.centre))
        error = np.clip((values - self.centre) / self._ulp, -1e150, 1e150)
        return np.where(are_finite, error, 0), np.asarray(~are_finite & ~is_same)

    def judge(self, result: Array, ignored: Array | None) -> Verdict:
        """Test each element, and if all pass, test the errors together."""
        error, differs_in_kind = self._errors_in_ulps(result.astype(np.float64))
        is_judged = ~self._is_unbounded if ignored is None else ~self._is_unbounded & ~ignored
        # An element with any noise may be at least one ulp off. One with none must be exact.
        radius = np.maximum(_ELEMENT_MARGIN * self._largest, self._largest > 0)
        wrong = np.asarray(is_judged & (differs_in_kind | (np.abs(error) > radius)))
        bound = radius * self._ulp
        if wrong.any() or not self._is_smooth or error.size < _MIN_GROUP_SIZE:
            return Verdict(wrong, bound)
        # No scale is less than the standard deviation of rounding the result itself, 1/√12 ulp.
        scale = np.maximum(np.sqrt(self._squares / len(self._deviations)), 0.29 * _AMPLITUDE)
        wrong, note = self._judge_aggregate(error, np.where(is_judged & (radius > 0), 1 / scale, 0))
        return Verdict(wrong & (error != 0), bound, note)

    def _judge_aggregate(self, error: Array, weights: Array) -> tuple[Array, str]:
        """Compare the norm of the errors, and their bias, with those of the samples.

        `weights` puts all the elements on one scale, and is 0 for those that do not count. Return a mask of
        the elements that fail, and a note for the report.
        """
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
        """Return whether so many elements are so far out that more samples would change nothing."""
        assert verdict.bound is not None
        distance = np.abs(result.astype(np.float64) - self.centre)
        is_far = verdict.wrong & ~(distance <= np.maximum(4 * verdict.bound, 1e-3 * np.abs(self.centre)))
        return bool(is_far.sum() >= max(min(4, is_far.size) if self._is_smooth else 4, is_far.size / 20))
