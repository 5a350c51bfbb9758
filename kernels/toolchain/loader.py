"""Loads compiled kernels, and describes one launch to the simulator in the structures of `launch.h`."""

import ctypes
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kernels.ir.errors import KernelsError


def load_library(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path.absolute()))
    except OSError as error:
        raise KernelsError(f"cannot load what the C compiler built: {error}") from None


def load_kernel(path: Path) -> ctypes.CDLL:
    """Linking against the maths library costs more than a kernel's code, so it is joined here."""
    if sys.platform == "linux" and not hasattr(ctypes.pythonapi, "lgammaf"):
        ctypes.CDLL("libm.so.6", mode=ctypes.RTLD_GLOBAL)
    return load_library(path)


def int64_array(values: Sequence[int]) -> Any:
    return (ctypes.c_int64 * len(values))(*values)
