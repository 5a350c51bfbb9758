"""`kernels run`: compiles and checks cases without the harness, and prints their counters."""

import math
import tempfile
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from kernels.cli.lookup import build_needs, find_cases, in_environment_of, require_sizes, with_options
from kernels.driver.testing.driver import run_case
from kernels.driver.testing.interfaces import CheckFailure, Workspace
from kernels.driver.testing.isolation import run_isolated
from kernels.driver.testing.settings import KernelCase
from kernels.ir.binding import sizes_text
from kernels.ir.errors import KernelsError
from kernels.runtime.trace import Trace


def run(options: Namespace) -> int:
    """Run the cases that the command line names, and return the exit status."""
    cases, root = find_cases(options.source)
    cases = [with_options(case, root, options) for case in cases]
    if len(cases) > 1 and options.trace:
        raise KernelsError(f"'{options.source}' matches {len(cases)} cases, but a trace is of one")
    build_needs(cases, root)
    if len(cases) > 1:
        return _run_many(cases, root)
    trace = Trace() if options.trace else None
    try:
        require_sizes(cases[0], root)
        with tempfile.TemporaryDirectory() as directory, in_environment_of(cases[0], root):
            workspace = Workspace(root, Path(directory), getattr(cases[0], "timeout", math.inf))
            run_case(cases[0], workspace, trace, on_run=lambda report: print(*_report(report), sep="\n"))
    except CheckFailure as failure:
        print("FAILED " + str(failure).replace("\n", "\n  "))
        return 1
    finally:
        if trace and trace.kernel:
            trace.save(options.trace)
    return 0


def _run_many(cases: Sequence[KernelCase], root: Path) -> int:
    """Run each case in a child process, and print a line for each.

    What a plug-in says that it does not support is counted apart, and fails nothing.
    """
    counts = Counter[str]()
    for case in cases:
        with in_environment_of(case, root):
            attempt = run_isolated(case, root)
        status = {"": "passed", "unsupported": "unsupported"}.get(attempt.fault, "failed")
        counts[status] += 1
        print(f"{status.upper()} {case.id}", *attempt.lines, sep="\n  ", flush=True)
    print(", ".join(f"{count} {status}" for status, count in counts.most_common()))
    return int(bool(counts["failed"]) or not counts["passed"])


def _report(counters: Mapping[str, Any]) -> Iterator[str]:
    if "error" in counters:
        yield f"passed: refused as expected: {counters['error']}".removesuffix(": ")
        return
    where = f" ({sizes_text(counters['sizes'])})" if counters["sizes"] else ""
    yield f"passed on {counters['target']}{where}"
    rows = {**counters, "forms": ", ".join(counters.get("forms", ())), "sizes": "", "target": ""}
    yield from (f"  {name:<15} {value}" for name, value in rows.items() if value != "")
