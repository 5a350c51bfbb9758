"""Finds installed programs, and the versions of installed Python packages."""

import os
import sys
from functools import lru_cache

from harness.deps.file_digests import MISSING


def find_program(name: str, search_path: str, cwd: str) -> str | None:
    """Return the file that a shell in `cwd` would execute for this name, or None if there is none.

    Unlike in `shutil.which`, a relative name or entry of `search_path` is resolved from `cwd`.
    """
    for candidate in _candidates(name, search_path, cwd):
        if os.access(candidate, os.X_OK) and os.path.isfile(candidate):
            return candidate
    return None


@lru_cache(maxsize=1024)
def _candidates(name: str, search_path: str, cwd: str) -> list[str]:
    folders = [""] if "/" in name else search_path.split(os.pathsep)
    return [os.path.join(cwd, folder, name) for folder in dict.fromkeys(folders)]


def own_python() -> str:
    """Return `sys.executable` under one name, so that typing `python` or `python3` gives the same keys."""
    plain = os.path.join(os.path.dirname(sys.executable), "python")
    return plain if os.path.exists(plain) and os.path.samefile(plain, sys.executable) else sys.executable


def python_tool_command(name: str) -> str:
    """Return the command for a program that pip may have installed beside the harness, such as `lit`.

    That is the bare name if PATH has the program, or else its path in the harness's virtual environment,
    which need not be active.
    """
    path = os.path.join(os.path.dirname(sys.executable), name)
    return name if find_program(name, os.environ.get("PATH", ""), "/") or not os.path.exists(path) else path


class PackageVersions:
    """The versions of installed distributions. Each is looked up once, since that takes milliseconds."""

    def __init__(self) -> None:
        self._versions: dict[str, str] = {}

    def version(self, name: str) -> str:
        """Return a distribution's version, or `MISSING` if it is not installed."""
        if name not in self._versions:
            from importlib import metadata

            try:
                # Having it parse the whole file, with the README in it, would take milliseconds more.
                found = metadata.distribution(name)
                text = found.read_text("METADATA") or found.read_text("PKG-INFO") or found.read_text("") or ""
            except metadata.PackageNotFoundError:
                text = ""
            self._versions[name] = text.partition("\nVersion:")[2].partition("\n")[0].strip() or MISSING
        return self._versions[name]
