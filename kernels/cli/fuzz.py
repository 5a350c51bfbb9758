"""`kernels fuzz`: checks random graphs until one fails, and prints that as a small case."""

import math
import secrets
import sys
import time
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

from kernels.backends.backend import Backend
from kernels.backends.external.plugin import Plugin
from kernels.backends.registry import find_target
from kernels.cli.shrink import print_shrunk
from kernels.device.chip_files import built_in_names
from kernels.driver.testing.isolation import Attempt, call_in_child, run_isolated, warm_up
from kernels.driver.testing.settings import StandaloneCase, may_reject
from kernels.fuzz.op_set import OpSet, select_ops
from kernels.fuzz.probes import refused_pairs
from kernels.fuzz.summary import FuzzSummary
from kernels.ir.errors import KernelsError
from kernels.toolchain.cache import temporary_cache

_DEFAULT_SECONDS = 60
_PROBING_SECONDS = 15


def fuzz(options: Namespace) -> int:
    """Run the fuzzer. Return 1 if it found a fault, and 0 if not."""
    if find_spec("hypothesis") is None:
        raise KernelsError("the fuzzer needs Hypothesis. Install it with: pip install 'fusion-harness[fuzz]'")
    from kernels.fuzz.random_cases import random_cases

    targets = options.target or built_in_names()
    found = {name: find_target(name) for name in targets}
    asked = select_ops(options.ops, options.dtypes)
    seed = secrets.randbelow(1 << 32) if options.seed is None else options.seed
    print(f"seed {seed}, on {', '.join(targets)}", file=sys.stderr)
    warm_up()
    op_sets = {
        t: asked if options.ops and options.dtypes else _supported_ops(found[t], asked) for t in targets
    }
    end = time.monotonic() + (options.seconds or (math.inf if options.count else _DEFAULT_SECONDS))
    summary = FuzzSummary()
    with temporary_cache():
        for number, twins in enumerate(random_cases(seed, targets, op_sets), 1):
            for drawn in twins:
                settings = {**drawn, "numerics": options.numerics} if options.numerics else drawn
                case, start = StandaloneCase(f"fuzz_{seed}_{number}", settings), time.monotonic()
                attempt = run_isolated(case, Path())
                if not (status := _status(attempt, may_reject(case, Path()))):
                    print(f"graph {number} fails with: {attempt.fault}. Shrinking it.", file=sys.stderr)
                    print_shrunk(case.id, case, Path(), attempt, time.monotonic() - start)
                    return 1
                if not attempt.fault:
                    summary.note_pass(settings, may_reject(case, Path()))
            summary.counts[status] += 1
            if number >= (options.count or math.inf) or time.monotonic() >= end:
                break
    print(*summary.lines(), sep="\n", flush=True)
    if unjudged := summary.unjudged({name: target.may_reject for name, target in found.items()}):
        raise KernelsError(f"no op was judged on {', '.join(unjudged)}, so this run shows nothing about it")
    return 0


def _supported_ops(target: Backend | Plugin, asked: OpSet) -> OpSet:
    """Return the part of `asked` that a target supports, which for a plug-in is found by probing.

    A probe that runs out of time is not used, or a seed's graphs would depend on the clock.
    """
    if not isinstance(target, Plugin):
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


def _status(attempt: Attempt, target_may_refuse: bool) -> str:
    """Return the words under which a result is counted, or nothing if it is a fault.

    Our own targets must compile every valid graph that fits the chip.
    """
    if attempt.fault == "unsupported":
        is_too_large = any("bytes of UB" in line or "copies of" in line for line in attempt.lines)
        return "unsupported" if target_may_refuse else "too large for the chip" * is_too_large
    return {"": "passed", "inconclusive": "passed but for outputs that could not fail"}.get(attempt.fault, "")
