"""Runs a Plan on test data and judges it. It imports no part of the compiler."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kernels.check.compare import compare
from kernels.check.data import make_inputs
from kernels.ir.binding import Array, Sizes, check_sizes, concrete
from kernels.ir.graph import Graph
from kernels.ir.sizes import Shape
from kernels.runtime import memory
from kernels.runtime.execute import Binaries, Run, execute
from kernels.runtime.foreign import Compiled
from kernels.runtime.loading import Lasting
from kernels.runtime.plan import Plan, PlannedTensor
from kernels.runtime.session import Session
from kernels.runtime.trace import Trace

if TYPE_CHECKING:
    from onnx import ModelProto


@dataclass(frozen=True)
class Trial:
    """One entry of a case's `sizes`. `data`, `tolerance` and `expect` are as the manifest has them.

    A trial that `must_be_conclusive` also fails if its data leaves nothing that could have been wrong.
    """

    sizes: Sizes
    data: Mapping[str, Any] = field(default_factory=dict)
    tolerance: Any = None
    expect: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    must_be_conclusive: bool = True


@dataclass(frozen=True)
class Finding:
    """`problems` is empty if all is well. `arrays` are those worth saving if not, by their file's stem.

    `culprits` are the inputs, if some output differs from the reference.
    """

    problems: list[str]
    run: Run
    arrays: Mapping[str, Array]
    culprits: Mapping[str, Array] | None = None
    is_inconclusive: bool = False


def judge(
    graph: Graph,
    plan: Plan,
    binaries: Binaries,
    trial: Trial,
    root: Path = Path(),
    trace: Trace | None = None,
    model: "ModelProto | None" = None,
) -> Finding:
    """`model` is what the graph was imported from."""
    return _judged(
        graph, plan.inputs, lambda inputs: run_plan(graph, plan, binaries, inputs, trace), trial, root, model
    )


def judge_foreign(
    graph: Graph,
    compiled: Compiled,
    strides: Mapping[str, Shape],
    trial: Trial,
    root: Path = Path(),
    model: "ModelProto | None" = None,
) -> Finding:
    """A plug-in gets its inputs at their strides, and lays out its own outputs."""
    check_sizes(graph, trial.sizes)
    strided = [
        PlannedTensor(each.name, each.dtype, concrete(each.shape, trial.sizes), concrete(own, trial.sizes))
        for each in graph.fed
        if (own := strides.get(each.name))
    ]

    def run(inputs: Mapping[str, Array]) -> tuple[Run, dict[str, Array]]:
        given = {name: array.copy() for name, array in inputs.items()}
        given |= {each.name: memory.elements(each, memory.place(each, given[each.name])) for each in strided}
        results = dict(compiled(given, trial.sizes))
        return Run(results, {}, frozenset()), results

    portable = dataclasses.replace(trial, expect={k: v for k, v in trial.expect.items() if k == "values"})
    return _judged(graph, strided, run, portable, root, model)


def _judged(
    graph: Graph,
    laid_out: Sequence[PlannedTensor],
    runner: Callable[[Mapping[str, Array]], tuple[Run, dict[str, Array]]],
    trial: Trial,
    root: Path,
    model: "ModelProto | None",
) -> Finding:
    # A variable starts with test data, and its next value is checked as an output is.
    checked = dataclasses.replace(graph, outputs=graph.roots)
    inputs = _inputs(graph, laid_out, trial, root)
    run, results = runner(inputs)
    values = trial.expect.get("values")
    mismatches = compare(
        checked, inputs, results, trial.tolerance, values, allow_all_nan=_names_nan(trial.data)
    )
    # A deep model's bound lets anything pass, but the evaluator still has its say.
    is_excused = not trial.must_be_conclusive or model is not None
    mismatches = [each for each in mismatches if not (each.inconclusive and is_excused)]
    problems = [line for mismatch in mismatches for line in mismatch.lines]
    if model is not None and not problems:
        from kernels.tools.second_opinion import disagreements

        # ONNX leaves open what its ops make of many edge values.
        inputs = _inputs(graph, laid_out, trial, root, plain=True)
        results = runner(inputs)[1]
        problems += disagreements(model, graph, inputs, results, trial.tolerance)
    problems += _wrong_forms(run, trial.expect)
    problems += _wrong_stats(run, trial.expect.get("stats", {}))
    arrays = {f"input_{name}": array for name, array in inputs.items()}
    arrays |= {f"result_{name}": array for name, array in results.items()}
    arrays |= {f"expected_{mismatch.output}": mismatch.expected for mismatch in mismatches}
    is_wrong = any(not mismatch.inconclusive for mismatch in mismatches)
    return Finding(problems, run, arrays, inputs if is_wrong else None, bool(mismatches) and not is_wrong)


def _inputs(
    graph: Graph, laid_out: Sequence[PlannedTensor], trial: Trial, root: Path, plain: bool = False
) -> dict[str, Array]:
    inputs = make_inputs(graph, trial.sizes, trial.data, trial.seed, root, plain)
    # Where an input's strides make its elements overlap, the reference must see what memory really holds.
    return inputs | {tensor.name: memory.as_placed(tensor, inputs[tensor.name]) for tensor in laid_out}


def run_plan(
    graph: Graph, plan: Plan, binaries: Binaries, inputs: Mapping[str, Array], trace: Trace | None = None
) -> tuple[Run, dict[str, Array]]:
    # The device gets copies, so that a kernel that wrote to an input could not mislead the reference.
    copies = {tensor.name: inputs[tensor.name].copy() for tensor in plan.inputs}
    with Session() as session:
        offsets = session.declare(graph)
        for name in offsets:
            session[name] = inputs[name]
        with session.holding() as regions:
            lasting = Lasting(memory.pack_weights(plan.weights, plan.weight_bytes), regions, offsets)
            run = execute(plan, binaries, copies, lasting, trace=trace)
        return run, {
            value.name: session[variable.name] for variable, value in graph.assignments
        } | run.outputs


def _names_nan(data: Mapping[str, Any]) -> bool:
    lists = (numbers for recipe in data.values() for numbers in recipe.values() if isinstance(numbers, list))
    return any(isinstance(number, float) and math.isnan(number) for numbers in lists for number in numbers)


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
