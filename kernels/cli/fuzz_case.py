"""`kernels fuzz CASE`: keeps a case's graph, and checks it at random sizes on random data."""

import sys
import tempfile
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from kernels.cli.lookup import build_needs, find_case, in_environment_of, with_options
from kernels.driver.testing.case_keys import listed_entries, without_keys
from kernels.driver.testing.case_text import comment_text, inline_text
from kernels.driver.testing.isolation import DEFAULT_TIMEOUT, Attempt, run_isolated
from kernels.driver.testing.settings import KernelCase, load_graph, target_of, with_settings
from kernels.fuzz.sizes import random_sizes, shrink_sizes
from kernels.fuzz.summary import NO_FAULT
from kernels.ir.binding import Sizes, sizes_text
from kernels.ir.errors import KernelsError

# A kernel that has been seen to return is given this many times as long, and this many seconds more.
_PATIENCE, _MIN_SECONDS = 10, 3
_NO_FAULT = NO_FAULT | {"invalid": "did not suit the case's data"}


def fuzz_case(options: Namespace, seed: int, numbers: Iterator[int]) -> int:
    """Fuzz until a fault, or until the runs' `numbers` end. Return 1 if there was a fault."""
    if options.ops or options.dtypes or len(options.target or ()) > 1:
        raise KernelsError(
            "a case has its graph and one target, so leave out --ops, --dtypes and a second --target"
        )
    case, root = find_case(options.source)
    overrides = {"target": options.target and options.target[0], "numerics": options.numerics}
    case = with_options(case, root, Namespace(**overrides, fusion=None, tiling=None, size=None))
    graph, listed = load_graph(case, root).graph, listed_entries(case.settings)
    target_of(case, root)  # One that does not exist is reported once, and as bad input.
    build_needs([case], root)
    print(f"seed {seed}, on {case.id}", file=sys.stderr)
    # An empty tensor is tried only if the case shows that its kernel is meant to take one.
    lowest = 0 if any(entry.get(name) == 0 for entry in listed for name in graph.symbols) else 1
    counts, faults, last = Counter[str](), Counter[tuple[str, str]](), Attempt()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory, in_environment_of(case, root):
        runner = _Runner(case, root, Path(directory))
        for number, sizes in zip(numbers, random_sizes(graph, seed, lowest), strict=False):
            data_seed = abs(seed) + number
            last = runner.attempt(sizes, data_seed)
            if last.fault == "error":
                raise KernelsError("\n".join(last.lines))
            counts[_NO_FAULT.get(last.fault, "failed")] += 1
            if last.fault not in _NO_FAULT:
                print(
                    f"run {number} fails with: {last.fault} ({sizes_text(sizes)}). Shrinking it.",
                    file=sys.stderr,
                )
                smallest = shrink_sizes(graph, sizes, runner.failing_like(last, data_seed))
                faults[key := (last.fault, inline_text(smallest))] += 1
                if faults[key] == 1:
                    runner.print_entry(smallest, last, data_seed, len(listed))
                if not options.keep_going:
                    break
    summary = f"{counts.total()} runs: {', '.join(f'{n} {status}' for status, n in counts.most_common())}"
    print(summary, file=sys.stderr if faults else sys.stdout)
    for (fault, entry), count in faults.most_common() if options.keep_going else ():
        print(f"{count:5} x {fault}, at {entry}", file=sys.stderr)
    if not faults and not counts["passed"]:
        raise KernelsError("\n".join([*last.lines, "No run was judged, so this shows nothing."]))
    return int(bool(faults))


class _Runner:
    """Runs one case at any sizes. What holds only at the case's own sizes is left out."""

    def __init__(self, case: KernelCase, root: Path, directory: Path) -> None:
        self._case, self._root, self._directory = case, root, directory
        self._settings = without_keys(case.settings, ("expect", "tiling"))
        self._limit = min(getattr(case, "timeout", DEFAULT_TIMEOUT), DEFAULT_TIMEOUT)
        self._slowest: float | None = None

    def attempt(self, sizes: Sizes, seed: int, is_shrinking: bool = False) -> Attempt:
        """Run the case once, on the data that `seed` gives."""
        case = with_settings(self._case, {**self._settings, "sizes": [dict(sizes)], "seed": seed})
        seconds, start = self._limit, time.monotonic()
        if is_shrinking and self._slowest is not None:
            seconds = min(seconds, _MIN_SECONDS + _PATIENCE * self._slowest)
        attempt = run_isolated(case, self._root, seconds, self._directory)
        if attempt.fault != "hang":
            self._slowest = max(self._slowest or 0, time.monotonic() - start)
        return attempt

    def failing_like(self, failure: Attempt, seed: int) -> Callable[[Sizes], bool]:
        """Return a test of whether other sizes fail in the same way."""
        return lambda sizes: self.attempt(sizes, seed, is_shrinking=True).fault == failure.fault

    def print_entry(self, sizes: Sizes, failure: Attempt, seed: int, position: int) -> None:
        """Print sizes as an entry for the end of the case's list, with its failure as a comment above."""
        # An entry's data follows from the case's seed and its place in the list.
        attempt = self.attempt(sizes, self._settings.get("seed", 0) + position, is_shrinking=True)
        notes = []
        if attempt.fault != failure.fault:
            attempt = self.attempt(sizes, seed, is_shrinking=True)
            attempt = attempt if attempt.fault == failure.fault else failure
            notes = [f"Not all data shows it. Make this the first entry, and give the case seed: {seed}"]
        print(comment_text([*attempt.lines, *notes]), f"  - {inline_text(dict(sizes))}", sep="", flush=True)
