"""Asks of our surroundings what a task in another checkout learned of its own."""

import os
import sys
from collections.abc import Iterator
from pathlib import PurePosixPath

from harness.cache.files import MISSING
from harness.model import Sighting

# An editable install leaves the harness outside Python's own folders.
_INSTALLED = tuple(
    f"{folder}/" for folder in (sys.prefix, sys.base_prefix, PurePosixPath(__file__).parents[1])
)


def counterparts(sighting: Sighting, theirs: str, ours: str) -> Iterator[Sighting]:
    """`theirs` and `ours` are the two roots.

    A path outside the root may have been spelt out, or reached from the root. It must hold both ways.
    """
    path = sighting.path
    above = [str(folder) for folder in PurePosixPath(theirs).parents] if path.startswith("/") else []
    if theirs == ours or not above or f"{path}/".startswith(_INSTALLED):
        yield sighting
    elif path in above and sighting.question in ("type", "status"):
        return
    elif os.path.dirname(path) in above and sighting.answer in (MISSING, ""):
        # As pytest looks upwards for its settings.
        yield sighting
        for folder in PurePosixPath(ours).parents:
            yield sighting._replace(path=str(folder / os.path.basename(path)))
    else:
        yield sighting
        if os.path.commonpath([theirs, path]) != "/" and not _is_import_search(sighting, above):
            beside = os.path.normpath(os.path.join(ours, os.path.relpath(path, theirs)))
            yield sighting._replace(path=beside, stamp=(0,))


def _is_import_search(sighting: Sighting, above: list[str]) -> bool:
    """Python looks at the folders on its path, and for names in them, wherever the checkout lies."""
    if sighting.question in ("content", "names"):
        return False
    searched = [entry for entry in sys.path if entry not in above]
    is_absent = sighting.answer in (MISSING, "")
    return sighting.path in searched or (is_absent and os.path.dirname(sighting.path) in searched)
