"""Names the first value to go wrong in a run on one of our targets."""

from collections.abc import Mapping
from contextlib import suppress

from kernels.check.examination import Trial
from kernels.check.report import clipped
from kernels.driver.api import cached_binaries
from kernels.driver.planning import make_plan
from kernels.driver.program import Program, generate
from kernels.ir.binding import Array
from kernels.ir.errors import KernelsError
from kernels.runtime.plan import Binaries, Plan, kernel_name
from kernels.tools.first_wrong import Culprit, first_wrong_kernel


def first_wrong_value(
    program: Program, plan: Plan, binaries: Binaries, inputs: Mapping[str, Array], trial: Trial
) -> list[str]:
    """Return the lines for a report. The first wrong kernel is found, and then run again op by op."""
    if len(program.graph) < 2:
        return []
    try:
        kernel = _culprit(program, plan, binaries, inputs, trial)
    except KernelsError as error:
        return [clipped(f"the first value to go wrong could not be found: {error}")]
    if kernel is None:
        return ["with no memory shared between tensors, each kernel keeps within its own bound"] * (
            len(program.kernels) > 1
        )
    op, remarks = None, []
    if len(kernel.graph) > 1:
        with suppress(KernelsError):
            apart = generate(kernel.graph, program.chip, "none")
            op = _culprit(apart, make_plan(apart, trial.sizes), cached_binaries(apart), kernel.inputs, trial)
            remarks = [] if op else ["its ops are right when each is a kernel of its own"]
    mismatch = (op or kernel).mismatch
    heading = f"the first value to go wrong is '{mismatch.output}', in {kernel_name(kernel.number)}:"
    details = list(mismatch.lines[:3]) if op or len(program.kernels) > 1 else []
    return [clipped(heading), *(clipped(f"  {line}") for line in (*details, *remarks))]


def _culprit(
    program: Program, plan: Plan, binaries: Binaries, inputs: Mapping[str, Array], trial: Trial
) -> Culprit | None:
    parts = [(group.instructions, group.results) for group in program.fused.groups]
    return first_wrong_kernel(program.fused.prepared, parts, plan, binaries, inputs, trial)
