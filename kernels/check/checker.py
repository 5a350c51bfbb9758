"""The checking loop: runs a kernel on each data set, and reports the first on which it is wrong.

A caller makes one `Checker` for a graph, and calls `run` with a `CheckSpec` for each set of sizes. Each call
tries the ordinary data and then the special data sets. After a failure, it narrows down which data exposes
the fault, and searches for allowances under which the kernel would pass. If every call passes, the caller
must still ask for `inconclusive_reasons`, since a check that could not have failed counts as a failure.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kernels.check import report
from kernels.check.compare import Mismatch, compare
from kernels.check.data import DataSet, DataSets, estimate_work
from kernels.check.inputs.generator import InputGenerator
from kernels.check.inputs.graph_analysis import SUMS
from kernels.check.numerics import STRICT, SWITCHES, Numerics
from kernels.check.oracle import Oracle
from kernels.check.reference.exact import DIVISIONS
from kernels.check.reference.rounding import as_bits
from kernels.check.selftest import SelfTest
from kernels.ir.binding import Sizes, check_sizes
from kernels.ir.capacity import out_of_memory, require_memory, tensor_bytes
from kernels.ir.constants import Array
from kernels.ir.errors import KernelRunError
from kernels.ir.graph import Graph, Value
from kernels.ir.ops import OPS

Arrays = Mapping[str, Array]


class KernelRun(NamedTuple):
    """What one call of the code under test gave: its results, and what its inputs hold afterwards."""

    results: Mapping[str, Any]
    inputs_after: Arrays


# The code under test. It takes the inputs, and may call the kernel on them more than once. It raises
# `KernelRunError` if it has no results.
Kernel = Callable[[Arrays], Sequence[KernelRun]]
Placement = Callable[[Arrays], Arrays]

_MAX_RESCALED_RUNS = 3
# Above this work, the search for an allowance would take minutes.
_MAX_WORK_FOR_SUGGESTION = 3_000_000
_MAX_PATTERNS_NAMED = 3
_MAX_ERROR_LINES = 10

# Measured: the bytes that bounding an inexact op takes, for each element of its result and of an operand.
_BOUND_BYTES, _OPERAND_BYTES = 200, 64

# A function that errs by more than this is no approximation of the right one.
_MAX_SUGGESTED_ULPS = 1 << 12
# In a graph with sums, a large bound on any function would excuse any small fault, so the limit is lower.
_MAX_SUGGESTED_ULPS_WITH_SUMS = 64


@dataclass(frozen=True)
class CheckSpec:
    """The settings for checking a graph at one set of sizes: one entry of a case's `sizes`.

    `data`, `tolerance` and `expect` are plain data, as the manifest has them. `minimise_runs` packs the
    special data into as few runs as possible.
    """

    sizes: Sizes
    data: Mapping[str, Any] = field(default_factory=dict)
    tolerance: Any = None
    expect: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    numerics: Numerics = STRICT
    minimise_runs: bool = False

    @property
    def has_manual_expectations(self) -> bool:
        """Whether the case gives its own tolerance or expected values.

        Those hold only for the data that their author saw, so no special data is run.
        """
        return self.tolerance is not None or "values" in self.expect


@dataclass(frozen=True)
class CheckFailure:
    """A failed run: the `lines` of its report, and the data on which it failed.

    If it `is_inconclusive`, no result was wrong, but none could have been. `error` is set if there were no
    results.
    """

    lines: Sequence[str]
    inputs: Arrays
    results: Mapping[str, Any]
    mismatches: Sequence[Mismatch]
    is_inconclusive: bool = False
    error: KernelRunError | None = None


class Checker:
    """Checks kernels against one graph, and keeps the self-test's findings over all the runs.

    A variable is treated as an input that starts with test data, and its next value as an output. `specs` are
    all that will be run, and a recipe's `file` is relative to `root`.
    """

    def __init__(self, graph: Graph, specs: Sequence[CheckSpec] = (), root: Path = Path()) -> None:
        self.graph, self._root = graph, root
        self._graph = replace(graph, outputs=graph.roots)
        # If a case lists its own data, an input that this leaves without effect is taken to be intended.
        is_listed = any(
            key in recipe
            for spec in specs
            for recipe in spec.data.values()
            for key in ("values", "choice", "file")
        )
        exempt = [value.name for value in graph.inputs] if is_listed else []
        self._self_test = SelfTest(self._graph, exempt)
        self._skips_self_test = False

    def run(self, kernel: Kernel, spec: CheckSpec, place: Placement = dict) -> CheckFailure | None:
        """Run `kernel` on each data set for `spec`, and return the first failure, or None.

        `place` is applied to each data set first. It returns the inputs as memory will hold them, which
        differs where their strides make elements overlap.
        """
        self._skips_self_test |= spec.has_manual_expectations
        check_sizes(self._graph, spec.sizes)
        tensors = tensor_bytes(self._graph.values, spec.sizes)
        require_memory("checking it", _estimate_memory(self._graph, tensors, spec), tensors)
        try:
            found = self._first_failure(kernel, spec, place)
        except MemoryError:
            raise out_of_memory("checking it many times that", tensors) from None
        if not found:
            return None
        failure, where = found
        lines = [*failure.lines[:1], *filter(None, [where]), *failure.lines[1:]]
        if suggested := self._suggest_numerics(kernel, spec, place, failure):
            lines.append(f"it would pass under numerics: {suggested}")
        return replace(failure, lines=list(map(report.clip_line, lines)))

    def _first_failure(
        self, kernel: Kernel, spec: CheckSpec, place: Placement
    ) -> tuple[CheckFailure, str] | None:
        """Return the first failure, with a line that names the data if it is not the ordinary data."""
        sets = DataSets(self._input_generator(spec, spec.seed))

        def attempt(data_set: DataSet) -> CheckFailure | None:
            return self._check_run(kernel, spec, place(data_set.inputs))

        if failure := attempt(sets.ordinary()):
            return failure, ""
        if spec.has_manual_expectations:
            return None
        for data_set in self._further_data_sets(sets, spec):
            if failure := attempt(data_set):
                # If the rows had several patterns, try each alone to learn which expose the fault.
                others = [sets.with_rows([name]) for name in data_set.mixed_patterns]
                failures = {each.description: own for each in others if (own := attempt(each))}
                failures = failures or {data_set.description: failure}
                return next(iter(failures.values())), _describe_failing_data(list(failures))
        return None

    def _suggest_numerics(
        self, kernel: Kernel, spec: CheckSpec, place: Placement, failure: CheckFailure
    ) -> Numerics | None:
        """Return the numerics with a minimal set of allowances added that passes all the data, or None."""
        if spec.has_manual_expectations or estimate_work(self._graph, spec.sizes) > _MAX_WORK_FOR_SUGGESTION:
            return None
        # Allowances that excuse one data set may not excuse the next, so repeat until all pass.
        while failure.mismatches and all(each.has_values for each in failure.mismatches):
            results = {name: np.asarray(array) for name, array in failure.results.items()}
            numerics = _find_allowances(self._graph, failure.inputs, results, spec.numerics)
            if numerics is None or numerics == spec.numerics:
                break
            spec = replace(spec, numerics=numerics)
            if not (found := Checker(self.graph, root=self._root)._first_failure(kernel, spec, place)):
                return numerics
            failure = found[0]
        return None

    def inconclusive_reasons(self) -> list[str]:
        """Return report lines on why the passing runs so far prove too little, or none if they suffice."""
        lines = [] if self._skips_self_test else self._self_test.inconclusive_reasons()
        advice = (
            "inconclusive on all the data that was tried. Give `data` that suits the graph, or a `tolerance`"
        )
        return [*map(report.clip_line, lines[:5]), advice] if lines else []

    def _input_generator(self, spec: CheckSpec, seed: int) -> InputGenerator:
        return InputGenerator(self._graph, spec.sizes, spec.data, seed, self._root, spec.numerics)

    def _further_data_sets(self, sets: DataSets, spec: CheckSpec) -> Iterator[DataSet]:
        """Yield the special data sets, and then rescaled data for as long as the self-test is unsatisfied."""
        yield from sets.special(minimise_runs=spec.minimise_runs)
        for number in range(1, _MAX_RESCALED_RUNS + 1):
            if self._self_test.inconclusive_reasons():
                generator = self._input_generator(spec, spec.seed + 1000 * number)
                yield DataSet("on data of another size", generator.rescaled(number))

    def _check_run(self, kernel: Kernel, spec: CheckSpec, inputs: Arrays) -> CheckFailure | None:
        """Run the kernel on one data set, and return the failure of its first wrong run, if any."""
        try:
            runs = kernel(inputs)
        except KernelRunError as error:
            lines = [*str(error).splitlines()[:_MAX_ERROR_LINES], *self._division_hint(spec)]
            return CheckFailure(lines, inputs, {}, (), error=error)
        except Exception as error:
            for line in self._division_hint(spec):
                error.add_note(line)
            raise
        return next(filter(None, (self._judge(spec, inputs, *run) for run in runs)), None)

    def _judge(
        self, spec: CheckSpec, inputs: Arrays, results: Mapping[str, Any], after: Arrays
    ) -> CheckFailure | None:
        """Compare one run's results. A run that passes goes on to the self-test."""
        values, oracle = spec.expect.get("values"), None
        if spec.tolerance is None:
            # Listed values need the bound around the reference, so the results must not tighten it.
            oracle = Oracle(self._graph, inputs, spec.numerics, None if values else results)
        mismatches = compare(
            self._graph,
            inputs,
            results,
            spec.tolerance,
            values,
            allow_all_nan=_lists_nan(spec.data),
            oracle=oracle,
        )
        # One inconclusive data set is no failure if others follow. The self-test judges them together.
        mismatches = [each for each in mismatches if spec.has_manual_expectations or not each.inconclusive]
        lines = [line for each in mismatches for line in each.lines]
        changes = [
            line for name, array in after.items() if (line := _describe_change(name, inputs[name], array))
        ]
        if lines or changes:
            is_inconclusive = not changes and all(each.inconclusive for each in mismatches)
            return CheckFailure([*changes, *lines], inputs, results, mismatches, is_inconclusive)
        self._skips_self_test |= _lists_nan(spec.data)
        if oracle and not self._skips_self_test:
            self._self_test.record(oracle)
        return None

    def _division_hint(self, spec: CheckSpec) -> list[str]:
        """Return advice for a kernel that raised an error, if an integer division by zero may be why."""
        divides = any(each.op in DIVISIONS and each.result.dtype.is_integer for each in self._graph)
        hint = "if it cannot divide integers by zero, add to its numerics: {division_by_zero: true}"
        return [hint] if divides and not spec.numerics.division_by_zero else []


def _estimate_memory(graph: Graph, tensors: Mapping[str, int], spec: CheckSpec) -> int:
    """Return about the fewest bytes that a check takes: copies of each tensor, and the error bounds."""
    inexact, bounds = set[Value](), [0]
    for each in graph.live_instructions() if spec.tolerance is None else ():
        is_rounded = each.result.dtype.is_float and (OPS[each.op].ulps or each.op in SUMS)
        if is_rounded or not inexact.isdisjoint(each.reads):
            inexact.add(each.result)
            bounds.append(tensors[each.result.name] // each.result.dtype.bytes * _BOUND_BYTES)
            bounds += [tensors[value.name] // value.dtype.bytes * _OPERAND_BYTES for value in each.reads]
    live = [*graph.inputs, *(each.result for each in graph.live_instructions()), *graph.outputs]
    return sum(tensors[value.name] for value in (*live, *graph.inputs)) + max(bounds)


def _describe_failing_data(descriptions: Sequence[str]) -> str:
    """Return the line of a report that names the special data on which a kernel fails."""
    shown = [
        descriptions[0],
        *(each.removeprefix("in rows that ") for each in descriptions[1:_MAX_PATTERNS_NAMED]),
    ]
    more = ", among others" if len(descriptions) > len(shown) else ""
    return f"right on ordinary data; wrong only {', or '.join(shown)}{more}"


def _describe_change(name: str, before: Array, after: Array) -> str:
    """Say how a run changed its input `name`, or return nothing if it did not."""
    if after.shape != before.shape or after.dtype != before.dtype:
        return f"the run changed the shape or the dtype of its input '{name}'"
    if after.tobytes() == before.tobytes():
        return ""
    count = np.count_nonzero(as_bits(np.ascontiguousarray(after)) != as_bits(np.ascontiguousarray(before)))
    return f"the run changed its input '{name}', in {count} of {before.size} values"


def _lists_nan(data: Mapping[str, Any]) -> bool:
    """Return whether a recipe lists NaN, in which case outputs that are all NaN are intended."""
    values = (value for recipe in data.values() for value in recipe.values())
    lists = (value for value in values if isinstance(value, list | tuple))
    return any(str(number).lower() == "nan" for numbers in lists for number in numbers)


def _find_allowances(
    graph: Graph, inputs: Mapping[str, Array], results: Mapping[str, Array], numerics: Numerics
) -> Numerics | None:
    """Return `numerics` with a minimal set of allowances added that passes `results`, or None.

    It starts with every allowance, and drops each one that turns out not to be needed.
    """

    def passes(tried: Numerics) -> bool:
        oracle = Oracle(graph, inputs, tried, results)
        return not any(oracle.judge(each.name, results[each.name]).wrong.any() for each in graph.outputs)

    functions = sorted({each.op for each in graph.live_instructions() if OPS[each.op].ulps})
    max_ulps = (
        _MAX_SUGGESTED_ULPS_WITH_SUMS if any(each.op in SUMS for each in graph) else _MAX_SUGGESTED_ULPS
    )
    ulps = {**numerics.ulps, **{op: max(numerics.ulps.get(op, 0), max_ulps) for op in functions}}
    best = replace(numerics, base="relaxed", ulps=ulps, **dict.fromkeys(SWITCHES, True))
    if not passes(best):
        return None
    # The broadest are dropped first, so that a narrow one is named where either would do.
    for key in ("ulps", "finite_only", "base", *SWITCHES):
        fewer = replace(best, **{key: getattr(numerics, key)})
        if fewer != best and passes(fewer):
            best = fewer
    if best.ulps != numerics.ulps:
        for op in functions:
            best = next(filter(passes, _with_fewer_ulps(best, op, numerics)), best)
    return best


def _with_fewer_ulps(tried: Numerics, op: str, given: Numerics) -> Iterator[Numerics]:
    """Yield `tried` with smaller bounds for `op`, in rising order from the one in `given`."""
    others = {name: count for name, count in tried.ulps.items() if name != op}
    yield replace(tried, ulps=others | ({op: given.ulps[op]} if op in given.ulps else {}))
    count = 2 * max(OPS[op].ulps, given.ulps.get(op, 0))
    while count < tried.ulps[op]:
        yield replace(tried, ulps={**others, op: count})
        count *= 2
