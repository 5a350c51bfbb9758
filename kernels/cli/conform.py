"""`kernels conform`: runs the shipped cases on one target, through the harness."""

import contextlib
import os
import re
import zlib
from argparse import Namespace
from pathlib import Path

from harness.commands.dispatch import run_for_program
from harness.layout import REPORTS
from kernels.conform.project import write_project
from kernels.driver.testing.case_text import inline_text
from kernels.kinds.retarget import check_target


def conform(options: Namespace) -> int:
    """Write the target's project if it is out of date, run it, and return the harness's exit status."""
    check_target(options.target, os.getcwd())
    directory = Path(options.dir or f"build/conform/{_directory_name(options.target)}")
    known_faults = Path(options.known_faults) if options.known_faults else None
    write_project(directory, options.numerics, known_faults)
    print(f"Paths are from {directory}, and the report will be {directory / REPORTS}/index.html", flush=True)
    own = {
        "dir": options.dir,
        "known-faults": known_faults,
        "numerics": options.numerics and inline_text(options.numerics),
    }
    program = ["kernels", "conform", *(f"--{name}={value}" for name, value in own.items() if value)]
    with contextlib.chdir("."):  # The harness changes to its project's root.
        return run_for_program(
            program, str(directory.resolve()), [f"--target={options.target}", *options.rest]
        )


def _directory_name(target: str) -> str:
    plain = re.sub(r"[^\w-]+", "_", target, flags=re.ASCII)[:40]
    return plain if plain == target else f"{plain}-{zlib.crc32(os.fsencode(target)):08x}"
