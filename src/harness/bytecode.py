"""Imports editable Python code through a bytecode cache that is keyed by content.

Python's own cache trusts size and mtime, so it can run old code, and PYTHONDONTWRITEBYTECODE turns it off. A
file in `build/harness/bytecode/` holds Python's magic number, a hash of the source, a hash of the code, and
the marshalled code. If any of them does not match, the module is compiled again.

This module is compiled on every start: keep it short.
"""

import atexit
import gc
import marshal
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import MAGIC_NUMBER, source_hash
from types import CodeType


class CheckedLoader(SourceFileLoader):
    """Loads a module through the cache in `folder`, after hashing its source."""

    folder = ""

    def get_code(self, fullname: str) -> CodeType:
        source = self.get_data(self.path)
        header = MAGIC_NUMBER + source_hash(source)
        place = source_hash(os.fsencode(f"{self.path}:{sys.flags.optimize}")).hex()
        cached = f"{self.folder}/{fullname}.{place}"
        with suppress(OSError), open(cached, "rb") as file:
            stored, checksum, body = file.read(len(header)), file.read(8), file.read()
            if stored == header and checksum == source_hash(body):
                loaded: CodeType = marshal.loads(body)
                return loaded
        code = self.source_to_code(source, self.path)
        body = marshal.dumps(code)
        # A torn or interleaved write fails the checksum, so it needs no care here.
        with suppress(OSError):
            os.makedirs(self.folder, exist_ok=True)
            with open(cached, "wb") as output:
                output.write(header + source_hash(body) + body)
        return code


class _Finder:
    """Finds modules as Python does, and gives the editable ones a `CheckedLoader`."""

    def __init__(self, folder: str, package: str) -> None:
        self._folder = folder
        self._package = package
        self._installed = tuple(f"{prefix}/lib" for prefix in (sys.prefix, sys.base_prefix))

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader:
            editable = not spec.origin.startswith(self._installed)
            if editable or name.partition(".")[0] == self._package:
                spec.loader = loader = CheckedLoader(name, spec.origin)
                loader.folder = self._folder
        return spec


def install(root: str, package: str = "") -> None:
    """Use the cache from now on, for `package` and all code that is not installed under Python's prefix."""
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder(f"{root}/build/harness/bytecode", package))


def set_up_main_process(folder: str) -> str | None:
    """Set up a main process's garbage collector and bytecode cache, and return the project's root.

    The root is the nearest directory at or above `folder` that holds `suites/`. Without one, return None.
    """
    # Nearly all that a run allocates lives to its end, so looking for cycles in it, now or at exit, is waste.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    while not os.path.isdir(os.path.join(folder, "suites")):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    install(folder)
    return folder
