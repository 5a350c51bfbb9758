"""Compares one run's results with the reference, and describes each wrong output.

By default an `Oracle` decides what is correct. A case may replace it with a `tolerance`, and may also list an
output's values under `expect.values`, which are checked in addition.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernels.check import report
from kernels.check.bounds.noise_bound import Verdict
from kernels.check.bounds.propagation import Expected
from kernels.check.inputs.recipes import parse_numbers
from kernels.check.numerics import STRICT
from kernels.check.oracle import Oracle
from kernels.check.reference.evaluation import all_values
from kernels.check.tolerance import Tolerance, distance
from kernels.ir.constants import Array
from kernels.ir.errors import GraphError, suggestion_or_list
from kernels.ir.graph import Graph, Value
from kernels.ir.sizes import shape_text


@dataclass(frozen=True)
class Mismatch:
    """What is wrong with one output, as `lines` for a report.

    If it is `inconclusive`, the result passed, but so would almost any other.
    """

    output: str
    expected: Array
    lines: tuple[str, ...]
    inconclusive: bool = False
    # Whether the result has the right dtype and shape, so that its values could be compared.
    has_values: bool = True
    # Which elements are wrong, if any single one is.
    wrong: Array | None = None


def compare(
    graph: Graph,
    inputs: Mapping[str, Any],
    results: Mapping[str, Any],
    tolerance: Any = None,
    values: Mapping[str, Any] | None = None,
    *,
    allow_all_nan: bool = False,
    oracle: Oracle | None = None,
) -> list[Mismatch]:
    """Check a run's `results`, and return a `Mismatch` for each output that is wrong or inconclusive.

    `tolerance` and `values` are a case's keys, as plain data, and raise `GraphError` if they are invalid.
    Without a tolerance, `oracle` decides what is correct, and by default it follows the strict rules. An
    output that is expected to be all NaN is inconclusive, unless `allow_all_nan` is set.
    """
    if tolerance is None:
        # Listed values need the bound around the reference, so the results must not tighten it.
        oracle = oracle or Oracle(graph, inputs, STRICT, None if values else results)
        limits, expected = None, oracle.expected
    else:
        limits, everything = Tolerance.read(tolerance), all_values(graph, inputs)
        # An empty tolerance is `exact`.
        limits = None if limits == Tolerance() else limits
        expected = {each.name: Expected(everything[each.name], each.dtype) for each in graph.outputs}
    with np.errstate(all="ignore"):
        listed = _parse_listed_values(values or {}, expected)
        comparer = _Comparer(graph, inputs, limits, oracle if tolerance is None else None, allow_all_nan)
        mismatches = [
            comparer.find_mismatch(
                output, expected[output.name], results.get(output.name), listed.get(output.name)
            )
            for output in graph.outputs
        ]
    return [mismatch for mismatch in mismatches if mismatch]


def _parse_listed_values(values: Mapping[str, Any], expected: Mapping[str, Expected]) -> dict[str, Array]:
    """Return a case's `expect.values` as arrays of the outputs' dtypes and shapes."""
    arrays = {}
    for name, numbers in values.items():
        if name not in expected:
            hint = suggestion_or_list(name, expected, "outputs")
            raise GraphError(f"there are values for '{name}', which is not an output.{hint}")
        try:
            array, shape = parse_numbers(numbers, expected[name].dtype), expected[name].value.shape
        except GraphError as error:
            raise GraphError(f"the values for '{name}': {error.message}") from None
        if array.size != expected[name].value.size:
            raise GraphError(
                f"there are {array.size} values for '{name}', whose shape is {shape_text(shape)}"
            )
        arrays[name] = array.reshape(shape)
    return arrays


@dataclass(frozen=True)
class _Comparer:
    """Compares outputs by a tolerance's `limits`, or by an oracle, or with neither bit for bit."""

    graph: Graph
    inputs: Mapping[str, Array]
    limits: Tolerance | None
    oracle: Oracle | None
    allow_all_nan: bool

    def find_mismatch(
        self, output: Value, expected: Expected, result: Any, listed: Array | None
    ) -> Mismatch | None:
        """Return an output's first problem: its form, its values, its listed values, or too weak a check."""
        name, value = output.name, expected.value
        if problem := _describe_wrong_form(result, value):
            return Mismatch(name, value, (f"{name}: {problem}",), has_values=False)
        result = np.asarray(result)
        if mismatch := self.differences(output, expected, result):
            return mismatch
        if listed is not None:
            return self.differences(output, Expected(listed, output.dtype), result, is_listed=True)
        if value.size and np.isnan(value.flat[0]) and np.isnan(value).all():
            if self.allow_all_nan:
                return None
            problem = "every expected value is NaN, so little is checked; give data inside the ops' domains"
        elif self.oracle and self.oracle.admits_anything(name):
            problem = "the bound lets any value pass; give tamer data, or a tolerance"
        return Mismatch(name, value, (f"{name}: {problem}",), inconclusive=True) if problem else None

    def differences(
        self, output: Value, expected: Expected, result: Array, is_listed: bool = False
    ) -> Mismatch | None:
        """Describe the wrong elements of `result`, or return None if it is correct.

        With `is_listed`, `expected` holds a case's listed values, and not the reference's.
        """
        value, dtype = expected.value, output.dtype
        if self.limits:
            verdict = Verdict(~self.limits.admits(result, value, dtype), self.limits.max_error(value, dtype))
        elif self.oracle and not is_listed:
            verdict = self.oracle.judge(output.name, result)
        else:
            verdict = Verdict(~expected.admits(result))
            # The result has passed already, so a listed value that is also within the bound agrees with it.
            if self.oracle:
                verdict = Verdict(verdict.wrong & self.oracle.judge(output.name, value).wrong)
        lines = []
        if (wrong := np.asarray(verdict.wrong)).any():
            if verdict.note and (wrong & (result != value)).any():
                wrong = wrong & (result != value)
            errors, bounds = distance(result, value, dtype), _error_bounds(expected, result, verdict)
            lines.append(report.summary(output, wrong, " from expect.values" if is_listed else ""))
            overview = _summarise_errors(errors[wrong], bounds[wrong], value[wrong], result[wrong])
            if verdict.note or overview:
                lines.append(verdict.note or overview)

            def describe(index: report.Index) -> str:
                text = f"got {report.number_text(result, index)}, expected {report.number_text(value, index)}"
                is_bounded = np.isfinite(errors[index]) and errors[index] and bounds[index] > 0
                return f"{text}, error {errors[index]:.3g}, bound {bounds[index]:.3g}" if is_bounded else text

            lines += report.first_few(self.graph, self.inputs, output, wrong, describe)
        if self.limits:
            lines += [f"{output.name}: {text}" for text in self.limits.failed_criteria(result, value, dtype)]
        if not lines:
            return None
        return Mismatch(
            output.name, value, tuple(map(report.clip_line, lines)), wrong=wrong if wrong.any() else None
        )


def _error_bounds(expected: Expected, result: Array, verdict: Verdict) -> Array:
    """Return the largest error allowed to each element on the side where it errs, or NaN if none is."""
    if verdict.bound is not None:
        return np.asarray(verdict.bound)
    if expected.span is None:
        return np.full(result.shape, np.nan)
    ends = np.where(result < expected.value, expected.span.low, expected.span.high)
    return distance(ends, expected.value, expected.dtype)


def _summarise_errors(errors: Array, bounds: Array, expected: Array, got: Array) -> str:
    """Describe the wrong elements in one line, or return nothing if they are few enough to list."""
    is_finite = np.isfinite(errors)
    if errors.size <= report.MAX_SHOWN:
        return ""
    parts = []
    if is_finite.any():
        worst = int(np.argmax(np.where(is_finite, errors, -1)))
        size = abs(float(expected[worst]))
        parts.append(f"the largest error is {errors[worst]:.3g}, in a value of {size:.3g}")
        if bounds[worst] > 0:
            parts[0] += f", or {errors[worst] / bounds[worst]:.3g} times its bound"
    for which, array in (("got", got), ("expected", expected)):
        if count := np.count_nonzero(~np.isfinite(array)):
            parts.append(f"{which} NaN or inf in {count}")
    return "; ".join(parts)


def _describe_wrong_form(result: Any, value: Array) -> str:
    """Say how `result` fails to be an array with the dtype and shape of `value`, if it does."""
    if result is None:
        return "the run gave no such output"
    if not isinstance(result, np.ndarray | np.generic):
        return f"got a {type(result).__name__}, expected an array"
    if result.dtype != value.dtype:
        return f"got dtype {result.dtype}, expected {value.dtype}"
    if result.shape != value.shape:
        return f"got shape {shape_text(result.shape)}, expected {shape_text(value.shape)}"
    return ""
