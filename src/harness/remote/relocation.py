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


def counterparts(dependency: Dependency, theirs: str, ours: str) -> Iterator[Dependency]:
    """`theirs` and `ours` are the two roots.

    A path outside the root may have been spelt out, or reached from the root. It must hold both ways.
    """
    path = dependency.path
    above = [str(folder) for folder in PurePosixPath(theirs).parents] if path.startswith("/") else []
    if theirs == ours or not above or f"{path}/".startswith(_installations(theirs, ours, *sys.path)):
        yield dependency
    elif path in above and dependency.kind in STAT_KINDS:
        return
    elif os.path.dirname(path) in above and dependency.fingerprint in (MISSING, ""):
        # As pytest looks upwards for its settings.
        yield dependency
        for folder in PurePosixPath(ours).parents:
            yield dependency._replace(path=str(folder / os.path.basename(path)))
    else:
        yield dependency
        if os.path.commonpath([theirs, path]) != "/":
            beside = os.path.normpath(os.path.join(ours, os.path.relpath(path, theirs)))
            yield dependency._replace(path=beside)


@cache
def _installations(theirs: str, ours: str, *python_path: str) -> tuple[str, ...]:
    """Return the prefixes of Python, its modules and PATH's programs, which no task finds from its root."""
    bins = [os.path.realpath(each) for each in os.get_exec_path() if each.startswith("/")]
    modules = [os.path.realpath(each) for each in python_path if each.startswith("/")]
    prefixes = (
        each.rstrip("/") + "/" for each in (*_INSTALLED, *modules, *bins, *map(os.path.dirname, bins))
    )
    return tuple(
        each for each in prefixes if not (f"{theirs}/".startswith(each) or f"{ours}/".startswith(each))
    )
