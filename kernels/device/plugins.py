"""Tells what sort of target a name stands for, without loading it.

The harness imports this on every run, so it must stay light.
"""

import functools
import os
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_CHIPS_DIRECTORY = os.path.join(os.path.dirname(__file__), "chips")
# What starts a target that is a shell command.
COMMAND_PREFIX = "run:"


class PluginSource(NamedTuple):
    """Where a plug-in's class is: in a module, or in a file whose name ends in `.py`.

    A shipped one needs the package's `extra`, which installs the top-level modules in `requires`.
    """

    place: str
    attribute: str
    extra: str = ""
    requires: tuple[str, ...] = ()

    @property
    def is_file(self) -> bool:
        return self.place.endswith(".py")


_SHIPPED = {
    name: PluginSource(f"kernels.backends.external.targets.{module}", attribute, name, requires)
    for name, module, attribute, requires in (
        ("onnxruntime", "onnxruntime", "OnnxRuntimeTarget", ("onnxruntime", "onnx")),
        ("jax", "jax", "JaxTarget", ("jax",)),
        ("torch", "torch", "TorchTarget", ("torch",)),
        ("torch_compile", "torch", "CompiledTorchTarget", ("torch",)),
    )
}


def is_chip_file(target: str) -> bool:
    """Say whether a target's name is the path of a chip file, by its suffix alone."""
    return target.lower().endswith((".yaml", ".yml")) and not target.startswith(COMMAND_PREFIX)


@functools.cache
def installed_plugins() -> dict[str, "EntryPoint"]:
    """Return the entry points in the group `kernels.targets`, by name."""
    # Imported late, because it is slow to import.
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group="kernels.targets")}


def plugin_names() -> list[str]:
    """Return the names of the shipped and the installed plug-ins."""
    return sorted({*_SHIPPED, *installed_plugins()})


@functools.cache
def _built_in_names() -> set[str]:
    return {"host", *(os.path.splitext(name)[0] for name in os.listdir(_CHIPS_DIRECTORY))}


def find_plugin(target: object) -> PluginSource | None:
    """Return the class that a target names, or None if it names no plug-in.

    An installed plug-in takes the place of a shipped one, but not of a built-in target or a chip file.
    """
    if not isinstance(target, str) or target in _built_in_names() or is_chip_file(target):
        return None
    path, _, attribute = target.rpartition(":")
    if path.endswith(".py") and not target.startswith(COMMAND_PREFIX):
        return PluginSource(path, attribute)
    if point := installed_plugins().get(target):
        return PluginSource(point.module, point.attr)
    return _SHIPPED.get(target)


def command_of(target: object) -> str | None:
    """Return the shell command of a target that is written `run:COMMAND`, or None for any other."""
    is_command = isinstance(target, str) and target.startswith(COMMAND_PREFIX)
    return str(target).removeprefix(COMMAND_PREFIX) if is_command else None


@functools.cache
def missing_extra(source: PluginSource) -> str:
    """Say how to install what a shipped plug-in needs, or return nothing if that is there."""
    if missing := [name for name in source.requires if find_spec(name) is None]:
        install = f"pip install 'fusion-harness[{source.extra}]'"
        return f"the target '{source.extra}' needs the package {missing[0]}. Install it with: {install}"
    return ""
