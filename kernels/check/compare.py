"""Judges a run's results against the reference."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernels.check import report
from kernels.check.bounds import Expected, expect_outputs
from kernels.check.recipes import array_of
from kernels.check.reference import all_values
from kernels.check.tolerance import Tolerance, distance
from kernels.ir.binding import Array
from kernels.ir.errors import GraphError, suggestion_or_list
from kernels.ir.graph import Graph, Value
from kernels.ir.sizes import shape_text


@dataclass(frozen=True)
class Mismatch:
    """What is wrong with one output. If `inconclusive`, it is not the result but that none could be wrong."""

    output: str
    expected: Array
    lines: tuple[str, ...]
    inconclusive: bool = False


def compare(
    graph: Graph,
    inputs: Mapping[str, Any],
    results: Mapping[str, Any],
    tolerance: Any = None,
    values: Mapping[str, Any] | None = None,
    *,
    allow_all_nan: bool = False,
) -> list[Mismatch]:
    """At most one mismatch for each output. `tolerance` and `values` are a case's keys, as plain data."""
    if tolerance is None:
        # Listed values are held to the bound around the reference, not around this run's.
        limits, expected = None, expect_outputs(graph, inputs, None if values else results)
    else:
        limits, everything = Tolerance.read(tolerance), all_values(graph, inputs)
        limits = None if limits == Tolerance() else limits
        expected = {each.name: Expected(everything[each.name], each.dtype) for each in graph.outputs}
    with np.errstate(all="ignore"):
        listed = _listed(values or {}, expected)
        judge = _Judge(graph, inputs, limits, allow_all_nan)
        verdicts = [
            judge.verdict(output, expected[output.name], results.get(output.name), listed.get(output.name))
            for output in graph.outputs
        ]
    return [verdict for verdict in verdicts if verdict]


def _listed(values: Mapping[str, Any], expected: Mapping[str, Expected]) -> dict[str, Array]:
    arrays = {}
    for name, numbers in values.items():
        if name not in expected:
            hint = suggestion_or_list(name, expected, "outputs")
            raise GraphError(f"there are values for '{name}', which is not an output.{hint}")
        try:
            array, shape = array_of(numbers, expected[name].dtype), expected[name].value.shape
        except GraphError as error:
            raise GraphError(f"the values for '{name}': {error.message}") from None
        if array.size != expected[name].value.size:
            raise GraphError(
                f"there are {array.size} values for '{name}', whose shape is {shape_text(shape)}"
            )
        arrays[name] = array.reshape(shape)
    return arrays


@dataclass(frozen=True)
class _Judge:
    graph: Graph
    inputs: Mapping[str, Array]
    limits: Tolerance | None
    allow_all_nan: bool

    def verdict(
        self, output: Value, expected: Expected, result: Any, listed: Array | None
    ) -> Mismatch | None:
        name, value = output.name, expected.value
        if problem := _wrong_form(result, value):
            return Mismatch(name, value, (f"{name}: {problem}",))
        result = np.asarray(result)
        if lines := self.differences(output, expected, result):
            return Mismatch(name, value, lines)
        if listed is not None:
            lines = self.differences(output, Expected(listed, output.dtype), result, expected)
            return Mismatch(name, listed, lines) if lines else None
        if value.size and np.isnan(value.flat[0]) and np.isnan(value).all():
            if self.allow_all_nan:
                return None
            problem = "every expected value is NaN, so little is checked; give data inside the ops' domains"
        elif expected.admits_anything:
            problem = "the bound lets any value pass; give tamer data, or a tolerance"
        return Mismatch(name, value, (f"{name}: {problem}",), inconclusive=True) if problem else None

    def differences(
        self, output: Value, expected: Expected, result: Array, reference: Expected | None = None
    ) -> tuple[str, ...]:
        """`reference` is given when `expected` holds a case's listed values."""
        value, dtype, against = expected.value, output.dtype, " from expect.values" if reference else ""
        lines = []
        right = self.limits.admits(result, value, dtype) if self.limits else expected.admits(result)
        if reference and reference.span is not None:
            # The result is inside the bound already, so a listed value that is too agrees with it.
            right = right | reference.admits(value)
        if not right.all():
            lines.append(report.summary(output, ~right, against))
            lines += report.first_few(
                self.graph, self.inputs, output, ~right, lambda index: self.describe(expected, result, index)
            )
        if self.limits:
            lines += [f"{output.name}: {text}" for text in self.limits.broken_criteria(result, value, dtype)]
        return tuple(lines)

    def describe(self, expected: Expected, result: Array, index: report.Index) -> str:
        text = (
            f"got {report.number_text(result, index)}, expected {report.number_text(expected.value, index)}"
        )
        got, value, dtype = np.asarray(result[index]), np.asarray(expected.value[index]), expected.dtype
        if self.limits:
            bound = self.limits.allowance(value, dtype)
        elif expected.span is not None:
            end = expected.span.low if got < value else expected.span.high
            bound = distance(np.asarray(end[index]), value, dtype)
        else:
            return text
        error = distance(got, value, dtype)
        return f"{text}, error {error:.3g}, bound {bound:.3g}" if np.isfinite(error) and error else text


def _wrong_form(result: Any, value: Array) -> str:
    if result is None:
        return "the run gave no such output"
    if not isinstance(result, np.ndarray | np.generic):
        return f"got a {type(result).__name__}, expected an array"
    if result.dtype != value.dtype:
        return f"got dtype {result.dtype}, expected {value.dtype}"
    if result.shape != value.shape:
        return f"got shape {shape_text(result.shape)}, expected {shape_text(value.shape)}"
    return ""
