"""`kernels replay`: runs recorded cases, or prints them as kernel cases."""

import re
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from kernels.backends.registry import find_target
from kernels.cli.case_text import case_text
from kernels.ir.errors import KernelsError
from kernels.ir.names import unused
from kernels.record import load
from kernels.record.reader import SUFFIX
from kernels.replay.export import save, settings_of
from kernels.replay.runner import problems_of
from kernels.replay.translation import Replayable, replayable


def replay(options: Namespace) -> int:
    """Replay each file. Return 2 if any was rejected, else 1 if any failed, else 0."""
    find_target(options.target)  # A wrong target is reported once, and not for each file.
    counts, names = Counter[str](), set[str]()
    for path in _files(options.paths):
        try:
            case = replayable(load(path, strict=True))
            if options.to_yaml:
                _print_as_yaml(case, options.target, names)
                continue
            problems = problems_of(case, options.target)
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
            raise KernelsError(f"{path}: there is no {SUFFIX} file in this folder or below it")
        files += found or [path]
    return list(dict.fromkeys(files))


def _print_as_yaml(case: Replayable, target: str, taken: set[str]) -> None:
    """Print a recorded case as a kernel case, under a name not yet `taken`, and write its data files."""
    settings, files = settings_of(case, target)
    save(files)
    for file in files:
        print(f"wrote {file}, which the case looks for from its project's root", file=sys.stderr)
    name = unused(re.sub(r"[^A-Za-z0-9_.+-]", "_", case.recording.path.stem), taken)
    taken.add(name)
    print(case_text(name, settings), end="")
