"""Shows through inotify that a large snapshot is unchanged, without a `stat` of each file.

A run checks a task's inputs again after every task. For a pattern that covers thousands of files and is
shared by many tasks, that would cost more than the tasks. A watch can only say "unchanged" or "perhaps
changed", and after the second the snapshot is simply taken again. This module is imported on first need.
"""

import os
import stat
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from harness.deps.file_digests import Stamp, stat_stamp
from harness.deps.globs import join
from harness.deps.inotify import ANY_CHANGE, IS_DIRECTORY, OVERFLOW, Inotify
from harness.layout import OWN_PATHS


class Expansion(NamedTuple):
    """What a `GlobSearch` for a pattern found, listed, and found missing."""

    pattern: str
    paths: Collection[str]
    listed: Collection[str]
    misses: Collection[str]


class Watches:
    """The one inotify instance that all watches share. Making it may raise `OSError`. It is thread-safe."""

    def __init__(self, root: str) -> None:
        self.root, self._inotify = root, Inotify()
        self._watches: dict[int, list[tuple[str, SnapshotWatch]]] = defaultdict(list)
        self._lock = threading.Lock()

    def add(self, directories: Iterable[str], watch: "SnapshotWatch") -> bool:
        """Report events in these directories to the watch, and return whether all of them can be watched."""
        self.update()
        with self._lock:
            for directory in directories:
                path = os.path.join(self.root, directory)
                if (
                    not self._inotify.sees_all_of(path)
                    or (number := self._inotify.watch(path, ANY_CHANGE)) is None
                ):
                    return False
                others = [each for each in self._watches[number] if not each[1].has_fired]
                self._watches[number] = [*others, (directory, watch)]
        return True

    def update(self) -> None:
        """Read the queued events, and set `has_fired` on each watch that one of them affects."""
        with self._lock:
            for number, name, mask in self._inotify.events():
                for own in self._watches.values() if number == OVERFLOW else [self._watches[number]]:
                    for directory, watch in (each for each in own if not each[1].has_fired):
                        watch.has_fired = not name or watch.is_affected_by(
                            directory, name, bool(mask & IS_DIRECTORY)
                        )

    def close(self) -> None:
        self._inotify.close()


class SnapshotWatch:
    """Watches the directories of one snapshot. It is usable only if `is_active`.

    It sees only what happens after it is made. The caller must then take the snapshot once more, to rule out
    an earlier change.
    """

    def __init__(self, watches: Watches, expansion: Expansion) -> None:
        self._expansion = expansion
        self._watches, self._root, self.has_fired = watches, watches.root, False
        self._last_part = expansion.pattern.rpartition("/")[2]
        self._paths = {*expansion.paths, *expansion.listed, *expansion.misses}
        parents = {_parent(path) for path in self._paths.difference(expansion.listed)}
        directories = {*expansion.listed, *filter(lambda path: os.path.isdir(self._absolute(path)), parents)}
        self.is_active = watches.add(directories, self)
        # No event reports a change made through a link, or the renaming of a directory further up. The paths
        # that are open to those are checked by their stamps.
        unwatched = (
            path
            for path in self._paths - directories
            if _parent(path) not in directories or self._is_linked(path)
        )
        self._stamps = {path: stat_stamp(self._absolute(path)) for path in unwatched}
        tops = (path for path in directories if _parent(path) not in directories or self._is_linked(path))
        self._identities = {path: self._identity(path) for path in tops}

    def is_unchanged(self) -> bool:
        """Return whether the snapshot has certainly not changed since the watch was made."""
        self._watches.update()
        return (
            not self.has_fired
            and all(stat_stamp(self._absolute(path)) == stamp for path, stamp in self._stamps.items())
            and all(self._identity(path) == identity for path, identity in self._identities.items())
        )

    def is_affected_by(self, directory: str, name: str, is_directory: bool) -> bool:
        """Return whether an event on this entry of a watched directory may change the snapshot."""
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
        """Return a directory's inode and mode, which stay the same as files come and go."""
        return stat_stamp(self._absolute(directory))[3:]

    def _absolute(self, path: str) -> str:
        return os.path.join(self._root, path)


def _parent(path: str) -> str:
    return os.path.dirname(path) or "."
