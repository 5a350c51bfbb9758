"""The test oracle: decides which results are correct for one graph on one set of inputs.

It combines the two kinds of bound. Under `strict`, a result must lie in the interval that the number rules
give it. Where that interval is too wide to expose a fault, as it is in any deep graph, the result must also
be within the noise bound. Under `relaxed` the noise bound alone decides. Elements that the numerics leave
undefined are not judged.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kernels.check.bounds.noise_bound import NoiseBound, Verdict
from kernels.check.bounds.propagation import Expected, expect_outputs
from kernels.check.bounds.stochastic import StochasticEvaluator
from kernels.check.bounds.undefined import reads_nan_bits, undefined_outputs
from kernels.check.numerics import STRICT, Numerics
from kernels.check.reference.rounding import is_subnormal, narrow, spacing
from kernels.ir.binding import bind
from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.forking import cached_property
from kernels.ir.graph import Graph

# An interval up to this many ulps wide still exposes a kernel that computes in the next smaller float type.
_NARROW_ULPS, _NARROW_ULPS_OF_16_BITS = 512, 2
_MEDIAN_SAMPLES = 4096


class Oracle:
    """Judges results for one graph on one set of inputs. `expected` has each output's reference value.

    Under `strict`, passing a run's `results` tightens the check: the ops that read a correct output are
    bounded from the array that they really got.
    """

    def __init__(
        self,
        graph: Graph,
        inputs: Mapping[str, Any],
        numerics: Numerics = STRICT,
        results: Mapping[str, Any] | None = None,
    ) -> None:
        self.graph, self.numerics = graph, numerics
        self.inputs, self.sizes = bind(graph, inputs)
        self._undefined: dict[str, Array] = {}
        with np.errstate(all="ignore"):
            if numerics != STRICT or any(map(reads_nan_bits, graph)):
                values, self._undefined = undefined_outputs(graph, self.inputs, self.sizes, numerics)
            if numerics.is_relaxed:
                self.expected = {each.name: Expected(values[each.name], each.dtype) for each in graph.outputs}
            else:
                self.expected = expect_outputs(graph, inputs, results, numerics, stop_when_vacuous=True)

    def judge(self, name: str, result: Array) -> Verdict:
        """Return the verdict on `result`, which must have the dtype and shape of the output `name`."""
        expected, ignored = self.expected[name], self._undefined.get(name)
        with np.errstate(all="ignore"):
            if self.numerics.flush_subnormals:
                # Any op may flush, even one that only moves its operand, and any may not.
                pairs = ((result, expected.value), (expected.value, result))
                is_flushed = np.logical_or(*((a == 0) & is_subnormal(b, expected.dtype) for a, b in pairs))
                ignored = is_flushed if ignored is None else ignored | is_flushed
            if self.numerics.is_relaxed:
                return self._noise_bound.judge(name, result, ignored)
            is_right = expected.admits(result)
            if self.numerics.either_zero and expected.dtype.is_float:
                is_right = is_right | ((result == 0) & expected.admits(np.asarray(-result)))
            wrong = np.asarray(~is_right if ignored is None else ~is_right & ~ignored)
            if (is_wide := self._wide_elements[name]) is None:
                return Verdict(wrong)
            verdict = self._noise_bound.judge(
                name, result, ~is_wide if ignored is None else ~is_wide | ignored
            )
            # Either bound fails the result. Report the one that finds more wrong elements.
            return verdict if verdict.wrong.sum() > wrong.sum() else Verdict(wrong)

    def admits_anything(self, name: str) -> bool:
        """Return whether the output's bound is so wide that no number in any element would be wrong."""
        expected, dtype = self.expected[name], self.expected[name].dtype
        if not expected.value.size or not (self.numerics.is_relaxed or expected.admits_anything):
            return False
        ends = (
            narrow(np.full(expected.value.shape, end, numpy_dtype(dtype.wide)), dtype)
            for end in (dtype.lowest, dtype.highest)
        )
        with np.errstate(all="ignore"):
            is_bounded = self.numerics.is_relaxed or self._wide_elements[name] is not None
            return not is_bounded or all(self._noise_bound.admits_so_far(name, end) for end in ends)

    def exact_outputs(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Return the graph's outputs for `inputs`, computed in f64 with no rounding to their dtypes."""
        with np.errstate(all="ignore"):
            return StochasticEvaluator(
                self.graph, inputs, self.sizes, replace(STRICT, base="relaxed")
            ).exact()

    @cached_property
    def _wide_elements(self) -> dict[str, Array | None]:
        return {name: _wide_elements(expected) for name, expected in self.expected.items()}

    @cached_property
    def _noise_bound(self) -> NoiseBound:
        reference = {value: self.expected[value.name].value for value in self.graph.outputs}
        evaluator = StochasticEvaluator(self.graph, self.inputs, self.sizes, self.numerics)
        return NoiseBound(evaluator, reference, self.numerics.flush_subnormals)


def _wide_elements(expected: Expected) -> Array | None:
    """Return a mask of the elements whose interval is too wide to expose a fault, or None if none is."""
    interval, dtype = expected.span, expected.dtype
    if interval is None or not expected.value.size:
        return None
    is_wide = interval.low != interval.high
    if dtype.is_float:
        value = expected.value.astype(np.float64)
        sample = value.flat[:: value.size // _MEDIAN_SAMPLES | 1]
        sizes = np.abs(sample[np.isfinite(sample)])
        # An element that is small because its terms cancelled is measured in the ulps of a typical one.
        typical = np.median(sizes) if sizes.size else 0.0
        ulps = _NARROW_ULPS_OF_16_BITS if dtype.bytes <= 2 else _NARROW_ULPS
        widest = ulps * spacing(np.maximum(np.abs(value), typical), dtype)
        is_unbounded = (interval.low == -np.inf) & (interval.high == np.inf)
        is_wide = is_unbounded | (
            np.isfinite(value) & ~(interval.high.astype(np.float64) - interval.low <= widest)
        )
    return np.asarray(is_wide) if is_wide.any() else None
