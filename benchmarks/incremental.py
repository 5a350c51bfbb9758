"""Times `doit st:backend` cold and after each kind of edit, beside `doit --version` and the bare C compiler.

It works on a copy of the project, so nothing in the checkout changes. Run it on an idle machine:

    ./run python benchmarks/incremental.py
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kernels.toolchain.flags import compiler_command

ROOT = Path(__file__).resolve().parent.parent
SUITE = ["doit", "st:backend", "-j", "2"]
CASES = 125
ONE_CASE = ("suites/backend/arithmetic.yaml", "y = abs(a / b", "y = abs(a / b + 1")


class Copy:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.environment = {**os.environ, "PYTHONPATH": str(root)}
        left_out = shutil.ignore_patterns(".venv", ".git", "build", "cov", ".*_cache", ".hypothesis")
        shutil.copytree(ROOT, root, ignore=left_out, dirs_exist_ok=True)

    def start(self, command: list[str]) -> subprocess.Popen[bytes]:
        return subprocess.Popen(command, cwd=self.root, env=self.environment, stdout=subprocess.DEVNULL)

    def seconds(self, command: list[str], executed: int | None = None) -> float:
        """`executed` is how many cases must really run, so that a wrong answer cannot look like speed."""
        started = time.perf_counter()
        status = self.start(command).wait()
        elapsed = time.perf_counter() - started
        if status:
            raise SystemExit(f"{' '.join(command)} failed")
        if executed is not None:
            cases = json.loads((self.root / "build/reports/results.json").read_text())["cases"]
            ran = [case["id"] for case in cases if not case["cached"]]
            if (len(cases), len(ran)) != (CASES, executed):
                raise SystemExit(
                    f"expected {executed} of {CASES} cases to run, not {len(ran)} of {len(cases)}"
                )
        return elapsed

    def forget(self) -> None:
        shutil.rmtree(self.root / "build", ignore_errors=True)

    def edit(self, name: str, old: str, new: str) -> None:
        text = (self.root / name).read_text()
        (self.root / name).write_text(text.replace(old, new, 1))

    def watch_seconds(self, saves: int) -> Iterator[float]:
        """From saving one case under `harness watch` to the line with its verdict."""
        command = ["harness", "watch", *SUITE[1:]]
        with subprocess.Popen(
            command, cwd=self.root, env=self.environment, stdout=subprocess.PIPE, text=True
        ) as process:
            assert process.stdout
            try:
                for _ in range(saves):
                    next(line for line in process.stdout if line.startswith("Watching"))
                    time.sleep(1.5)  # A person thinks for longer.
                    started = time.perf_counter()
                    self.edit(*ONE_CASE)
                    next(line for line in process.stdout if line.startswith("PASSED"))
                    yield time.perf_counter() - started
                next(line for line in process.stdout if line.startswith("Watching"))
            finally:
                process.terminate()

    def cold_peak_bytes(self) -> int:
        """The most resident memory that the run's processes held together. Shared pages count in each."""
        self.forget()
        process, peak = self.start(SUITE), 0
        while process.poll() is None:
            peak = max(peak, resident_bytes(process.pid))
            time.sleep(0.01)
        return peak


def resident_bytes(pid: int) -> int:
    with contextlib.suppress(OSError):
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        lists = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
        return own + sum(resident_bytes(int(child)) for child in " ".join(lists).split())
    return 0


def bare_compiler_seconds(folder: Path) -> float:
    """Builds a library from each of 125 files of 60 lines, two at a time."""
    commands = []
    for number in range(CASES):
        steps = [f"        x = x * {number + line}.5f + b[i];" for line in range(53)]
        head = ["#include <stdint.h>", "void kernel(int64_t n, const float *a, const float *b, float *y) {"]
        loop = [
            "    for (int64_t i = 0; i < n; i++) {",
            "        float x = a[i];",
            *steps,
            "        y[i] = x;",
        ]
        source = folder / f"bare_{number}.c"
        source.write_text("\n".join([*head, *loop, "    }", "}", ""]))
        commands.append(
            [*compiler_command(), "-O1", "-shared", "-fPIC", source, "-o", source.with_suffix(".so")]
        )
    started = time.perf_counter()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(subprocess.check_call, commands))
    return time.perf_counter() - started


def measure(copy: Copy, rounds: int) -> dict[str, float]:
    times = defaultdict(list)
    for number in range(rounds):
        times["bare C compiler"].append(bare_compiler_seconds(copy.root))
        copy.forget()
        times["cold with --cov"].append(copy.seconds([*SUITE, "--cov"], executed=CASES))
        copy.forget()
        times["cold"].append(copy.seconds(SUITE, executed=CASES))
        copy.edit("kernels/schedule/lower.py", "\nimport ", f"\n# Remark {number}.\nimport ")
        times["compiler comment"].append(copy.seconds(SUITE, executed=0))
        for _ in range(3):
            copy.edit(*ONE_CASE)
            times["one case edited"].append(copy.seconds(SUITE, executed=1))
        times["one case saved under watch"] += copy.watch_seconds(3)
        for _ in range(7):
            times["doit --version"].append(copy.seconds(["doit", "--version"]))
            times["nothing changed"].append(copy.seconds(SUITE, executed=0))
    return {name: statistics.median(own) for name, own in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median over this many")
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        copy = Copy(Path(folder))
        peak = copy.cold_peak_bytes()
        seconds = measure(copy, rounds)
    print("| Run | Seconds | Beside | Seconds | Ratio | Aim |\n|---|---|---|---|---|---|")
    for name, peer, aim in (
        ("nothing changed", "doit --version", 1.25),
        ("one case edited", "doit --version", 3),
        ("one case saved under watch", "doit --version", 1.5),
        ("compiler comment", "cold", 0.1),
        ("cold", "bare C compiler", 1.8),
        ("cold with --cov", "cold", 2.5),
    ):
        own, other = seconds[name], seconds[peer]
        print(f"| {name} | {own:.3f} | {peer} | {other:.3f} | {own / other:.2f} | {aim:g} |")
    print(f"\nA cold run's processes held at most {peak / 2**20:.0f} MiB together.")


if __name__ == "__main__":
    main()
