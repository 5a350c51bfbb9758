"""Runs a Plan, or someone else's function, on the checker's data. It imports no part of the compiler."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernels.check.checker import Arrays, Checker, CheckSpec, Kernel, KernelRun
from kernels.check.report import WRONG_PREFIX
from kernels.ir.binding import Sizes, check_sizes, concrete_shape
from kernels.ir.constants import Array
from kernels.ir.errors import KernelRunError
from kernels.ir.graph import Graph
from kernels.ir.sizes import Shape
from kernels.runtime import memory
from kernels.runtime.execute import Launcher, Run, execute
from kernels.runtime.plan import Plan, PlannedTensor
from kernels.runtime.run_memory import PersistentMemory
from kernels.runtime.session import Session
from kernels.runtime.trace import Trace


@dataclass(frozen=True)
class CheckResult:
    """What checking one entry of `sizes` found. `problems` is empty if all is well.

    `run` is the run on ordinary data. After a failure, `arrays` are those worth saving, by the stem of their
    file, and `failing_inputs` are the inputs, if some output differs from the reference.
    """

    problems: list[str]
    run: Run = field(default_factory=lambda: Run({}, {}, frozenset()))
    arrays: Arrays = field(default_factory=dict)
    failing_inputs: Arrays | None = None
    is_inconclusive: bool = False
    # Why there were no results, if there were none.
    error: KernelRunError | None = None


def check_plan(
    checker: Checker, plan: Plan, launcher: Launcher, spec: CheckSpec, trace: Trace | None = None
) -> CheckResult:
    """Check a Plan's results, counters and forms. `trace` gets the timeline of its first run."""
    first_run: list[Run] = []

    def kernel(inputs: Arrays) -> list[KernelRun]:
        given = {tensor.name: inputs[tensor.name].copy() for tensor in plan.inputs}
        run, results = run_plan(
            checker.graph, plan, launcher, {**inputs, **given}, None if first_run else trace
        )
        first_run.extend([] if first_run else [run])
        return [KernelRun(results, given)]

    result = _check(checker, plan.inputs, kernel, spec)
    [run] = first_run
    unmet = [*_wrong_forms(run, spec.expect), *_wrong_stats(run, spec.expect.get("stats", {}))]
    return dataclasses.replace(result, problems=[*result.problems, *unmet], run=run)


def check_function(
    checker: Checker,
    function: Callable[[Arrays, Sizes], Sequence[KernelRun]],
    strides: Mapping[str, Shape],
    spec: CheckSpec,
) -> CheckResult:
    """Check the results of a function that goes through `call_on_copies`, with the same `strides`."""
    check_sizes(checker.graph, spec.sizes)
    portable = dataclasses.replace(spec, expect={k: v for k, v in spec.expect.items() if k == "values"})
    strided = _strided_inputs(checker.graph, strides, spec.sizes)
    return _check(checker, strided, lambda inputs: function(inputs, spec.sizes), portable)


def call_on_copies(
    graph: Graph,
    strides: Mapping[str, Shape],
    run: Callable[[Arrays, Sizes], Sequence[Mapping[str, Any]]],
    inputs: Arrays,
    sizes: Sizes,
) -> list[KernelRun]:
    """Call an `ExternalProgram.run` on copies of the inputs, which lie at their strides."""
    given = {name: array.copy() for name, array in inputs.items()}
    for each in _strided_inputs(graph, strides, sizes):
        given[each.name] = memory.elements(each, memory.place(each, given[each.name]))
    runs = []
    for results in run(given, sizes):
        outputs = {each.name: results.get(each.name) for each in graph.roots}
        for name, result in outputs.items():
            # Anything else may not survive being sent to another process.
            if not isinstance(result, np.ndarray | np.generic | None):
                raise KernelRunError(f"{name}: got a {type(result).__name__}, expected an array")
        runs.append(KernelRun(outputs, given))
    return runs


def _strided_inputs(graph: Graph, strides: Mapping[str, Shape], sizes: Sizes) -> list[PlannedTensor]:
    return [
        PlannedTensor(each.name, each.dtype, concrete_shape(each.shape, sizes), concrete_shape(own, sizes))
        for each in graph.run_inputs
        if (own := strides.get(each.name))
    ]


def _check(
    checker: Checker, strided_inputs: Sequence[PlannedTensor], kernel: Kernel, spec: CheckSpec
) -> CheckResult:
    """Have the checker call `kernel` on each of its data sets.

    `strided_inputs` are those whose strides may make elements overlap, which the reference must see too.
    """

    def place(inputs: Arrays) -> Arrays:
        return {**inputs, **{each.name: memory.as_placed(each, inputs[each.name]) for each in strided_inputs}}

    failure = checker.run(kernel, spec, place)
    if failure is None:
        return CheckResult([])
    arrays = {f"input_{name}": array for name, array in failure.inputs.items()}
    arrays |= {f"result_{name}": array for name, array in failure.results.items() if array is not None}
    arrays |= {f"expected_{mismatch.output}": mismatch.expected for mismatch in failure.mismatches}
    arrays |= {
        f"{WRONG_PREFIX}{each.output}": each.wrong for each in failure.mismatches if each.wrong is not None
    }
    return CheckResult(
        list(failure.lines),
        arrays=arrays,
        failing_inputs=None if failure.is_inconclusive else failure.inputs,
        is_inconclusive=failure.is_inconclusive,
        error=failure.error,
    )


def run_plan(
    graph: Graph, plan: Plan, launcher: Launcher, inputs: Arrays, trace: Trace | None = None
) -> tuple[Run, dict[str, Array]]:
    """Run a Plan once, in a session of its own.

    Return the run, and the outputs with the variables' next values.
    """
    with Session() as session:
        offsets = session.declare(graph)
        for name in offsets:
            session[name] = inputs[name]
        with session.locked() as regions:
            persistent = PersistentMemory(
                memory.pack_weights(plan.weights, plan.weight_bytes), regions, offsets
            )
            run_inputs = {tensor.name: inputs[tensor.name] for tensor in plan.inputs}
            run = execute(plan, launcher, run_inputs, persistent, trace=trace)
        return run, {
            value.name: session[variable.name] for variable, value in graph.assignments
        } | run.outputs


def _wrong_forms(run: Run, expect: Mapping[str, Any]) -> Iterator[str]:
    ran = ", ".join(sorted(run.forms)) or "none"
    for form in expect.get("uses", ()):
        if form not in run.forms:
            yield f"expected {form}, but the forms that ran are: {ran}"
    for form in expect.get("avoids", ()):
        if form in run.forms:
            yield f"{form} ran, but the case expects to avoid it"


def _wrong_stats(run: Run, bounds: Mapping[str, Any]) -> Iterator[str]:
    for name, bound in bounds.items():
        low, high = (
            (bound.get("min", 0), bound.get("max", math.inf))
            if isinstance(bound, Mapping)
            else (bound, bound)
        )
        if name not in run.stats:
            yield f"expected a count of {name}, but only a simulated chip counts"
        elif not low <= run.stats[name] <= high:
            wanted = low if low == high else f"at least {low}" if run.stats[name] < low else f"at most {high}"
            yield f"{name} is {run.stats[name]}, expected {wanted}"
