"""Counts the wrong kernels that `kernels.verify` and `np.allclose` catch, and their false alarms.

./run python -m benchmarks.checker [WORD...] [--seed N] [--reports]
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass

from . import all_kernels
from .judges import Verdict, by_allclose, by_verify
from .problem import Kernel

JUDGES = {"verify": by_verify, "allclose": by_allclose}


@dataclass(frozen=True)
class Measurement:
    """One judge's verdict on one kernel, and the time that it took."""

    kernel: Kernel
    verdict: Verdict
    seconds: float


def measure(judge: Callable[[Kernel, int], Verdict], kernel: Kernel, seed: int) -> Measurement:
    """Have a judge check one kernel, and time it."""
    start = time.perf_counter()
    return Measurement(kernel, judge(kernel, seed), time.perf_counter() - start)


def format_cells(measurements: list[Measurement]) -> str:
    """Return one judge's part of a row: the wrong kernels caught, the false alarms and the seconds."""
    caught = [each.verdict.agrees_with(each.kernel) for each in measurements if not each.kernel.is_right]
    alarms = [not each.verdict.agrees_with(each.kernel) for each in measurements if each.kernel.is_right]
    seconds = sum(each.seconds for each in measurements)
    return f"{sum(caught)}/{len(caught)} | {sum(alarms)}/{len(alarms)} | {seconds:.1f}"


def main() -> None:
    """Run both judges on the chosen kernels, print the table, and list the mistakes of `verify`."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.checker", description=__doc__.splitlines()[0])
    parser.add_argument(
        "words", nargs="*", metavar="WORD", help="run the kernels whose name has any of these"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="the seed of both judges' data")
    parser.add_argument(
        "--reports", action="store_true", help="print verify's report on each of its mistakes"
    )
    options = parser.parse_args()
    chosen = [each for each in all_kernels() if any(word in each.name for word in options.words or [""])]
    if not chosen:
        parser.error(f"no kernel's name has any of: {', '.join(options.words)}")

    measurements = {
        name: [measure(judge, each, options.seed) for each in chosen] for name, judge in JUDGES.items()
    }
    print("| Family |", *(f"{name}: caught | False alarms | Seconds |" for name in JUDGES))
    print("|---" * (1 + 3 * len(JUDGES)) + "|")
    for family in [*dict.fromkeys(each.problem.family for each in chosen), "all"]:
        rows = (
            [each for each in run if family in ("all", each.kernel.problem.family)]
            for run in measurements.values()
        )
        print(f"| {family} |", *(f"{format_cells(row)} |" for row in rows))
    print()
    for measurement in measurements["verify"]:
        if not measurement.verdict.agrees_with(measurement.kernel):
            mistake = "false alarm" if measurement.kernel.is_right else "miss"
            print(f"{mistake} ({measurement.verdict.status}): {measurement.kernel.name}")
            if options.reports and measurement.verdict.report:
                print(measurement.verdict.report, end="\n\n")


if __name__ == "__main__":
    main()
