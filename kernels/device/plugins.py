"""Finds other people's compilers under their entry-point group. It is light, as the harness reads it."""

import functools
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_BUILT_IN = ("base", "v35", "host")


@functools.cache
def installed_plugins() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group="kernels.targets")}


def find_plugin(target: object) -> "EntryPoint | None":
    """No plug-in can take the place of a chip."""
    if not isinstance(target, str) or target in _BUILT_IN or target.lower().endswith((".yaml", ".yml")):
        return None
    return installed_plugins().get(target)
