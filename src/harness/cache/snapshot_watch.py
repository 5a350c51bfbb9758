"""Knows that a large snapshot still holds, at a cost that does not grow with the number of its files."""

import os
import stat
from collections.abc import Collection
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from harness.cache.files import Stamp, stamp_of
from harness.cache.inotify import Inotify
from harness.cache.patterns import join
from harness.layout import OWN_PATHS


class Expansion(NamedTuple):
    """What a `patterns.Search` came to."""

    pattern: str
    paths: Collection[str]
    listed: Collection[str]
    misses: Collection[str]


class SnapshotWatch:
    """It vouches only for what happens after it is made. The caller must then take the snapshot once more."""

    def __init__(self, inotify: Inotify, root: str, expansion: Expansion) -> None:
        self._expansion = expansion
        self._inotify, self._root = inotify, root
        self._last_part = expansion.pattern.rpartition("/")[2]
        self._paths = {*expansion.paths, *expansion.listed, *expansion.misses}
        parents = {_parent(path) for path in self._paths.difference(expansion.listed)}
        directories = {*expansion.listed, *filter(lambda path: os.path.isdir(self._absolute(path)), parents)}
        self._watch = inotify.watch(directories, self._matters)
        # No event tells of a change through another name, or of the renaming of a directory further up.
        unseen = (
            path
            for path in self._paths - directories
            if _parent(path) not in directories or self._is_linked(path)
        )
        self._stamps = {path: stamp_of(self._absolute(path)) for path in unseen}
        tops = (path for path in directories if _parent(path) not in directories or self._is_linked(path))
        self._identities = {path: self._identity(path) for path in tops}

    @property
    def works(self) -> bool:
        return self._watch is not None

    def is_quiet(self) -> bool:
        self._inotify.update()
        return (
            self._watch is not None
            and self._watch.is_quiet
            and all(stamp_of(self._absolute(path)) == stamp for path, stamp in self._stamps.items())
            and all(self._identity(path) == identity for path, identity in self._identities.items())
        )

    def _matters(self, directory: str, name: str, is_directory: bool) -> bool:
        path = join(directory, name)
        if path in self._paths or directory not in self._expansion.listed:
            return path in self._paths
        if path in OWN_PATHS or (is_directory and name == "__pycache__"):
            return False
        is_match = (
            directory in self._expansion.paths
            or name == self._last_part
            or fnmatchcase(name, self._last_part)
        )
        return is_match or is_directory or os.path.islink(self._absolute(path))

    def _is_linked(self, path: str) -> bool:
        with suppress(OSError):
            status = os.lstat(self._absolute(path))
            return stat.S_ISLNK(status.st_mode) or (stat.S_ISREG(status.st_mode) and status.st_nlink > 1)
        return False

    def _identity(self, directory: str) -> Stamp:
        """Return the inode and the mode, which stay as files come and go."""
        return stamp_of(self._absolute(directory))[3:]

    def _absolute(self, path: str) -> str:
        return os.path.join(self._root, path)


def _parent(path: str) -> str:
    return os.path.dirname(path) or "."
