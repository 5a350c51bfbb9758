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
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import MAGIC_NUMBER, source_hash
from types import CodeType


def _cached_code(path: str, source: bytes, make: Callable[[], CodeType]) -> CodeType:
    """Return the code for a source from the cache file at `path`, or else from `make`, and cache that."""
    header = MAGIC_NUMBER + source_hash(source)
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        content, start = file.read(), len(header) + 8
        if content[:start] == header + source_hash(content[start:]):
            loaded: CodeType = marshal.loads(content[start:])
            return loaded
    body = marshal.dumps(code := make())
    # A torn or interleaved write fails the checksum, so it needs no care here.
    with suppress(OSError):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as output:
            output.write(header + source_hash(body) + body)
    return code


class CheckedLoader(SourceFileLoader):
    """Loads a module through the cache in `folder`, after hashing its source."""

    folder = ""

    def get_code(self, fullname: str) -> CodeType:
        source, place = (
            self.get_data(self.path),
            source_hash(os.fsencode(f"{self.path}:{sys.flags.optimize}")),
        )
        path = f"{self.folder}/{fullname}.{place.hex()}"
        return _cached_code(path, source, lambda: self.source_to_code(source, self.path))


def _cache_dataclass_methods(folder: str) -> None:
    """Cache the methods that `dataclasses` generates too. Compiling them is most of a typical import's time.

    That module hands their source to `exec`, and so finds this one first.
    """
    import dataclasses

    def cached_exec(text: str, *namespaces: dict[str, object]) -> None:
        source = text.encode()
        path = f"{folder}/dataclass.{source_hash(source).hex()}"
        exec(
            _cached_code(path, source, lambda: compile(text, "<string>", "exec", dont_inherit=True)),
            *namespaces,
        )

    vars(dataclasses)["exec"] = cached_exec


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
    folder = f"{root}/build/harness/bytecode"
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder(folder, package))
    if "dataclasses" in sys.modules or package != "harness":  # The harness's small servers have none.
        _cache_dataclass_methods(folder)


def set_up_main_process(folder: str) -> str | None:
    """Set up a main process's garbage collector and bytecode cache, and return the project's root.

    The root is the nearest directory at or above `folder` that holds `suites/`. Without one, return None.
    """
    # Nearly all that a run allocates lives to its end, so looking for cycles in it, now or at exit, is waste.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    while not os.path.isdir(os.path.join(folder, "suites")):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    install(folder)
    return folder
