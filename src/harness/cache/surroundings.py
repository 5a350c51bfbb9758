"""Asks of our surroundings what a task in another checkout learned of its own."""

import os
import sys
from collections.abc import Iterator
from pathlib import PurePosixPath

from harness.cache.files import MISSING
from harness.model import Sighting

_INSTALLED = tuple(f"{prefix}/" for prefix in (sys.prefix, sys.base_prefix))


def counterparts(sighting: Sighting, theirs: str, ours: str) -> Iterator[Sighting]:
    """`theirs` and `ours` are the two roots.

    A path outside the root may have been spelt out, or reached from the root. It must hold both ways.
    """
    path = sighting.path
    above = [str(folder) for folder in PurePosixPath(theirs).parents] if path.startswith("/") else []
    if theirs == ours or not above or path.startswith(_INSTALLED):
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
        if os.path.commonpath([theirs, path]) != "/":
            beside = os.path.normpath(os.path.join(ours, os.path.relpath(path, theirs)))
            yield sighting._replace(path=beside, stamp=(0,))
