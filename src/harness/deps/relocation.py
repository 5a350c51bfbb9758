"""Maps another checkout's external dependencies to this one, so that its pass can be checked here."""

import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import PurePosixPath

from harness.cache.files import MISSING
from harness.deps.dependencies import STAT_KINDS
from harness.model import Dependency

# An editable install leaves the harness outside Python's own folders.
_INSTALLED = tuple(
    f"{folder}/" for folder in (sys.prefix, sys.base_prefix, PurePosixPath(__file__).parents[1])
)


def counterparts(dependency: Dependency, theirs: str, ours: str) -> Iterator[Dependency]:
    """`theirs` and `ours` are the two roots.

    A path outside the root may have been spelt out, or reached from the root. It must hold both ways.
    """
    path = dependency.path
    above = [str(folder) for folder in PurePosixPath(theirs).parents] if path.startswith("/") else []
    if theirs == ours or not above or f"{path}/".startswith(_installations(ours)):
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
        if os.path.commonpath([theirs, path]) != "/" and not _is_import_search(dependency, above):
            beside = os.path.normpath(os.path.join(ours, os.path.relpath(path, theirs)))
            yield dependency._replace(path=beside)


@cache
def _installations(root: str) -> tuple[str, ...]:
    """Return the prefixes of Python and of the programs on PATH. No task finds those from its checkout."""
    bins = (os.path.realpath(each) for each in os.get_exec_path() if each.startswith("/"))
    prefixes = (f"{prefix}/" for each in bins for prefix in (each, os.path.dirname(each).rstrip("/")))
    return (*_INSTALLED, *(prefix for prefix in prefixes if not root.startswith(prefix)))


def _is_import_search(dependency: Dependency, above: list[str]) -> bool:
    """Python lists the folders on its path, and looks for names in them, wherever the checkout lies."""
    if dependency.kind == "content":
        return False
    searched = [entry for entry in sys.path if entry not in above]
    is_absent = dependency.fingerprint in (MISSING, "")
    return dependency.path in searched or (is_absent and os.path.dirname(dependency.path) in searched)
