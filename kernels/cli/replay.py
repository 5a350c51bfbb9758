"""`kernels replay`: runs recorded cases, or prints them as kernel cases."""

import re
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from kernels.backends.registry import find_target
from kernels.driver.testing.case_text import case_text
from kernels.ir.errors import KernelsError
from kernels.ir.graph import unique_name
from kernels.record import load
from kernels.record.reader import SUFFIX
from kernels.replay.export import save_arrays, to_kernel_case
from kernels.replay.runner import check_replay
from kernels.replay.translation import ReplayCase, translate_case


def replay(options: Namespace) -> int:
    """Replay each file. Return 2 if any was rejected, else 1 if any failed, else 0."""
    find_target(options.target)  # A wrong target is reported once, and not for each file.
    counts, names = Counter[str](), set[str]()
    for path in _files(options.paths):
        try:
            case = translate_case(load(path, strict=True))
            if options.to_yaml:
                _print_as_yaml(case, options.target, names)
                continue
            problems = check_replay(case, options.target)
        except KernelsError as error:
            counts["refused"] += 1
            print(error, file=sys.stderr)
            continue
        counts["failed" if problems else "passed"] += 1
        print(f"{'FAILED' if problems else 'passed'} {path}", *problems, sep="\n  ", flush=True)
    if not options.to_yaml:
        print(f"{', '.join(f'{count} {word}' for word, count in counts.items())} on {options.target}")
    return 2 if counts["refused"] else 1 if counts["failed"] else 0


def _files(paths: Iterable[str]) -> list[Path]:
    """Return these files, and the recorded cases in these directories and below them."""
    files = []
    for path in map(Path, paths):
        found = sorted(each for each in path.rglob(f"*{SUFFIX}") if not each.is_dir())
        if path.is_dir() and not found:
            raise KernelsError(f"{path}: there is no {SUFFIX} file in this directory or below it")
        files += found or [path]
    return list(dict.fromkeys(files))


def _print_as_yaml(case: ReplayCase, target: str, taken: set[str]) -> None:
    """Print a recorded case as a kernel case, under a name not yet `taken`, and write its data files."""
    settings, files = to_kernel_case(case, target)
    save_arrays(files)
    for file in files:
        print(f"wrote {file}, which the case looks for from its project's root", file=sys.stderr)
    name = unique_name(re.sub(r"[^A-Za-z0-9_.+-]", "_", case.recording.path.stem), taken)
    taken.add(name)
    print(case_text(name, settings), end="")
