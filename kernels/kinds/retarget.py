"""Moves a case to another target, for `harness run --target`. The harness's main process imports this."""

import functools
import os
import shlex

from kernels.device.plugins import COMMAND_PREFIX, command_of, find_plugin, is_chip_file, missing_extra
from kernels.ir.errors import KernelsError

# What starts the message of a case that is skipped because its new target cannot run it.
UNSUPPORTED = "unsupported: "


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
