"""Runs a Plan, or a plug-in's function, on the checker's data. It imports no part of the compiler."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kernels.backends.external.plugin import Compiled
from kernels.check.checker import Arrays, Checker, CheckSpec
from kernels.ir.binding import check_sizes, concrete_shape
from kernels.ir.constants import Array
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
    run: Run
    arrays: Arrays = field(default_factory=dict)
    failing_inputs: Arrays | None = None
    is_inconclusive: bool = False


def check_plan(
    checker: Checker, plan: Plan, launcher: Launcher, spec: CheckSpec, trace: Trace | None = None
) -> CheckResult:
    """Check a Plan's results, counters and forms. `trace` gets the timeline of its first run."""
    traces = [trace]

    def run(inputs: Arrays) -> tuple[Run, Arrays, Arrays]:
        given = {tensor.name: inputs[tensor.name].copy() for tensor in plan.inputs}
        own = traces.pop() if traces else None
        return *run_plan(checker.graph, plan, launcher, {**inputs, **given}, own), given

    return _check(checker, plan.inputs, run, spec)


def check_function(
    checker: Checker, compiled: Compiled, strides: Mapping[str, Shape], spec: CheckSpec
) -> CheckResult:
    """Check a function's results. It gets its inputs at their strides, and lays out its own outputs."""
    check_sizes(checker.graph, spec.sizes)
    strided = [
        PlannedTensor(
            each.name, each.dtype, concrete_shape(each.shape, spec.sizes), concrete_shape(own, spec.sizes)
        )
        for each in checker.graph.run_inputs
        if (own := strides.get(each.name))
    ]

    def run(inputs: Arrays) -> tuple[Run, Arrays, Arrays]:
        given = {name: array.copy() for name, array in inputs.items()}
        given |= {each.name: memory.elements(each, memory.place(each, given[each.name])) for each in strided}
        results = dict(compiled(dict(given), spec.sizes))
        return Run(results, {}, frozenset()), results, given

    portable = dataclasses.replace(spec, expect={k: v for k, v in spec.expect.items() if k == "values"})
    return _check(checker, strided, run, portable)


def _check(
    checker: Checker,
    strided_inputs: Sequence[PlannedTensor],
    runner: Callable[[Arrays], tuple[Run, Arrays, Arrays]],
    spec: CheckSpec,
) -> CheckResult:
    """Have the checker call `runner` on each of its data sets.

    `runner` returns its run, the results, and what its inputs hold afterwards. `strided_inputs` are those
    whose strides may make elements overlap, which the reference must see too.
    """
    runs: list[Run] = []

    def kernel(inputs: Arrays) -> tuple[Arrays, Arrays]:
        run, results, after = runner(inputs)
        runs.extend([] if runs else [run])
        return results, after

    def place(inputs: Arrays) -> Arrays:
        return {**inputs, **{each.name: memory.as_placed(each, inputs[each.name]) for each in strided_inputs}}

    failure = checker.run(kernel, spec, place)
    unmet = [*_wrong_forms(runs[0], spec.expect), *_wrong_stats(runs[0], spec.expect.get("stats", {}))]
    if failure is None:
        return CheckResult(unmet, runs[0])
    arrays = {f"input_{name}": array for name, array in failure.inputs.items()}
    arrays |= {f"result_{name}": array for name, array in failure.results.items()}
    arrays |= {f"expected_{mismatch.output}": mismatch.expected for mismatch in failure.mismatches}
    failing_inputs = None if failure.is_inconclusive else failure.inputs
    return CheckResult([*failure.lines, *unmet], runs[0], arrays, failing_inputs, failure.is_inconclusive)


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
