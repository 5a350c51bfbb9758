"""Finds what a target's name stands for: a chip file or a plug-in. It is light, as the harness reads it."""

import functools
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_BUILT_IN = ("base", "v35", "host")


def is_chip_file(target: str) -> bool:
    return target.lower().endswith((".yaml", ".yml"))


@functools.cache
def installed_plugins() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group="kernels.targets")}


def find_plugin(target: object) -> "EntryPoint | None":
    """No plug-in can take the place of a chip."""
    if not isinstance(target, str) or target in _BUILT_IN or is_chip_file(target):
        return None
    return installed_plugins().get(target)
