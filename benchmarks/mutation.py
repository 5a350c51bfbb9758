"""Plants one small fault at a time in a copy of the compiler, and counts how many the suites catch.

usage: mutation.py [--seed N] [--count N] [--journal FILE] [--list]

A fault that survives costs a run of every suite, so a hundred take about an hour. With a journal, a run
that was stopped goes on where it left off.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from mutants import AREAS, drawn

ROOT = Path(__file__).resolve().parent.parent

# The suites that test the compiler, the quickest first. Each round runs only if those before it passed.
RECORD = "st:att:decisions"
ROUNDS = (
    f"{RECORD}-*",
    "st:backend ut:optimize ut:att ut:codegen_core",
    "st:codegen_core st:host st:e2e st:optimize --variant base --variant v35 --variant host",
    "st:codegen_core st:host st:optimize st:att st:common st:python",
)


def first_failure(copy: Path) -> str:
    """The id of a case that fails, or nothing."""
    results = copy / "build/reports/results.json"
    for selectors in ROUNDS:
        results.unlink(missing_ok=True)
        done = subprocess.run(
            ["./run", "doit", *selectors.split(), "-x"], cwd=copy, capture_output=True, text=True
        )
        if done.returncode == 0:
            continue
        cases = json.loads(results.read_text())["cases"] if results.exists() else []
        failed = [case["id"] for case in cases if case["status"] in ("failed", "crashed", "timeout")]
        if not failed:
            raise SystemExit(f"doit {selectors} failed, but no case did:\n{done.stdout[-2000:]}{done.stderr}")
        return failed[0]
    return ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--journal", type=Path, help="keeps the verdicts; delete it after an edit")
    parser.add_argument("--list", action="store_true", help="only print the faults")
    options = parser.parse_args()
    mutants = {
        each.describe((ROOT / each.path).read_bytes()): each
        for each in drawn(ROOT, options.seed, options.count)
    }
    if options.list:
        print(*mutants, sep="\n")
        return
    journal = options.journal
    verdicts = json.loads(journal.read_text()) if journal and journal.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "project")
        shutil.copytree(
            ROOT, copy, ignore=shutil.ignore_patterns(".venv", ".git", "build", "cov", ".*_cache")
        )
        if failed := first_failure(copy):
            raise SystemExit(f"{failed} fails with no fault planted")
        for name, mutant in mutants.items():
            if name not in verdicts:
                source = (copy / mutant.path).read_bytes()
                (copy / mutant.path).write_bytes(mutant.applied(source))
                verdicts[name] = first_failure(copy)
                (copy / mutant.path).write_bytes(source)
                if journal:
                    journal.write_text(json.dumps(verdicts, indent=1))
            print(f"{verdicts[name] or 'SURVIVED'}  {name}", flush=True)
    print("\n| Area | Planted | Caught | First by the record of decisions |\n|---|---|---|---|")
    for area in (*AREAS, "All"):
        own = [verdicts[name] for name, mutant in mutants.items() if area in (mutant.area, "All")]
        by_record = sum(verdict.startswith(RECORD) for verdict in own)
        print(f"| {area} | {len(own)} | {sum(map(bool, own))} | {by_record} |")


if __name__ == "__main__":
    main()
