"""Moves files that are in the way, but that the harness cannot prove it may delete.

`DIRECTORY/NAME` goes to `.set-aside/DIRECTORY/DIGEST/NAME`, or from inside `build/` to the same path below
`build/set-aside/`. With the digest in its path, a copy can overwrite only an identical one.
"""

import os
import shutil
import sys
from typing import NamedTuple

from harness.deps.digests import digest_bytes, digest_file
from harness.layout import SET_ASIDE, SET_ASIDE_SOURCES, relative
from harness.storage import remove_empty_parents

_MAX_NAMED = 5


class _Moved(NamedTuple):
    """A file that was set aside, and the absolute path of its copy."""

    path: str
    copy: str
    is_replaceable: bool
    # An identical copy was there already. It must stay, whatever becomes of this file.
    copy_existed: bool


class SetAside:
    """The files that one run has set aside. `close` tells the user about them."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._moved: list[_Moved] = []

    def take(self, path: str, *, is_replaceable: bool = False, keeps_original: bool = False) -> None:
        """Move a file or a link aside, or with `keeps_original` copy it. Anything else is left alone.

        `is_replaceable` says that a task may overwrite the file anyway, so the copy is dropped if the path is
        written again.
        """
        path = os.path.join(self._root, path)
        if not (digest := _digest(path)):
            return
        directory, name = os.path.split(relative(self._root, os.path.normpath(path)).lstrip("/"))
        is_in_build = path.startswith((f"{self._root}/build/", os.path.realpath(f"{self._root}/build") + "/"))
        copy = os.path.join(
            self._root, SET_ASIDE if is_in_build else SET_ASIDE_SOURCES, directory, digest[:12], name
        )
        copy_existed = os.path.lexists(copy)
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        if not keeps_original:
            shutil.move(path, copy)
        elif not copy_existed:
            shutil.copy2(path, copy, follow_symlinks=False)
        self._moved.append(_Moved(path, copy, is_replaceable, copy_existed))

    def close(self) -> None:
        """Drop the copies of files that have been made again, and print where the other copies are."""
        left = []
        for path, copy, is_replaceable, copy_existed in self._moved:
            if (now := _digest(path)) and (is_replaceable or now == _digest(copy)):
                if not copy_existed and os.path.lexists(copy):
                    os.unlink(copy)
                    remove_empty_parents(copy, self._root)
            else:
                left.append(f"set {relative(self._root, path)} aside as {relative(self._root, copy)}")
        if len(left) > _MAX_NAMED:
            left[_MAX_NAMED:] = [f"and {len(left) - _MAX_NAMED} more files"]
        for line in left:
            print(line, file=sys.stderr)
        self._moved = []


def _digest(path: str) -> str:
    if os.path.islink(path):
        return digest_bytes(b"link to " + os.fsencode(os.readlink(path)))
    return digest_file(path) if os.path.isfile(path) else ""
