"""Reads a case's `implementation`, whose keys the schema has already checked one by one."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kernels.backends.external.implementations.c_function import LibraryFunction, SourceFunction
from kernels.backends.external.implementations.command import Command
from kernels.backends.external.implementations.python_function import PythonFunction
from kernels.backends.external.interface import ExternalTarget
from kernels.ir.errors import KernelsError

# Each key that says what sort of kernel it is, with the keys that go with it.
_SORTS = {
    "c": ("function", "args", "flags", "align"),
    "library": ("function", "args", "align"),
    "python": ("arrays", "device", "align"),
    "run": (),
}


def read_implementation(keys: Mapping[str, Any], root: Path) -> ExternalTarget:
    """Return the kernel that the keys name. Its paths are relative to `root`."""
    sorts = [sort for sort in _SORTS if sort in keys]
    if len(sorts) != 1:
        given = f", but has {' and '.join(sorts)}" if sorts else ""
        raise KernelsError(f"an implementation needs just one of c, library, python and run{given}")
    [sort] = sorts
    if strays := [key for key in keys if key not in (sort, *_SORTS[sort])]:
        takes = ", ".join(_SORTS[sort]) or "no other key"
        raise KernelsError(f"'{strays[0]}' means nothing beside '{sort}', which takes {takes}. Remove it")
    align = keys.get("align", 1)
    if align.bit_count() != 1:
        raise KernelsError(f"align must be a power of two, such as 16 or 64, and not {align}")
    if sort == "run":
        return Command(keys["run"])
    if sort == "python":
        return PythonFunction(keys["python"], keys.get("arrays", "numpy"), keys.get("device"), align, root)
    if "function" not in keys:
        raise KernelsError(f"'{sort}' needs the name of the kernel. Add it, as in function: softmax")
    if sort == "library":
        return LibraryFunction(keys["library"], keys["function"], keys.get("args"), align, root)
    sources = [keys["c"]] if isinstance(keys["c"], str) else keys["c"]
    return SourceFunction(
        sources, _words(keys.get("flags", ())), keys["function"], keys.get("args"), align, root
    )


def _words(flags: Any) -> list[str]:
    try:
        return shlex.split(flags) if isinstance(flags, str) else list(flags)
    except ValueError as error:
        raise KernelsError(f"the flags cannot be split into words: {error}. Write them as a list") from None
