"""Tells whether a target's name is a chip file or a plug-in, without loading either.

The harness imports this on every run, so it must stay light.
"""

import functools
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_CHIPS_DIRECTORY = os.path.join(os.path.dirname(__file__), "chips")


def is_chip_file(target: str) -> bool:
    """Say whether a target's name is the path of a chip file, by its suffix alone."""
    return target.lower().endswith((".yaml", ".yml"))


@functools.cache
def installed_plugins() -> dict[str, "EntryPoint"]:
    """Return the entry points in the group `kernels.targets`, by name."""
    # Imported late, because it is slow to import.
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group="kernels.targets")}


@functools.cache
def _built_in_names() -> set[str]:
    return {"host", *(os.path.splitext(name)[0] for name in os.listdir(_CHIPS_DIRECTORY))}


def find_plugin(target: object) -> "EntryPoint | None":
    """Return the entry point that a target names, or None if it is not an installed plug-in.

    A plug-in cannot take the place of a built-in target or a chip file.
    """
    if not isinstance(target, str) or target in _built_in_names() or is_chip_file(target):
        return None
    return installed_plugins().get(target)
