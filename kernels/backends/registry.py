"""Resolves a target to one of our back ends, or to another compiler's plug-in."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from kernels.backends.backend import Backend
from kernels.backends.external.implementations.command import Command
from kernels.backends.external.interface import ExternalTarget
from kernels.backends.external.plugin import Plugin
from kernels.backends.host.backend import HostBackend
from kernels.backends.simulator.backend import SimulatorBackend
from kernels.device.chip_files import load_device
from kernels.device.hardware import Chip, Device, Host
from kernels.device.plugins import command_of, find_plugin
from kernels.ir.errors import KernelsError

# A name, a chip file, or what `kernels.target` returns.
TargetSpec = Device | str | os.PathLike[str]

_BACKENDS: dict[type[Device], Callable[[Any], Backend]] = {Chip: SimulatorBackend, Host: HostBackend}


def find_target(target: TargetSpec | Mapping[str, Any], root: Path = Path()) -> Backend | ExternalTarget:
    """Return the plug-in or the command that a name stands for, or else our back end.

    The path of a chip file or of a plug-in's file is relative to `root`.
    """
    if (command := command_of(target)) is not None:
        return Command(command)
    source = find_plugin(target)
    return Plugin(str(target), source, root) if source else backend_for(target, root)


def backend_for(target: TargetSpec | Mapping[str, Any], root: Path = Path()) -> Backend:
    """Return our back end for a target. A mapping is a case's `target`: a `chip`, and figures to change."""
    if isinstance(target, Mapping) and "chip" in target:
        figures = dict(target)
        target = load_device(figures.pop("chip"), root, **figures)
    elif isinstance(target, str | os.PathLike):
        target = load_device(target, root)
    if not isinstance(target, Device):
        raise KernelsError(
            f"a target is a name or a chip file, or comes from kernels.target(); not {target!r}"
        )
    return _BACKENDS[type(target)](target)
