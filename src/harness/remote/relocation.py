"""Maps another checkout's external dependencies to this one, so that its pass can be checked here."""

import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import PurePosixPath

from harness.deps.dependencies import STAT_KINDS
from harness.deps.file_digests import MISSING
from harness.model import Dependency

# An editable install leaves the harness outside Python's own folders.
_INSTALLED = (sys.prefix, sys.base_prefix, str(PurePosixPath(__file__).parents[2]))


def relocate_dependency(dependency: Dependency, other_root: str, own_root: str) -> Iterator[Dependency]:
    """`theirs` and `ours` are the two roots.

    A path outside the root may have been spelt out, or reached from the root. It must hold both ways.
    """
    path = dependency.path
    parents = [str(folder) for folder in PurePosixPath(other_root).parents] if path.startswith("/") else []
    if (
        other_root == own_root
        or not parents
        or f"{path}/".startswith(_installations(other_root, own_root, *sys.path))
    ):
        yield dependency
    elif path in parents and dependency.kind in STAT_KINDS:
        return
    elif os.path.dirname(path) in parents and dependency.fingerprint in (MISSING, ""):
        # As pytest looks upwards for its settings.
        yield dependency
        for folder in PurePosixPath(own_root).parents:
            yield dependency._replace(path=str(folder / os.path.basename(path)))
    else:
        yield dependency
        if os.path.commonpath([other_root, path]) != "/":
            beside = os.path.normpath(os.path.join(own_root, os.path.relpath(path, other_root)))
            yield dependency._replace(path=beside)


@cache
def _installations(other_root: str, own_root: str, *python_path: str) -> tuple[str, ...]:
    """Return the prefixes of Python, its modules and PATH's programs, which no task finds from its root."""
    bins = [os.path.realpath(each) for each in os.get_exec_path() if each.startswith("/")]
    modules = [os.path.realpath(each) for each in python_path if each.startswith("/")]
    prefixes = (
        each.rstrip("/") + "/" for each in (*_INSTALLED, *modules, *bins, *map(os.path.dirname, bins))
    )
    return tuple(
        each
        for each in prefixes
        if not (f"{other_root}/".startswith(each) or f"{own_root}/".startswith(each))
    )
