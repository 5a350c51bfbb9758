"""Measures what the observer costs, by running the same work with and without it, in turns.

It needs CMake, Ninja, g++ and GoogleTest. Run it on an idle machine:

    ./run python benchmarks/observing.py
"""

import argparse
import json
import os
import shutil
import statistics
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from scale import Cost, timed

EXAMPLE = Path(__file__).parents[1] / "examples/cmake_project"
CASES_A_FILE = 100
UNOBSERVED = "observe: false"


def in_turns(runs: Mapping[str, Callable[[], Cost]], rounds: int) -> dict[str, Cost]:
    """Return each run's median cost."""
    samples = [{name: run() for name, run in runs.items()} for _ in range(rounds)]
    columns = {name: zip(*(each[name] for each in samples), strict=True) for name in runs}
    return {name: Cost(*map(statistics.median, own)) for name, own in columns.items()}


def run(project: Path, jobs: int, executed: int) -> Cost:
    """A wrong answer must not look like speed."""
    cost = timed(["harness", "run", f"-j{jobs}"], project)
    cases = json.loads((project / "build/reports/results.json").read_text())["cases"]
    if sum(not case["cached"] for case in cases) != executed:
        raise SystemExit(f"{executed} cases should have run in {project}")
    return cost


def trivial_project(root: Path, count: int, keys: str) -> Path:
    (root / "suites").mkdir(parents=True)
    for start in range(0, count, CASES_A_FILE):
        cases = "".join(f"  case{n}: {{run: true {n}}}\n" for n in range(start, start + CASES_A_FILE))
        header = f"suite: st:part{start}\nkind: command\ndefaults: {{inputs: [], {keys}}}\n"
        (root / f"suites/{start}.yaml").write_text(f"{header}cases:\n{cases}")
    timed(["harness", "lint"], root)
    return root


def commands(root: Path, count: int, rounds: int) -> None:
    projects = {
        name: trivial_project(root / name, count, keys) for name, keys in (("on", ""), ("off", UNOBSERVED))
    }

    def all_run(project: Path, jobs: int) -> Cost:
        (project / "build/harness/journal").unlink(missing_ok=True)
        return run(project, jobs, count)

    for jobs in (1, 2):
        costs = in_turns(
            {name: lambda p=path, j=jobs: all_run(p, j) for name, path in projects.items()}, rounds
        )
        on, off = (1000 * costs[name].seconds / count for name in projects)
        print(
            f"| A trivial command, `-j{jobs}` | {on:.2f} ms | {off:.2f} ms | {on - off:.2f} ms more |",
            flush=True,
        )
    costs = in_turns({name: lambda p=path: run(p, 2, 0) for name, path in projects.items()}, 3 * rounds)
    on_, off_ = costs.values()
    figures = f"{on_.seconds:.2f} s, {on_.megabytes:.0f} MB | {off_.seconds:.2f} s, {off_.megabytes:.0f} MB"
    print(
        f"| {count:,} cases, nothing changed | {figures} | {on_.seconds / off_.seconds:.2f} times |",
        flush=True,
    )


def example(root: Path, generator: str, rounds: int) -> None:
    def cold(is_observed: bool) -> Cost:
        shutil.rmtree(root, ignore_errors=True)
        shutil.copytree(EXAMPLE, root, ignore=shutil.ignore_patterns("build", "cov"))
        for name, old, indent in () if is_observed else EDITS:
            path = root / "suites" / name
            path.write_text(path.read_text().replace(old, f"{old}{indent}{UNOBSERVED}\n"))
        return run(root, 2, 49)

    os.environ["CMAKE_GENERATOR"] = generator
    on, off = (
        each.seconds
        for each in in_turns({"on": lambda: cold(True), "off": lambda: cold(False)}, rounds).values()
    )
    print(
        f"| The example from cold, {generator} | {on:.1f} s | {off:.1f} s | {on / off:.2f} times |",
        flush=True,
    )


# The lines of the example's manifests after which a task is told to run unobserved.
EDITS = [
    ("project.yaml", "\n  native:\n", "    "),
    ("project.yaml", "\n  ctest:\n", "    "),
    ("pairs.yaml", "\ndefaults:\n", "  "),
]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--count", type=int, default=10_000, help="how many trivial commands")
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median over this many")
    parser.add_argument("--generators", nargs="*", default=["Ninja", "Unix Makefiles"])
    options = parser.parse_args()
    print("| Work | Observed | Unobserved | Cost |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        if options.count:
            commands(Path(folder), options.count, options.rounds)
        for generator in options.generators:
            example(Path(folder, "example"), generator, options.rounds)


if __name__ == "__main__":
    main()
