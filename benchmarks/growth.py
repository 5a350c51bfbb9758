"""Shows how the time grows with ten times the work, and the harness's memory when a test prints 500 MB.

It needs the extra `test`, GoogleTest, `ninja` and `ctest`. Run it on an idle machine:

    ./run python benchmarks/growth.py
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

Files = Mapping[str, str]

ROUNDS = 3
# It ends by printing the most memory that the harness's own process has held, in KB.
HARNESS = (
    "import re, sys; from harness.cli import main; status = main(); "
    "print(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1]); sys.exit(status)"
)
FLOOD = 'yes 0123456789 | head -c 500000000 && touch "$0.done"; exit 1'


def manifest(cases: Iterable[str], rest: str = "") -> dict[str, str]:
    return {
        "suites/s.yaml": f"{rest}\nsuite: s\nkind: command\ncases:\n"
        + "".join(f"  {each}\n" for each in cases)
    }


def sources(count: int) -> dict[str, str]:
    return {f"src/{number // 100}/{number}.c": "" for number in range(count)}


def shared_glob(count: int) -> Files:
    return manifest(f"c{n}: {{run: 'true', inputs: ['src/**/*.c']}}" for n in range(count)) | sources(
        5 * count
    )


def own_globs(count: int) -> Files:
    cases = (
        f"c{n}: {{run: touch out/{n}/a.o, inputs: ['src/{n // 100}/{n}.*'], outputs: ['out/{n}/*.o']}}"
        for n in range(count)
    )
    return manifest(cases) | sources(count)


def gathered_outputs(count: int) -> Files:
    makers = (f"c{n}: {{run: touch out/{n}, cache: true, outputs: [out/{n}]}}" for n in range(count))
    return manifest([*makers, "all: {run: 'true', inputs: [out]}"])


def outputs_of_one_task(count: int) -> Files:
    outputs = ", ".join(f"out/{n}" for n in range(count))
    return manifest(
        [f"it: {{run: cd out; seq 0 {count - 1} | xargs touch, cache: true, outputs: [{outputs}]}}"]
    )


def golden_lines(count: int) -> Files:
    case = (
        f"it: {{run: seq {count}, expect: {{stdout: {{golden: golden}}}}, xfail: every other line differs}}"
    )
    return manifest([case]) | {"golden": "".join(f"{n if n % 2 else 'x'}\n" for n in range(1, count + 1))}


WORK: dict[str, tuple[Callable[[int], Files], int]] = {
    "Cases": (lambda count: manifest(f"c{n}: {{run: 'true', cache: true}}" for n in range(count)), 500),
    "Cases that share a glob of five times as many files": (shared_glob, 300),
    "Cases with an input glob and an output glob each": (own_globs, 300),
    "Cases with an output each, and one that reads them all": (gathered_outputs, 300),
    "Outputs of one task": (outputs_of_one_task, 1000),
    "Lines of a golden, half of which differ": (golden_lines, 200_000),
}
FLOODS: dict[str, Files] = {
    "A command": manifest(["it: {run: sh flood}"]),
    "A command with `expect`": manifest(["it: {run: sh flood, expect: {exit: 1, stdout: {contains: x}}}"]),
    "A build": manifest(["it: {run: 'true', needs: [b]}"], "builds: {b: {run: sh flood}}"),
    "pytest": manifest(["it: {kind: pytest}"])
    | {"test_a.py": "import os\ndef test_a(): assert not os.system('sh flood')"},
    "lit": manifest(["it: {kind: lit, paths: [t]}"])
    | {
        "t/lit.cfg": "from lit.formats import ShTest\nconfig.suffixes = ['.test']\n"
        "config.test_format = ShTest()",
        "t/a.test": "RUN: sh %S/../flood",
    },
    "ctest": manifest(["it: {kind: ctest, dir: t}"]) | {"t/CTestTestfile.cmake": "add_test(a sh ../flood)"},
    "meson": manifest(["it: {kind: meson, dir: build/b, needs: [b]}"], "builds: {b: {meson: {source: .}}}")
    | {"meson.build": "project('p')\ntest('a', find_program('sh'), args: files('flood'), timeout: 300)"},
    "gtest": manifest(
        ["it: {kind: gtest, binary: t, needs: [b]}"],
        "builds: {b: {run: c++ t.cc -o t -lgtest -lgtest_main, outputs: [t]}}",
    )
    | {"t.cc": '#include <gtest/gtest.h>\nTEST(A, B) { ASSERT_EQ(system("sh flood"), 0); }'},
}


def run(root: str, status: int) -> tuple[float, float]:
    """Return the seconds and the MB."""
    started = time.perf_counter()
    ended = subprocess.run(
        [sys.executable, "-c", HARNESS, "run", "-j2"], cwd=root, capture_output=True, text=True
    )
    if ended.returncode != status:
        raise SystemExit(
            f"the run ended with status {ended.returncode}:\n{ended.stdout[-2000:]}{ended.stderr}"
        )
    return time.perf_counter() - started, int(ended.stdout.split()[-1]) / 1024


def in_a_project(files: Files, statuses: Iterable[int]) -> list[tuple[float, float]]:
    with tempfile.TemporaryDirectory() as root:
        for name, text in files.items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(text)
        costs = [run(root, status) for status in statuses]
        if "flood" in files and not Path(root, "flood.done").exists():
            raise SystemExit(f"nothing was printed under\n{files['suites/s.yaml']}")
        return costs


def seconds_of(files: Files) -> list[float]:
    """Return those of a first run, and of a second with nothing changed."""
    rounds = [in_a_project(files, [0, 0]) for _ in range(ROUNDS)]
    return [statistics.median(seconds for seconds, _ in own) for own in zip(*rounds, strict=True)]


def main() -> None:
    print("| Work | N | N, s | 10 N, s | Ratio | Ratio with nothing changed |\n" + "|---" * 6 + "|")
    for name, (files_for, count) in WORK.items():
        (cold, warm), (large, large_warm) = seconds_of(files_for(count)), seconds_of(files_for(10 * count))
        figures = f"{cold:.2f} | {large:.2f} | {large / cold:.1f} | {large_warm / warm:.1f}"
        print(f"| {name} | {count:,} | {figures} |", flush=True)
    print("\n| Prints 500 MB and fails | MB |\n|---|---|")
    for name, files in FLOODS.items():
        print(f"| {name} | {in_a_project({**files, 'flood': FLOOD}, [1])[0][1]:.0f} |", flush=True)


if __name__ == "__main__":
    main()
