"""Plants one small fault at a time in a copy of the compiler or the harness, and counts how many tests catch.

A fault that survives costs every round of tests, which is minutes. With a journal, a run that was stopped
goes on where it left off.
"""

import argparse
import json
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from mutants import AREAS, Mutant, drawn

ROOT = Path(__file__).resolve().parent.parent

# The stored fusion and tiling decisions. They see almost any change, so they are counted apart.
DECISIONS = ["doit", "st:att:decisions-*", "-x"]
KERNEL_CASES = ["doit", "st:all", "-x", *(f"--variant={name}" for name in ("base", "v35", "host", "host_v2"))]
COMPILER_TESTS = [
    f"tests/kernels/{name}" for name in ("codegen", "schedule", "optimizer", "tiling", "backends")
]
PYTEST = ["pytest", "-x", "-q", "--tb=no"]
# A fault may make a test loop for ever, which counts as caught.
TIMEOUT = ["timeout", "--signal=INT", "--kill-after=20", "420"]


def rounds(mutant: Mutant) -> Iterator[list[str]]:
    """Yield the commands that test a fault, the likeliest to fail soon first."""
    if mutant.path.startswith("kernels/"):
        yield ["doit", "st:backend", "-x"]
        yield KERNEL_CASES
        yield [*PYTEST, "-m", "not exhaustive", *COMPILER_TESTS]
    else:
        own = f"tests/harness/{Path(mutant.path).parts[2]}"
        yield [*PYTEST, "-m", "not slow and not exhaustive", own, "tests/harness"]
        yield [*PYTEST, "-m", "slow", own]


def first_failure(copy: Path, command: list[str]) -> str:
    """Run a command, and return the name of the case or test that failed first, or nothing."""
    done = subprocess.run([*TIMEOUT, "./run", *command], cwd=copy, capture_output=True, text=True)
    # pytest exits with 5 if it selects no test.
    if done.returncode in (0, 5):
        return ""
    named = re.search(r"^(?:FAILED|CRASHED|TIMEOUT|ERROR) (\S+)", done.stdout, re.MULTILINE)
    return named[1] if named else f"exit status {done.returncode} of {command[0]}"


def judge(copy: Path, mutant: Mutant) -> dict[str, str]:
    """Return what catches a fault among the stored decisions, and among the other tests."""
    path = copy / mutant.path
    source = path.read_bytes()
    path.write_bytes(mutant.applied(source))
    try:
        return {
            "decisions": first_failure(copy, DECISIONS) if mutant.path.startswith("kernels/") else "",
            "tests": next(filter(None, (first_failure(copy, command) for command in rounds(mutant))), ""),
        }
    finally:
        path.write_bytes(source)
        # Python would trust the bytecode of a file with the same size and the same second.
        shutil.rmtree(path.with_name("__pycache__"), ignore_errors=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=AREAS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--journal", type=Path, help="keeps the verdicts; delete it after an edit")
    parser.add_argument("--list", action="store_true", help="only print the faults")
    options = parser.parse_args()
    mutants = {
        each.describe((ROOT / each.path).read_bytes()): each
        for each in drawn(ROOT, options.part, options.seed, options.count)
    }
    if options.list:
        print(*mutants, sep="\n")
        return
    journal = options.journal
    verdicts = json.loads(journal.read_text()) if journal and journal.exists() else {}
    pending = {name: mutant for name, mutant in mutants.items() if name not in verdicts}
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "project")
        shutil.copytree(
            ROOT, copy, ignore=shutil.ignore_patterns(".venv", ".git", "build", "cov", ".*_cache")
        )
        # One round with no fault shows that the copy works. `.ci/run` is trusted for the rest.
        for mutant in list(pending.values())[:1]:
            if failed := first_failure(copy, DECISIONS) or first_failure(copy, next(rounds(mutant))):
                raise SystemExit(f"{failed} fails with no fault planted")
        for name, mutant in pending.items():
            verdicts[name] = judge(copy, mutant)
            if journal:
                journal.write_text(json.dumps(verdicts, indent=1))
            print(
                f"{verdicts[name]['tests'] or verdicts[name]['decisions'] or 'SURVIVED'}  {name}", flush=True
            )
    print("\n| Area | Planted | Caught | Without the stored decisions |\n|---|---|---|---|")
    for area in (*AREAS[options.part], "All"):
        own = [verdicts[name] for name, mutant in mutants.items() if area in (mutant.area, "All")]
        caught = sum(any(verdict.values()) for verdict in own)
        print(f"| {area} | {len(own)} | {caught} | {sum(bool(verdict['tests']) for verdict in own)} |")


if __name__ == "__main__":
    main()
