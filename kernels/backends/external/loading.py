"""Imports a user's class or function from a file or a module."""

import functools
import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from kernels.ir.errors import KernelsError, suggestion


def load_attribute(place: str, attribute: str, root: Path) -> Any:
    """Return an attribute of a module, or of a file under `root` whose name ends in `.py`.

    The attribute may have dots in it. Any failure raises `KernelsError`, with the original error as its
    cause.
    """
    path = (root / place).absolute()
    if place.endswith(".py") and not path.is_file():
        raise KernelsError(f"there is no file {place}")
    try:
        found: Any = _import_file(path) if place.endswith(".py") else importlib.import_module(place)
    except (Exception, SystemExit) as error:
        raise KernelsError(f"importing {place} raised {type(error).__name__}: {error}") from error
    for name in attribute.split("."):
        if not hasattr(found, name):
            raise KernelsError(f"{place} has no '{attribute}'.{suggestion(name, dir(found))}")
        found = getattr(found, name)
    return found


@functools.cache
def _import_file(path: Path) -> ModuleType:
    """Import a file, which may import those beside it as a script would."""
    sys.path.insert(0, str(path.parent))
    name = path.stem
    while name in sys.modules:  # Such as `kernels`.
        name += "_"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    # Not through the loader, whose cached bytecode misses an edit that keeps the size within one second.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module
