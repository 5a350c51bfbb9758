"""`kernels shrink`: makes a failing case as small as it can be, and prints it."""

import shutil
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kernels.check.checker import Checker, KernelRun
from kernels.check.data import make_inputs
from kernels.check.reference.evaluation import all_values, reference
from kernels.cli.lookup import build_needs, find_case_with_options, in_environment_of
from kernels.driver.program import read_strides
from kernels.driver.testing.case_text import case_text, comment_text
from kernels.driver.testing.isolation import Attempt, run_isolated
from kernels.driver.testing.judge import check_function
from kernels.driver.testing.settings import (
    SIDE_FILES,
    CaseError,
    KernelCase,
    StandaloneCase,
    load_graph,
    locating_errors,
    read_entries,
    with_settings,
)
from kernels.fuzz.shrinker import shrink_case, stated_expectations, without_expectations
from kernels.ir.binding import Sizes, sizes_text
from kernels.ir.constants import Array
from kernels.ir.errors import GraphError, KernelsError
from kernels.ir.printer import save_graph
from kernels.ir.text import side_files
from kernels.toolchain.cache import temporary_cache

_MIN_TIMEOUT = 10


def shrink(options: Namespace) -> int:
    """Shrink the case that the command line names. It is an error if no compiler's fault makes it fail."""
    case, root = find_case_with_options(options)
    build_needs([case], root)
    with temporary_cache(), tempfile.TemporaryDirectory() as folder, in_environment_of(case, root):
        case = _as_graph(case, root, Path(folder)) if "model" in case.settings else case
        start, attempt = time.monotonic(), run_isolated(case, root)
        if attempt.fault == "wrong result" and (disputed := _disputed_values(case, root)):
            print(*disputed, sep="\n  ", file=sys.stderr)
            case = with_settings(case, without_expectations(case.settings, ["values"]))
            start, attempt = time.monotonic(), run_isolated(case, root)
            if attempt.fault in ("", "inconclusive"):
                raise KernelsError("Correct the values. There is no fault of a compiler's to shrink.")
        if attempt.fault in ("", "invalid", "inconclusive"):
            reason = "\n".join(attempt.lines) or f"{case.id} passes"
            raise KernelsError(f"{reason}\nThere is no fault of a compiler's to shrink.")
        print(f"{case.id} fails with: {attempt.fault}. Shrinking it.", file=sys.stderr)
        name = f"{Path(case.id.rpartition(':')[2]).stem}_shrunk"
        print_shrunk(name, case, root, *shrink_failure(case, root, attempt, time.monotonic() - start))
    return 0


def _as_graph(case: KernelCase, root: Path, folder: Path) -> KernelCase:
    """Return a model's case with the graph that it imports as. Its weights go into `folder`."""
    case_graph = load_graph(case, root)
    save_graph(case_graph.graph, folder / "graph")
    run_inputs = {value.name for value in case_graph.graph.run_inputs}
    keys = {key: own for key, own in case.settings.items() if key not in ("model", "data")}
    if data := {name: own for name, own in case.settings.get("data", {}).items() if name in run_inputs}:
        keys["data"] = data
    return StandaloneCase(case.id, {"graph": str(case_graph.graph), **keys, SIDE_FILES: folder})


def shrink_failure(
    case: KernelCase, root: Path, attempt: Attempt, seconds: float
) -> tuple[Mapping[str, Any], Attempt]:
    """Shrink a case that failed as `attempt` says, and return the smallest keys with how they fail.

    `seconds` is how long that attempt took, which sets the time-out of the others.
    """
    last = [attempt]
    patience = _MIN_TIMEOUT + (0 if attempt.fault == "hang" else 10 * seconds)

    def fails(settings: Mapping[str, Any]) -> bool:
        candidate = StandaloneCase(case.id, settings)
        if not _has_an_answer(candidate, root):
            return False
        again = run_isolated(candidate, root, patience)
        last[0] = again if again.fault == attempt.fault else last[0]
        return again.fault == attempt.fault

    smallest = shrink_case(case.settings, fails, case.settings.get(SIDE_FILES, root))
    return {key: own for key, own in smallest.items() if key != SIDE_FILES}, last[0]


def print_shrunk(
    name: str, case: KernelCase, root: Path, smallest: Mapping[str, Any], failure: Attempt
) -> None:
    """Print the keys that a case was shrunk to, with their failure as a comment above."""
    folder = case.settings.get(SIDE_FILES, root)
    for file in sorted(set(side_files(smallest["graph"]))) if folder != root else ():
        # Its name is the digest of its bytes, so it can replace nothing else.
        print(f"It needs the weights in {shutil.copy(folder / file, root)}", file=sys.stderr)
    if kept := sorted({f"expect.{key}" for key, _, _ in stated_expectations(smallest, folder)}):
        print(f"It fails only with {', '.join(kept)}, so what that is about was kept.", file=sys.stderr)
    print(comment_text(failure.lines), case_text(name, smallest), sep="", end="", flush=True)


def _disputed_values(case: KernelCase, root: Path) -> list[str]:
    """Return how the reference itself fails the case's `expect.values`, if it does."""
    graph = load_graph(case, root).graph
    strides = read_strides(graph, case.settings.get("strides", {}))

    def run(inputs: Mapping[str, Array], sizes: Sizes) -> list[KernelRun]:
        values = all_values(graph, inputs)
        return [KernelRun({value.name: values[value.name] for value in graph.roots}, inputs)]

    for entry in (entry for entry in read_entries(case) if "values" in entry.spec.expect):
        with locating_errors(case, *entry.path):
            result = check_function(Checker(graph, root=root), run, strides, entry.spec)
        if result.failing_inputs is not None:
            where = f" ({sizes_text(entry.spec.sizes)})" if entry.spec.sizes else ""
            heading = f"{case.locate()}: the reference itself disagrees with expect.values{where}"
            return [heading, *result.problems]
    return []


def _has_an_answer(case: KernelCase, root: Path) -> bool:
    """Say whether the reference can evaluate a case.

    Shrinking may leave a gather with indices out of range, and a kernel is then right to fault.
    """
    try:
        graph = load_graph(case, root).graph
        for spec in (entry.spec for entry in read_entries(case) if "error" not in entry.spec.expect):
            reference(graph, make_inputs(graph, spec.sizes, spec.data, spec.seed, root))
    except (GraphError, CaseError):
        return False
    return True
