"""Compiles and runs a kernel case in this process, with no harness."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kernels.device.plugins import find_plugin
from kernels.driver.api import cached_binaries
from kernels.driver.testing.external import examine_foreign
from kernels.driver.testing.native import Examiner, is_expected, require_conclusive
from kernels.driver.testing.settings import CaseError, KernelCase, entries_of, program_of, subject_of
from kernels.ir.binding import Sizes
from kernels.ir.errors import KernelsError
from kernels.ir.graph import Graph
from kernels.runtime.execute import cycles_of
from kernels.runtime.trace import Trace


def examine(case: KernelCase, root: Path, trace: Trace | None = None) -> Iterator[dict[str, Any]]:
    """Each run's target, sizes and counters, or else the `error` that it was expected to meet.

    `trace` gets the last run's timeline. Raises `Failure`, or a `CaseError` that the case did not expect.
    """
    entries, point = list(entries_of(case)), find_plugin(case.settings.get("target"))
    try:
        subject = subject_of(case, root)
        program = None if point else program_of(case, root, subject)
    except CaseError as refusal:
        if not all(is_expected(refusal, entry) for entry in entries):
            raise
        yield {"error": str(refusal.error)}
        return
    if missing := missing_sizes(subject.graph, entries[0].trial.sizes):
        raise KernelsError(f"{case.locate()}: the graph has named sizes; give them, as in {missing}")
    name = program.chip.name if program else case.settings["target"]
    if trace and not (program and program.chip.simulated):
        raise KernelsError(f"only a simulated chip has a timeline to trace, not {name}")
    if point:
        yield from ({"target": name, **run} for run in examine_foreign(case, subject, point, root))
    if program:
        examiner = Examiner(case, subject, program, cached_binaries(program), root)
        stopwatch = functools.partial(cycles_of, chip=program.chip, binaries=examiner.binaries)
        for entry in entries:
            plan = examiner.prepare(entry, stopwatch)
            run = (
                examiner.run(entry, plan, trace if entry is entries[-1] else None) if plan else {"error": ""}
            )
            yield {"target": name, "kernels": len(program.kernels), **run}
        require_conclusive(examiner.examination)


def missing_sizes(graph: Graph, sizes: Sizes) -> str:
    return " ".join(f"--size {name}=64" for name in graph.symbols if name not in sizes)
