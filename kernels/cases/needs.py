"""What every case that runs the compiler depends on."""

import os
from collections.abc import Sequence

from harness import Case
from kernels.device.plugins import is_chip_file

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
LIBRARIES = ("numpy", "ml_dtypes", "scipy", "PyYAML")


def chip_files(target: str) -> list[str]:
    return [target] if is_chip_file(target) else []


def cc_of(case: Case) -> str:
    return case.env.get("CC", os.environ.get("CC")) or ""


def wrapped_compiler(command: Sequence[str]) -> list[str]:
    """After a wrapper such as ccache comes the compiler itself."""
    return [word for word in command[1:2] if not word.startswith("-")]
