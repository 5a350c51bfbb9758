"""Runs a case on a target, and checks its outputs against the case's own criteria.

Each output is compared with a baseline: the output stored in the case file, or else the reference's result.
"""

import dataclasses
import math
from collections.abc import Iterator, Mapping

import numpy as np

from kernels.backends.registry import find_target
from kernels.check import report
from kernels.check.bounds.propagation import Expected
from kernels.check.reference.evaluation import all_values
from kernels.check.tolerance import CRITERIA, Tolerance
from kernels.driver import api
from kernels.driver.program import read_strides
from kernels.ir.constants import Array
from kernels.ir.errors import DeviceFault, KernelsError
from kernels.ir.graph import Value
from kernels.record import RecordError, recording
from kernels.replay.translation import ReplayCase, TensorPart
from kernels.runtime.executable import Executable
from kernels.runtime.session import Session


def check_replay(case: ReplayCase, target: str, evidence: dict[str, Array] | None = None) -> list[str]:
    """Run a case and return the lines that describe its failures, or an empty list if it passes.

    A device fault is a failure. A case that cannot be run or checked raises `RecordError`. The
    arrays of each wrong output are added to `evidence`, by the stem of the file to save each in.
    """
    evidence = {} if evidence is None else evidence
    limits = [output_thresholds(case, source) for _, source in case.outputs]
    arrays, graph = case.arrays, case.graph
    roots = [*graph.outputs, *(value for _, value in graph.assignments)]
    try:
        results = run_replay(case, target)
        is_stored = all(tensor.stored is not None for _, (tensor, _) in case.outputs)
        reference = {} if is_stored else all_values(graph, arrays)
    except DeviceFault as fault:
        return [str(fault)]
    except (KernelsError, MemoryError) as error:
        reason = str(error) if isinstance(error, KernelsError) else "it is too large for the free memory"
        raise case.recording.block.error(reason, "op_name") from None
    problems: list[str] = []
    for (value, (tensor, part)), root, result, own in zip(case.outputs, roots, results, limits, strict=True):
        stored = tensor.parts if tensor.stored is not None else None
        baseline = np.asarray(stored[part] if stored else reference[root.name])
        with np.errstate(all="ignore"):
            problems += _differences(case, value, result, baseline, own, evidence)
    return problems


def run_replay(case: ReplayCase, target: str) -> list[Array]:
    """Compile and run a case, and return an array for each entry of `case.outputs`."""
    graph, arrays = case.graph, case.arrays
    # Turn recording off, or the replay would add cases to the directory that is being replayed.
    with Session() as session, recording(0):
        executable = _compile(case, target, session)
        for name in graph.variables:
            session[name] = arrays.pop(name)
        outputs = executable.run(arrays)
        assigned = [session[variable.name] for variable, _ in graph.assignments]
    return [*(outputs[value.name] for value in graph.outputs), *assigned]


def output_thresholds(case: ReplayCase, source: TensorPart) -> dict[str, float]:
    """Return an output's thresholds by lower-case criterion name, as the arguments of a `Tolerance`.

    Criteria that are turned off are left out. If none remains, the case could never fail, and this raises
    `RecordError`.
    """
    tensor, part = source
    top = case.recording.block
    limits: dict[str, float] = {}
    location = top.location("test_param" if "test_param" in top.fields else "op_name")
    for criterion in case.recording.criteria(tensor):
        name = criterion.name.lower()
        limit = criterion.threshold_imag if part and criterion.threshold_imag >= 0 else criterion.threshold
        if name not in CRITERIA:
            raise RecordError(
                location, f"unknown criterion {criterion.name}; use {', '.join(CRITERIA).upper()}"
            )
        if not math.isfinite(limit):
            raise RecordError(location, f"the threshold of {criterion.name} is {limit}; give a finite one")
        if limit >= 0:
            limits[name] = min(limit, limits.get(name, limit))
    if not limits:
        raise RecordError(location, "the case has no criteria, so it could not fail; add an error_func")
    return limits


def is_exact(case: ReplayCase, limits: Mapping[str, float]) -> bool:
    """Return whether an output must match bit for bit, as it must if we recorded a threshold of 0.

    No criterion can tell -0 from +0, but the number rules do.
    """
    return case.has_own_graph and any(limit == 0 for name, limit in limits.items() if name != "diff4")


def _compile(case: ReplayCase, target: str, session: Session) -> Executable:
    # A run that we recorded was passed strided arrays, but its kernels were compiled for dense ones.
    strides = {} if case.has_own_graph else read_strides(case.graph, case.strides)
    return api.compile_for(find_target(target), case.graph, session, strides=strides)


def _differences(
    case: ReplayCase,
    value: Value,
    result: Array,
    baseline: Array,
    limits: Mapping[str, float],
    evidence: dict[str, Array],
) -> Iterator[str]:
    """Yield lines that describe how one output fails its criteria, or nothing if it passes."""
    tolerance = Tolerance(**limits)
    if (result.dtype, result.shape) != (baseline.dtype, baseline.shape):
        wanted = f"{baseline.dtype}{list(baseline.shape)}"
        yield f"{value.name}: got {result.dtype}{list(result.shape)}, expected {wanted}"
        return
    broken = tolerance.failed_criteria(result, baseline, value.dtype)
    yield from (f"{value.name}: {text}" for text in broken)
    # If a criterion failed or the match must be exact, report every element that differs. Otherwise
    # report only what the tolerance rejects by itself, such as a NaN in the wrong place.
    wrong = ~Expected(baseline, value.dtype).admits(result)
    if not broken and not is_exact(case, limits):
        wrong = ~tolerance.admits(result, baseline, value.dtype)
    if wrong.any():
        arrays = {"result_": result, "expected_": baseline, report.WRONG_PREFIX: wrong}
        evidence |= {prefix + value.name: array for prefix, array in arrays.items()}
        yield report.summary(value, wrong, "")

        def describe(index: report.Index) -> str:
            return f"got {report.number_text(result, index)}, expected {report.number_text(baseline, index)}"

        graph = dataclasses.replace(case.graph, outputs=case.graph.roots)
        yield from report.first_few(graph, case.arrays, value, wrong, describe)
