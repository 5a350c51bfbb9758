"""Finds installed programs and the versions of installed packages, cheaply."""

import os
import sys
from functools import lru_cache

from harness.deps.file_digests import MISSING


def find_program(name: str, search_path: str, cwd: str) -> str | None:
    """The file that a shell in `cwd` would start. Unlike `shutil.which`, relative folders are from `cwd`."""
    for candidate in _candidates(name, search_path, cwd):
        if os.access(candidate, os.X_OK) and os.path.isfile(candidate):
            return candidate
    return None


@lru_cache(maxsize=1024)
def _candidates(name: str, search_path: str, cwd: str) -> list[str]:
    folders = [""] if "/" in name else search_path.split(os.pathsep)
    return [os.path.join(cwd, folder, name) for folder in dict.fromkeys(folders)]


def own_python() -> str:
    """`sys.executable` under one name, whether `python` or `python3` was typed."""
    plain = os.path.join(os.path.dirname(sys.executable), "python")
    return plain if os.path.exists(plain) and os.path.samefile(plain, sys.executable) else sys.executable


def beside_own_python(name: str) -> str:
    """Return the name if it is on PATH, or else its path in our environment, which may be inactive."""
    path = os.path.join(os.path.dirname(sys.executable), name)
    return name if find_program(name, os.environ.get("PATH", ""), "/") or not os.path.exists(path) else path


class Packages:
    def __init__(self) -> None:
        self._versions: dict[str, str] = {}

    def version(self, name: str) -> str:
        if name not in self._versions:
            from importlib import metadata

            try:
                # A `.dist-info` directory that has lost its METADATA file gives None.
                self._versions[name] = metadata.version(name) or MISSING
            except metadata.PackageNotFoundError:
                self._versions[name] = MISSING
        return self._versions[name]
