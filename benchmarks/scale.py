"""Runs the same trivial commands under the harness, Ninja, CTest, lit and pytest-xdist, on two workers.

It needs `ninja` and `ctest`. Run it on an idle machine:

    ./run pip install -e '.[test]'
    ./run python benchmarks/scale.py
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

CASES_A_FILE = 100
OURS = ["doit", "-j", "2"]
# Each peer's command, and what it must print once it has run so many.
PEERS = {
    "Ninja": (["ninja", "-j", "2"], "[{0}/{0}]"),
    "CTest": (["ctest", "-j", "2"], "0 tests failed out of {0}"),
    "lit": (["lit", "-j", "2", "."], "Passed: {0}"),
    "pytest-xdist": (["pytest", "-q", "-n", "2"], "{0} passed"),
}


class Cost(NamedTuple):
    seconds: float
    # Of the largest process.
    megabytes: float


def lay_out(root: Path, count: int) -> None:
    """Case N is `/bin/sh -c 'true N'` for every runner."""
    numbers = range(count)
    files = {
        "Ninja/build.ninja": "rule run\n  command = true $n\n"
        + "".join(f"build case{n}: run\n  n = {n}\n" for n in numbers),
        "CTest/CTestTestfile.cmake": "".join(f'add_test(case{n} /bin/sh -c "true {n}")\n' for n in numbers),
        "lit/lit.cfg.py": "import lit.formats\nconfig.name = 'cases'\nconfig.suffixes = ['.test']\n"
        "config.test_format = lit.formats.ShTest()\n",
        "pytest-xdist/test_cases.py": "import subprocess, pytest\n"
        f"@pytest.mark.parametrize('n', range({count}))\n"
        "def test_case(n): subprocess.run(f'true {n}', shell=True, check=True)\n",
    }
    files |= {f"lit/part{n // CASES_A_FILE}/{n}.test": f"RUN: /bin/sh -c 'true {n}'\n" for n in numbers}
    for project, inputs in (("ours", "[]"), ("with inputs", "[data/{}]")):
        files[f"{project}/dodo.py"] = ""
        files[f"{project}/pyproject.toml"] = '[tool.doit.plugins.command]\nrun = "harness.doit:Run"\n'
        for start in numbers[::CASES_A_FILE]:
            own = numbers[start : start + CASES_A_FILE]
            cases = "".join(f"  case{n}: {{run: true {n}, inputs: {inputs.format(n)}}}\n" for n in own)
            files[f"{project}/suites/{start}.yaml"] = f"suite: st:part{start}\nkind: command\ncases:\n{cases}"
    files |= {f"with inputs/data/{n}": str(n) for n in numbers}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def timed(command: list[str], folder: Path, says: str = "") -> Cost:
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        output.seek(0)
        if status or says not in (text := output.read()):
            raise SystemExit(f"{' '.join(command)} failed in {folder}:\n{text[-2000:]}")
    return Cost(seconds, usage.ru_maxrss / 1024)


def ours(project: Path, count: int, executed: int) -> Cost:
    """A wrong answer must not look like speed."""
    cost = timed(OURS, project)
    cases = json.loads((project / "build/reports/results.json").read_text())["cases"]
    if (len(cases), sum(not case["cached"] for case in cases)) != (count, executed):
        raise SystemExit(f"{executed} of {count} cases should have run in {project}")
    return cost


def measure(root: Path, count: int, rounds: int, peers: list[str]) -> Iterator[tuple[str, Cost]]:
    project, with_inputs = root / "ours", root / "with inputs"
    yield "Parsing the manifests", timed(["harness", "lint"], project)
    ours(with_inputs, count, count)
    for number in range(rounds):
        (project / "build/harness/journal").unlink(missing_ok=True)
        yield "All run", ours(project, count, count)
        for name in peers:
            command, says = PEERS[name]
            yield name, timed(command, root / name, says.format(count))
        for edit in range(3):
            yield "doit --version", timed(["doit", "--version"], project)
            yield "Nothing changed", ours(project, count, 0)
            yield "Nothing changed, an input each", ours(with_inputs, count, 0)
            manifest = project / "suites/0.yaml"
            manifest.write_text(manifest.read_text().replace("true 0", "true 00"))
            yield "One case edited", ours(project, count, 1)
            (with_inputs / "data/0").write_text(f"{number} {edit}")
            yield "One input edited", ours(with_inputs, count, 1)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--counts", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median over this many")
    parser.add_argument("--peers", nargs="+", choices=list(PEERS), default=list(PEERS))
    options = parser.parse_args()
    if missing := [name for name in options.peers if not shutil.which(PEERS[name][0][0])]:
        raise SystemExit(f"install {', '.join(missing)}, or leave it out of --peers")
    print("| Cases | Run | Seconds | MB | Beside | Seconds | Ratio |\n" + "|---" * 7 + "|")
    for count in options.counts:
        samples = defaultdict(list)
        with tempfile.TemporaryDirectory() as folder:
            lay_out(Path(folder), count)
            for name, cost in measure(Path(folder), count, options.rounds, options.peers):
                samples[name].append(cost)
        costs = {name: Cost(*map(statistics.median, zip(*own, strict=True))) for name, own in samples.items()}
        pairs = [("All run", peer) for peer in options.peers]
        pairs += [
            (name, "doit --version") for name in costs if name not in ("All run", "doit --version", *PEERS)
        ]
        for name, peer in pairs:
            (seconds, megabytes), theirs = costs[name], costs[peer].seconds
            figures = f"{seconds:.2f} | {megabytes:.0f} | {peer} | {theirs:.2f} | {seconds / theirs:.2f}"
            print(f"| {count:,} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
