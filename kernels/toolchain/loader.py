"""Loads compiled libraries into this process with ctypes."""

import ctypes
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kernels.ir.errors import KernelsError


def load_library(path: Path) -> ctypes.CDLL:
    """Open a shared library, or raise `KernelsError`."""
    try:
        return ctypes.CDLL(str(path.absolute()))
    except OSError as error:
        raise KernelsError(f"cannot load what the C compiler built: {error}") from None


def load_kernel(path: Path) -> ctypes.CDLL:
    """Open a kernel's library, after making sure that the maths library's symbols are visible to it.

    Kernels are not linked against the maths library, because that takes longer than compiling them.
    """
    if sys.platform == "linux" and not hasattr(ctypes.pythonapi, "lgammaf"):
        ctypes.CDLL("libm.so.6", mode=ctypes.RTLD_GLOBAL)
    return load_library(path)


def int64_array(values: Sequence[int]) -> Any:
    """Return the values as a C array of `int64_t`."""
    return (ctypes.c_int64 * len(values))(*values)
