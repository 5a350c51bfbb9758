"""Makes keys, digests and dependencies independent of where a checkout lies.

Paths inside the project are relative already, and source files are the same everywhere. Two things differ:

- A built file may embed the root's path. A text file is then digested with the root left out. A binary is
  identified by what went into it instead of by its bytes.
- An external dependency, which is one outside the project, may have been reached from the root.
  `relocate_dependency` maps it to this checkout.
"""

import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import PurePosixPath

from harness.deps.dependencies import STAT_KINDS
from harness.deps.file_digests import MISSING
from harness.model import Dependency

# An editable install leaves the harness outside Python's own directories.
_INSTALLED = (sys.prefix, sys.base_prefix, str(PurePosixPath(__file__).parents[2]))


def relocate_dependency(dependency: Dependency, other_root: str, own_root: str) -> Iterator[Dependency]:
    """Yield the dependencies that must hold here for one of another checkout's to count as unchanged.

    A path outside the root may have been written in full, or reached from the root by `..`. The observer
    cannot tell which, so it must hold both ways.
    """
    path = dependency.path
    parents = [str(folder) for folder in PurePosixPath(other_root).parents] if path.startswith("/") else []
    # An installed file is at the same place for both checkouts.
    if (
        other_root == own_root
        or not parents
        or f"{path}/".startswith(_installations(other_root, own_root, *sys.path))
    ):
        yield dependency
    elif path in parents and dependency.kind in STAT_KINDS:
        return  # It only looked at a directory above its root, as in resolving a path.
    elif os.path.dirname(path) in parents and dependency.fingerprint in (MISSING, ""):
        # A search upwards that found nothing, as pytest's for its settings, must find nothing here.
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
    """Return the prefixes of Python, its modules and PATH's programs, which no task reaches from its root."""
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
