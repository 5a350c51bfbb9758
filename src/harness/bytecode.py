"""Imports editable Python code through a bytecode cache that is keyed by content.

Python's own cache trusts size and mtime, so it can run old code, and PYTHONDONTWRITEBYTECODE turns it off.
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
    """From now on, checks `package` and all that is not installed under Python's prefix by content."""
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder(f"{root}/build/harness/bytecode", package))


def start_in(folder: str) -> str | None:
    """Readies a main process. Returns the project's root: the nearest folder upwards that holds `suites/`."""
    # Nearly all that a run allocates lives to its end, so looking for cycles in it, now or at exit, is waste.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    while not os.path.isdir(os.path.join(folder, "suites")):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    install(folder)
    return folder
