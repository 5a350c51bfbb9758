"""Implements a case's own `tolerance`, which replaces the default bounds.

`atol`, `rtol` and `ulp` limit the error of each element. The *criteria*, diff1 to diff4, each measure a whole
tensor, and are also what recorded cases are replayed with. docs/kernels/checking.md gives their formulas.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from kernels.check.reference.rounding import as_bits, float_info
from kernels.ir.constants import Array
from kernels.ir.dtypes import DType
from kernels.ir.errors import GraphError, suggestion

CRITERIA = ("diff1", "diff2", "diff3", "diff3_2", "diff4")
_EPSILON = 1e-9
_MIN_DIFF4_PAIRS = 100


@dataclass(frozen=True)
class Tolerance:
    """Limits on each element's error, which add up, and limits on the criteria.

    One with no limits stands for `exact`, and its caller must then compare bits.
    """

    rtol: float | None = None
    atol: float | None = None
    ulp: float | None = None
    diff1: float | None = None
    diff2: float | None = None
    diff3: float | None = None
    diff3_2: float | None = None
    diff4: float | None = None

    @staticmethod
    def read(given: Any) -> Tolerance:
        """Parse `exact` or a mapping of limits. Raises `GraphError` if it is invalid."""
        if given == "exact":
            return Tolerance()
        keys = [field.name for field in fields(Tolerance)]
        if not isinstance(given, Mapping) or not given:
            raise GraphError(f"a tolerance is 'exact' or a mapping of {', '.join(keys)}, not {given!r}")
        for key, limit in given.items():
            if key not in keys:
                raise GraphError(f"unknown tolerance '{key}'.{suggestion(str(key), keys)}")
            if isinstance(limit, bool) or not isinstance(limit, int | float) or not 0 <= limit < math.inf:
                raise GraphError(f"the tolerance {key} must be a finite number, 0 or more, not {limit!r}")
        return Tolerance(**given)

    def max_error(self, expected: Array, dtype: DType) -> Array:
        """Return the largest error allowed to each element, which is inf if only criteria are given."""
        size = np.abs(expected.astype(np.float64))
        if self.rtol is None and self.atol is None and self.ulp is None:
            return np.full(size.shape, np.inf)
        spacing: Array | float = 1.0
        if dtype.is_float:
            normal = np.maximum(size, float(float_info(dtype).smallest_normal))
            spacing = np.ldexp(1.0, np.frexp(normal)[1] - dtype.precision)
        return np.asarray((self.atol or 0) + (self.rtol or 0) * size + (self.ulp or 0) * spacing)

    def admits(self, result: Array, expected: Array, dtype: DType) -> Array:
        """Return a mask of the correct elements. NaNs and infinities must match in position."""
        close = distance(result, expected, dtype) <= self.max_error(expected, dtype)
        same = (result == expected) | (np.isnan(result) & np.isnan(expected))
        return np.where(np.isfinite(result) & np.isfinite(expected), close, same)

    def failed_criteria(self, result: Array, expected: Array, dtype: DType) -> list[str]:
        """Return a line for each criterion that `result` fails."""
        complaints = []
        for name in CRITERIA:
            if (limit := getattr(self, name)) is not None:
                error = score(name, result, expected, dtype)
                if name == "diff4" and error in (0, 1):
                    complaints.append(f"diff4 is {error:g}: every error is {'down' if error else 'up'}wards")
                elif name != "diff4" and not error <= limit:
                    complaints.append(f"{name} is {error:.3g}, over its limit of {limit:g}")
        return complaints


def distance(a: Array, b: Array, dtype: DType) -> Array:
    """Return the absolute differences as f64. Integers are subtracted first, so that no digit is lost."""
    if dtype.is_integer:
        return as_bits(np.asarray(np.maximum(a, b) - np.minimum(a, b))).astype(np.float64)
    return np.asarray(np.abs(a.astype(np.float64) - b.astype(np.float64)))


def score(criterion: str, result: Array, baseline: Array, dtype: DType) -> float:
    """Return the value of one criterion, over the elements where both arrays are finite.

    diff4 is the fraction of the distinct unequal pairs in which the result is the lower. It is NaN if there
    are too few pairs.
    """
    finite = np.isfinite(result) & np.isfinite(baseline)
    result, baseline = result[finite], baseline[finite]
    error, size = distance(result, baseline, dtype), np.abs(baseline.astype(np.float64))
    # Scaling by a power of two changes no digit, and keeps the sums of large f64 values finite.
    scale = math.ldexp(1, -max(math.frexp(size.max(initial=0))[1], 0))
    match criterion:
        case "diff1":
            return float((error * scale).sum() / ((size * scale).sum() + _EPSILON * scale))
        case "diff2":
            return float(
                np.sqrt(((error * scale) ** 2).sum() / (((size * scale) ** 2).sum() + _EPSILON * scale**2))
            )
        case "diff3":
            small = size < (1e-4 if dtype.bytes == 2 else 1e-6)
            return float(np.where(small, error, error / (size + _EPSILON)).max(initial=0))
        case "diff3_2":
            return float(error.max(initial=0))
    pairs = np.unique(np.stack([as_bits(result), as_bits(baseline)])[:, error > 0], axis=1).view(result.dtype)
    return float((pairs[0] < pairs[1]).mean()) if pairs.shape[1] >= _MIN_DIFF4_PAIRS else math.nan
