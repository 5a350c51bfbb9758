"""Gives each attempt at a case a scratch directory of its own, which holds its TMPDIR."""

import itertools
import os
from contextlib import suppress

from harness.storage import remove_tree

TMPDIR_NAME = "tmp"


class ScratchDirectories:
    """The scratch directories of one run, all below `parent`.

    One that comes back untouched is renamed for the next case, since making one costs ten times as much.
    """

    def __init__(self, parent: str) -> None:
        self._parent = parent
        self._spare: list[str] = []
        self._mode = 0
        self._numbers = itertools.count()

    def take(self) -> str:
        """Return a directory at a path not used before, which holds only an empty `TMPDIR_NAME`."""
        path = f"{self._parent}/{next(self._numbers):x}"
        try:
            os.rename(self._spare.pop(), path)
        except (IndexError, OSError):
            os.makedirs(f"{path}/{TMPDIR_NAME}")
            self._mode = os.lstat(f"{path}/{TMPDIR_NAME}").st_mode
        return path

    def is_untouched(self, path: str) -> bool:
        """Say whether a directory is still as `take` returned it."""
        temporary = f"{path}/{TMPDIR_NAME}"
        try:
            is_alone = os.listdir(path) == [TMPDIR_NAME]
            return is_alone and os.lstat(temporary).st_mode == self._mode and not os.listdir(temporary)
        except OSError:
            return False

    def give_back(self, path: str, is_untouched: bool) -> None:
        """Keep an untouched directory for reuse, and remove any other.

        One that cannot be removed, because a process is still writing there, stays until the run ends.
        """
        if is_untouched:
            self._spare.append(path)
            return
        with suppress(OSError):
            remove_tree(path)
