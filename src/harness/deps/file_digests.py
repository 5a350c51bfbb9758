"""Digests of files' content and executable bit, behind a stat cache.

A file is hashed again only if its stamp has changed. The stamp includes the ctime, which no program can set
back, so it shows an edit that kept the size and the mtime, and even one that was reverted.

The cache is the file `stat-cache`, written by `storage.save` with version 1. It maps each path to its digest
and stamp, and a NUL and a name to a derived digest and that of its source. If it is lost or damaged, the
files are hashed again.
"""

import stat
import time
from collections.abc import Callable
from contextlib import suppress

# Bound now, because these also run inside a test's process, where `os` is watched and may be mocked.
from os import lstat
from os import stat as follow
from typing import NamedTuple

from harness import storage
from harness.deps.digests import digest_file
from harness.layout import STATE

# These stand in for the digest of a path that is not a file.
MISSING = "missing"
DIRECTORY = "folder"

_SECOND = 1_000_000_000
_CLOCK_TICK = _SECOND // 20
_MAX_ENTRIES = 500_000

# A file's ctime and mtime in nanoseconds, size, inode and mode. Empty for a missing path.
Stamp = tuple[int, ...]


class FileState(NamedTuple):
    """A path's digest and stamp.

    A regular file's digest ends in `x` if its owner may execute it. Anything else has an empty stamp, and
    `MISSING`, `DIRECTORY` or "special" for a digest.
    """

    digest: str
    stamp: Stamp

    def changed_since(self, time_ns: int) -> bool:
        """Return whether the path is a regular file that was changed at or after this time."""
        return bool(self.stamp) and self.stamp[0] >= time_ns


def _look(path: str) -> tuple[int, Stamp]:
    """Return a path's mode and stamp, following links. Replacing a link itself also changes the stamp."""
    try:
        status = lstat(path)
        changed = status.st_ctime_ns
        if stat.S_ISLNK(status.st_mode):
            status = follow(path)
            changed = max(changed, status.st_ctime_ns)
    except OSError:
        return 0, ()
    return status.st_mode, (changed, status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode)


def stat_stamp(path: str) -> Stamp:
    """Return the stamp of a path, following links, or an empty stamp if it is missing."""
    return _look(path)[1]


def is_settled(stamp: Stamp, now: int) -> bool:
    """Return whether a stamp is old enough for any later edit to change it.

    A second edit within one tick of the file system's clock would leave the same stamp. A ctime with no
    fraction suggests a file system that counts in whole seconds.
    """
    whole_seconds = stamp[0] % _SECOND == 0
    return now - stamp[0] > (3 * _SECOND if whole_seconds else _CLOCK_TICK)


class FileDigests:
    """Hashes files through the stat cache, which is kept in `folder`.

    Paths are absolute or relative to the project's root.
    """

    def __init__(self, root: str, folder: str = STATE) -> None:
        self.root = root
        self._path = f"{self.absolute(folder)}/stat-cache"
        self._entries: dict[str, tuple[str, Stamp | str]] = storage.load(self._path, "1") or {}
        self._dirty = False

    def absolute(self, path: str) -> str:
        return path if path.startswith("/") else f"{self.root}/{path}"

    def has_hashed(self, path: str) -> bool:
        """Return whether the cache has a digest of the path, current or not."""
        return path in self._entries

    def state(self, path: str) -> FileState:
        """Return the path's present digest and stamp, following links.

        A missing or unreadable path is not an error, but has a digest that says so.
        """
        absolute = self.absolute(path)
        mode, stamp = _look(absolute)
        if not stat.S_ISREG(mode):
            return FileState(DIRECTORY if stat.S_ISDIR(mode) else "special" if stamp else MISSING, ())
        entry = self._entries.get(path)
        if entry and entry[1] == stamp:
            return FileState(entry[0], stamp)
        now = time.time_ns()
        try:
            digest = digest_file(absolute) + ("x" if mode & 0o100 else "")
        except OSError:
            return FileState(f"unreadable {stamp}", stamp)
        # Cache the digest only if the file did not change while it was read, and cannot change unnoticed.
        if is_settled(stamp, now) and stat_stamp(absolute) == stamp:
            self._entries[path] = (digest, stamp)
            self._dirty = True
        return FileState(digest, stamp)

    def derived(self, name: str, source: str, compute: Callable[[], str]) -> str:
        """Return a digest that is computed from whatever has the digest `source`, through the cache."""
        key = f"\0{name}"
        if (entry := self._entries.get(key)) is None or entry[1] != source:
            entry = self._entries[key] = compute(), source
            self._dirty = True
        return entry[0]

    def save(self) -> None:
        """Write the cache if it has changed. One that has grown too large is emptied."""
        if self._dirty:
            with suppress(OSError):  # It only saves time, and the project may be read-only.
                storage.save(self._path, "1", self._entries if len(self._entries) < _MAX_ENTRIES else {})
            self._dirty = False
