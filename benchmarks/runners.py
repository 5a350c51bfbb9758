"""Runs a project's suite from cold under the harness and under its own runner, in turns.

The project has its manifests, and both commands are on PATH. Run it on an idle machine:

    python benchmarks/runners.py ~/flask ut:python --native "pytest -q"
    python benchmarks/runners.py ~/inih ut:meson --clean "rm -rf build" \\
        --native "meson setup build/own && meson test -C build/own"
"""

import argparse
import json
import shutil
import statistics
import subprocess
import time
from collections import Counter
from pathlib import Path


def seconds_of(command: str, project: Path) -> float:
    """A suite may have tests that fail under both."""
    started = time.perf_counter()
    subprocess.run(command, shell=True, cwd=project, capture_output=True, check=False)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("project", type=Path)
    parser.add_argument("selector")
    parser.add_argument("--native", required=True, help="the shell command that builds and tests it")
    parser.add_argument("--clean", default="true", help="the shell command that removes what was built")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    project, ours = options.project, f"harness run -j2 {options.selector}"

    def cold(command: str) -> float:
        shutil.rmtree(project / "build/harness", ignore_errors=True)
        seconds_of(options.clean, project)
        return seconds_of(command, project)

    rounds = [(cold(options.native), cold(ours)) for _ in range(options.rounds)]
    cases = json.loads((project / "build/reports/results.json").read_text())["cases"]
    counts = Counter(test["status"] for case in cases for test in case["tests"] or [case])
    native, harness = map(statistics.median, zip(*rounds, strict=True))
    again = min(seconds_of(ours, project) for _ in range(3))
    tests = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    print(
        f"| {project.name} | {tests} | {native:.2f} | {harness:.2f} | {harness / native:.2f} | {again:.2f} |"
    )


if __name__ == "__main__":
    main()
