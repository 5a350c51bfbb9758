"""`kernels fuzz`: checks random graphs, and prints one that fails as a small case."""

import itertools
import math
import secrets
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from kernels.backends.backend import Backend
from kernels.backends.external.interface import ExternalTarget
from kernels.backends.registry import find_target
from kernels.cli.fuzz_case import fuzz_case
from kernels.cli.shrink import print_shrunk, shrink_failure
from kernels.device.chip_files import built_in_names
from kernels.driver.testing.isolation import Attempt, call_in_child, run_isolated, warm_up
from kernels.driver.testing.settings import StandaloneCase
from kernels.fuzz.op_set import OpSet, select_ops
from kernels.fuzz.probes import refused_pairs
from kernels.fuzz.summary import NO_FAULT, FuzzSummary
from kernels.ir.errors import KernelsError
from kernels.toolchain.cache import temporary_cache

_DEFAULT_SECONDS = 60
_PROBING_SECONDS = 15


def fuzz(options: Namespace) -> int:
    """Run the fuzzer. Return 1 if it found a fault, and 0 if not."""
    seed = secrets.randbelow(1 << 32) if options.seed is None else options.seed
    warm_up()
    with temporary_cache():
        return (fuzz_case if options.source else _fuzz_graphs)(options, seed, _run_numbers(options))


def _run_numbers(options: Namespace) -> Iterator[int]:
    """Count runs from 1, until there are enough or the time is up. The clock starts with the first."""
    end = time.monotonic() + (options.seconds or (math.inf if options.count else _DEFAULT_SECONDS))
    for number in itertools.count(1):
        yield number
        if number == options.count or time.monotonic() >= end:
            return


def _fuzz_graphs(options: Namespace, seed: int, numbers: Iterator[int]) -> int:
    if find_spec("hypothesis") is None:
        raise KernelsError("the fuzzer needs Hypothesis. Install it with: pip install 'fusion-harness[fuzz]'")
    from kernels.fuzz.random_cases import random_cases

    targets = options.target or built_in_names()
    found = {name: find_target(name) for name in targets}
    asked = select_ops(options.ops, options.dtypes)
    print(f"seed {seed}, on {', '.join(targets)}", file=sys.stderr)
    op_sets = {
        t: asked if options.ops and options.dtypes else _supported_ops(found[t], asked) for t in targets
    }
    summary = FuzzSummary()
    for number, twins in zip(numbers, random_cases(seed, targets, op_sets), strict=False):
        for drawn in twins:
            settings = {**drawn, "numerics": options.numerics} if options.numerics else drawn
            case, start = StandaloneCase(f"fuzz_{seed}_{number}", settings), time.monotonic()
            attempt = run_isolated(case, Path())
            if not (status := _status(attempt)):
                print(f"graph {number} fails with: {attempt.fault}. Shrinking it.", file=sys.stderr)
                smallest, attempt = shrink_failure(case, Path(), attempt, time.monotonic() - start)
                if summary.note_fault(case.id, smallest, attempt.fault):
                    print_shrunk(case.id, case, Path(), smallest, attempt)
                if not options.keep_going:
                    return 1
                break
            if not attempt.fault:
                summary.note_pass(settings, find_target(settings.get("target", "base")).may_reject)
        summary.counts[status or "failed"] += 1
    # With faults, standard output is their cases alone, ready to paste.
    print(*summary.lines(), sep="\n", flush=True, file=sys.stderr if summary.faults else sys.stdout)
    if summary.faults:
        return 1
    if unjudged := summary.unjudged({name: target.may_reject for name, target in found.items()}):
        raise KernelsError(f"no op was judged on {', '.join(unjudged)}, so this run shows nothing about it")
    return 0


def _supported_ops(target: Backend | ExternalTarget, asked: OpSet) -> OpSet:
    """Return the part of `asked` that a target supports, which for a plug-in is found by probing.

    A probe that runs out of time is not used, or a seed's graphs would depend on the clock.
    """
    if not isinstance(target, ExternalTarget):
        return asked
    target.load()  # One that cannot be loaded is reported here, and not in the child.
    refused = call_in_child(lambda: refused_pairs(target, asked), _PROBING_SECONDS)
    if isinstance(refused, Attempt):
        print(
            f"{target.name} could not be probed ({refused.lines[0]}), so nothing is left out", file=sys.stderr
        )
        return asked
    if not (taken := asked.without(refused)).ops:
        print(f"{target.name} refused every graph of one op, so nothing is left out", file=sys.stderr)
        return asked
    dtypes = ", ".join(dtype.name for dtype in taken.dtypes)
    print(f"{target.name} takes {len(taken.ops)} of {len(asked.ops)} ops, in {dtypes}", file=sys.stderr)
    return taken


def _status(attempt: Attempt) -> str:
    """Return the words under which a result is counted, or nothing if it is a fault.

    Our own targets must compile every valid graph that fits the chip.
    """
    if attempt.fault == "refusal" and any("bytes of UB" in x or "copies of" in x for x in attempt.lines):
        return "too large for the chip"
    return NO_FAULT.get(attempt.fault, "")
