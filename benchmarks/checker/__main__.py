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
class Trial:
    """One judge's verdict on one kernel."""

    kernel: Kernel
    verdict: Verdict
    seconds: float


def timed(judge: Callable[[Kernel, int], Verdict], kernel: Kernel, seed: int) -> Trial:
    start = time.perf_counter()
    return Trial(kernel, judge(kernel, seed), time.perf_counter() - start)


def cells(trials: list[Trial]) -> str:
    """Return one judge's part of a row: the wrong kernels caught, the false alarms and the seconds."""
    caught = [each.verdict.agrees_with(each.kernel) for each in trials if not each.kernel.is_right]
    alarms = [not each.verdict.agrees_with(each.kernel) for each in trials if each.kernel.is_right]
    seconds = sum(each.seconds for each in trials)
    return f"{sum(caught)}/{len(caught)} | {sum(alarms)}/{len(alarms)} | {seconds:.1f}"


def main() -> None:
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

    trials = {name: [timed(judge, each, options.seed) for each in chosen] for name, judge in JUDGES.items()}
    print("| Family |", *(f"{name}: caught | False alarms | Seconds |" for name in JUDGES))
    print("|---" * (1 + 3 * len(JUDGES)) + "|")
    for family in [*dict.fromkeys(each.problem.family for each in chosen), "all"]:
        rows = (
            [each for each in run if family in ("all", each.kernel.problem.family)] for run in trials.values()
        )
        print(f"| {family} |", *(f"{cells(row)} |" for row in rows))
    print()
    for trial in trials["verify"]:
        if not trial.verdict.agrees_with(trial.kernel):
            mistake = "false alarm" if trial.kernel.is_right else "miss"
            print(f"{mistake} ({trial.verdict.status}): {trial.kernel.name}")
            if options.reports and trial.verdict.report:
                print(trial.verdict.report, end="\n\n")


if __name__ == "__main__":
    main()
