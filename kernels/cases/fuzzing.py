"""`kernels fuzz`."""

import itertools
import math
import secrets
import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from kernels.cases.attempts import Attempt, attempted
from kernels.cases.lookup import Unlisted
from kernels.cases.shrinking import print_shrunk
from kernels.cases.stages import warm_up
from kernels.device.files import built_in_names, load_chip
from kernels.device.plugins import find_plugin
from kernels.ir.errors import KernelsError
from kernels.native.cache import temporary_cache

_DEFAULT_SECONDS = 60


def fuzz(options: Namespace) -> int:
    if find_spec("hypothesis") is None:
        raise KernelsError("the fuzzer needs Hypothesis. Install it with: pip install hypothesis")
    from kernels.tools.random_cases import random_cases

    targets = options.target or built_in_names()
    for target in itertools.filterfalse(find_plugin, targets):
        load_chip(target)
    seed = secrets.randbelow(1 << 32) if options.seed is None else options.seed
    end = time.monotonic() + (options.seconds or (math.inf if options.count else _DEFAULT_SECONDS))
    print(f"seed {seed}, on {', '.join(targets)}", file=sys.stderr)
    warm_up()
    counts = Counter[str]()
    with temporary_cache():
        for number, twins in enumerate(random_cases(seed, targets), 1):
            for settings in twins:
                case, start = Unlisted(f"fuzz_{seed}_{number}", settings), time.monotonic()
                attempt = attempted(case, Path())
                if not (status := _status(attempt, settings)):
                    print(f"graph {number} fails with: {attempt.fault}. Shrinking it.", file=sys.stderr)
                    print_shrunk(case.id, case, Path(), attempt, time.monotonic() - start)
                    return 1
            counts[status] += 1
            if number >= (options.count or math.inf) or time.monotonic() >= end:
                break
    print(f"{counts.total()} graphs: {', '.join(f'{n} {status}' for status, n in counts.most_common())}")
    return int(not counts["passed"])


def _status(attempt: Attempt, settings: Mapping[str, Any]) -> str:
    """Nothing for a fault. Our own targets must take every valid graph that fits the chip."""
    if attempt.fault == "unsupported":
        is_too_large = any("bytes of UB" in line or "copies of" in line for line in attempt.lines)
        return "unsupported" if find_plugin(settings["target"]) else "too large for the chip" * is_too_large
    return {"": "passed", "inconclusive": "passed but for outputs that could not fail"}.get(attempt.fault, "")
