"""`kernels shrink`."""

import sys
import time
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kernels.cases.attempts import Attempt, attempted
from kernels.cases.commands import chosen
from kernels.cases.lookup import Unlisted
from kernels.cases.settings import Refusal, Written, entries_of, subject_of
from kernels.check.data import make_inputs
from kernels.check.reference import reference
from kernels.ir.errors import GraphError, KernelsError
from kernels.native.cache import temporary_cache
from kernels.tools.case_text import case_text
from kernels.tools.shrink import shrunk

_LEAST_SECONDS = 10


def shrink(options: Namespace) -> int:
    case, root = chosen(options)
    if "graph" not in case.settings:
        advice = "To print a model's graph, run: kernels show --stage graph"
        raise KernelsError(f"{case.locate()}: only a graph can be shrunk. {advice}")
    with temporary_cache():
        start, attempt = time.monotonic(), attempted(case, root)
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
    comments = (f"  # {ascii(line)[1:-1] if not line.isprintable() else line}" for line in last[0].lines)
    print(*comments, case_text(name, smallest), sep="\n", end="")


def _has_an_answer(case: Written, root: Path) -> bool:
    """A step may leave a gather with indices out of range, and then a fault is what should happen."""
    try:
        graph = subject_of(case, root).graph
        for trial in (entry.trial for entry in entries_of(case) if "error" not in entry.trial.expect):
            reference(graph, make_inputs(graph, trial.sizes, trial.data, trial.seed, root))
    except (GraphError, Refusal):
        return False
    return True
