"""Moves a case to another target, for `harness run --target`. The harness's main process imports this."""

import functools
import os
import shlex
from collections.abc import Mapping
from typing import Any

from kernels.device.plugins import COMMAND_PREFIX, command_of, find_plugin, is_chip_file, missing_extra
from kernels.ir.errors import KernelsError

# What starts the message of a case that is skipped because its new target cannot run it.
UNSUPPORTED = "unsupported: "
# These hold only for the target that a case was written for.
_TIED_TO_TARGET = ("implementation", "schedule", "tiling", "expect")


def absolute_target(target: str, directory: str) -> str:
    """Return a target as it was typed in `directory`, in a form that means the same from anywhere."""
    if (command := command_of(target)) is not None:
        return f"{COMMAND_PREFIX}cd {shlex.quote(directory)}\n{command}"
    source = find_plugin(target)
    return os.path.join(directory, target) if is_chip_file(target) or (source and source.is_file) else target


def check_target(target: str, directory: str) -> None:
    """Raise `KernelsError` if there is no such target, or if what it needs is not installed."""
    if source := find_plugin(target):
        if source.is_file and not os.path.isfile(os.path.join(directory, source.place)):
            raise KernelsError(f"there is no file {source.place}")
        if advice := missing_extra(source):
            raise KernelsError(advice)
    elif (command := command_of(target)) is None:
        from kernels.device.chip_files import load_device

        load_device(absolute_target(target, directory))
    elif not command.strip():
        raise KernelsError(f"'{target}' has no command. Write it as in '{COMMAND_PREFIX}python mine.py'")


@functools.cache
def checked_target(target: str, directory: str) -> str:
    """Return `absolute_target`, or raise the `ValueError` that tells the harness of a bad target."""
    try:
        check_target(target, directory)
    except KernelsError as error:
        raise ValueError(str(error)) from None
    return absolute_target(target, directory)


def portable_settings(settings: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return a kernel case's keys without what holds only on its own target, or None if that is all it has.

    An expected error may be one target's alone, so the entries of `sizes` that expect one are left out.
    """

    def portable(keys: Mapping[str, Any]) -> dict[str, Any]:
        values = keys.get("expect", {}).get("values")
        kept = {key: own for key, own in keys.items() if key not in _TIED_TO_TARGET}
        return kept | ({"expect": {"values": values}} if values else {})

    if "error" in settings.get("expect", {}):
        return None
    moved = portable(settings) | {"portable": True}
    if settings.get("sizes", "auto") != "auto":
        moved["sizes"] = [
            portable(each) for each in settings["sizes"] if "error" not in each.get("expect", {})
        ]
    return moved if moved.get("sizes", "auto") else None
