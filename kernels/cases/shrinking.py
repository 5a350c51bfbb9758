"""`kernels shrink`."""

import dataclasses
import sys
import time
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kernels.cases.attempts import Attempt, attempted
from kernels.cases.commands import chosen
from kernels.cases.lookup import Unlisted
from kernels.cases.settings import Refusal, Written, blaming, entries_of, subject_of
from kernels.check.data import make_inputs
from kernels.check.reference import all_values, reference
from kernels.driver.program import read_strides
from kernels.ir.binding import Array, Sizes, sizes_text
from kernels.ir.errors import GraphError, KernelsError
from kernels.native.cache import temporary_cache
from kernels.tools.case_text import case_text
from kernels.tools.expectations import claims_of, without_expectations
from kernels.tools.judge import judge_foreign
from kernels.tools.shrink import shrunk

_LEAST_SECONDS = 10


def shrink(options: Namespace) -> int:
    case, root = chosen(options)
    if "graph" not in case.settings:
        advice = "To print a model's graph, run: kernels show --stage graph"
        raise KernelsError(f"{case.locate()}: only a graph can be shrunk. {advice}")
    with temporary_cache():
        start, attempt = time.monotonic(), attempted(case, root)
        if attempt.fault == "wrong result" and (disputed := _disputed_values(case, root)):
            print(*disputed, sep="\n  ", file=sys.stderr)
            settings = without_expectations(case.settings, ["values"])
            case = dataclasses.replace(case, settings=settings)  # type: ignore[type-var]
            start, attempt = time.monotonic(), attempted(case, root)
            if attempt.fault in ("", "inconclusive"):
                raise KernelsError("Correct the values. There is no fault of a compiler's to shrink.")
        if attempt.fault in ("", "invalid", "inconclusive"):
            reason = "\n".join(attempt.lines) or f"{case.id} passes"
            raise KernelsError(f"{reason}\nThere is no fault of a compiler's to shrink.")
        print(f"{case.id} fails with: {attempt.fault}. Shrinking it.", file=sys.stderr)
        name = f"{Path(case.id.rpartition(':')[2]).stem}_shrunk"
        print_shrunk(name, case, root, attempt, time.monotonic() - start)
    return 0


def print_shrunk(name: str, case: Written, root: Path, attempt: Attempt, seconds: float) -> None:
    """The case's failure is a comment above it. `seconds` are what the attempt took."""
    last = [attempt]
    patience = _LEAST_SECONDS + (0 if attempt.fault == "hang" else 10 * seconds)

    def fails(settings: Mapping[str, Any]) -> bool:
        candidate = Unlisted(name, settings)
        if not _has_an_answer(candidate, root):
            return False
        again = attempted(candidate, root, patience)
        last[0] = again if again.fault == attempt.fault else last[0]
        return again.fault == attempt.fault

    smallest = shrunk(case.settings, fails, root)
    if kept := sorted({f"expect.{key}" for key, _, _ in claims_of(smallest, root)}):
        print(f"It fails only with {', '.join(kept)}, so what that is about was kept.", file=sys.stderr)
    comments = (f"  # {ascii(line)[1:-1] if not line.isprintable() else line}" for line in last[0].lines)
    print(*comments, case_text(name, smallest), sep="\n", end="")


def _disputed_values(case: Written, root: Path) -> list[str]:
    """How the reference, run in a compiler's place, fails the case's `expect.values`, if it does."""
    graph = subject_of(case, root).graph
    strides = read_strides(graph, case.settings.get("strides", {}))

    def run(inputs: Mapping[str, Array], sizes: Sizes) -> dict[str, Array]:
        values = all_values(graph, inputs)
        return {value.name: values[value.name] for value in graph.roots}

    for entry in (entry for entry in entries_of(case) if "values" in entry.trial.expect):
        with blaming(case, *entry.path):
            finding = judge_foreign(graph, run, strides, entry.trial, root)
        if finding.culprits is not None:
            where = f" ({sizes_text(entry.trial.sizes)})" if entry.trial.sizes else ""
            heading = f"{case.locate()}: the reference itself disagrees with expect.values{where}"
            return [heading, *finding.problems]
    return []


def _has_an_answer(case: Written, root: Path) -> bool:
    """A step may leave a gather with indices out of range, and then a fault is what should happen."""
    try:
        graph = subject_of(case, root).graph
        for trial in (entry.trial for entry in entries_of(case) if "error" not in entry.trial.expect):
            reference(graph, make_inputs(graph, trial.sizes, trial.data, trial.seed, root))
    except (GraphError, Refusal):
        return False
    return True
