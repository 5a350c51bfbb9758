"""The digest of a file's content and executable bit, behind a stat cache."""

import stat
import time
from contextlib import suppress

# Bound now, because these also run inside a test's process, where `os` is watched and may be mocked.
from os import lstat
from os import stat as follow
from typing import NamedTuple

from harness import storage
from harness.deps.digests import digest_file
from harness.layout import STATE

MISSING = "missing"
FOLDER = "folder"

_SECOND = 1_000_000_000
_CLOCK_TICK = _SECOND // 20
_MAX_ENTRIES = 500_000

# ctime comes first. No program can set it back, so it also shows an edit that was reverted.
Stamp = tuple[int, ...]


class FileState(NamedTuple):
    digest: str
    stamp: Stamp

    def changed_since(self, time_ns: int) -> bool:
        return bool(self.stamp) and self.stamp[0] >= time_ns


def _look(path: str) -> tuple[int, Stamp]:
    try:
        status = link = lstat(path)
        if stat.S_ISLNK(link.st_mode):
            status = follow(path)
    except OSError:
        return 0, ()
    changed = max(status.st_ctime_ns, link.st_ctime_ns)
    return status.st_mode, (changed, status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode)


def stamp_of(path: str) -> Stamp:
    """What the file system says of a path, through links. Empty if it is missing."""
    return _look(path)[1]


def is_settled(stamp: Stamp, now: int) -> bool:
    """A second edit within one tick of the file system's clock would leave the same stamp."""
    whole_seconds = stamp[0] % _SECOND == 0
    return now - stamp[0] > (3 * _SECOND if whole_seconds else _CLOCK_TICK)


class FileDigests:
    """Paths are absolute or from the project's root. The cache is kept in `folder`."""

    def __init__(self, root: str, folder: str = STATE) -> None:
        self.root = root
        self._path = f"{self.absolute(folder)}/stat-cache"
        self._entries: dict[str, tuple[str, Stamp]] = storage.load(self._path, "1") or {}
        self._dirty = False

    def absolute(self, path: str) -> str:
        return path if path.startswith("/") else f"{self.root}/{path}"

    def knows(self, path: str) -> bool:
        """Whether it has been hashed before."""
        return path in self._entries

    def state(self, path: str) -> FileState:
        absolute = self.absolute(path)
        mode, stamp = _look(absolute)
        if not stat.S_ISREG(mode):
            return FileState(FOLDER if stat.S_ISDIR(mode) else "special" if stamp else MISSING, ())
        entry = self._entries.get(path)
        if entry and entry[1] == stamp:
            return FileState(*entry)
        now = time.time_ns()
        try:
            digest = digest_file(absolute) + ("x" if mode & 0o100 else "")
        except OSError:
            return FileState(f"unreadable {stamp}", stamp)
        if is_settled(stamp, now) and stamp_of(absolute) == stamp:
            self._entries[path] = (digest, stamp)
            self._dirty = True
        return FileState(digest, stamp)

    def save(self) -> None:
        if self._dirty:
            with suppress(OSError):  # It only saves time, and the project may be read-only.
                storage.save(self._path, "1", self._entries if len(self._entries) < _MAX_ENTRIES else {})
            self._dirty = False
