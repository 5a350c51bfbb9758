"""Linux's reports of changes in directories. Each is queued before the call that caused it returns."""

import ctypes
import os
import struct
from collections.abc import Iterator
from contextlib import suppress

CLOSE_WRITE, MOVED_TO, IS_DIRECTORY = 0x8, 0x80, 0x40000000
# MODIFY, ATTRIB, CLOSE_WRITE, MOVED_FROM, MOVED_TO, CREATE, DELETE, DELETE_SELF and MOVE_SELF.
ANY_CHANGE = 0xFCE
# In the place of a watch's number, it says that the queue was full and events are lost.
OVERFLOW = -1

_EVENT = struct.Struct("iIII")
# The `f_type` of file systems that no other machine writes to: ext, XFS, Btrfs, tmpfs, overlay, ZFS and F2FS.
_LOCAL = frozenset({0xEF53, 0x58465342, 0x9123683E, 0x01021994, 0x794C7630, 0x2FC12FC1, 0xF2F52010})


class Inotify:
    """Making one raises OSError where there is no inotify, or the user has as many as are allowed."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        start = getattr(self._libc, "inotify_init1", None)
        self.descriptor: int = start(os.O_NONBLOCK | os.O_CLOEXEC) if start else -1
        if self.descriptor < 0:
            raise OSError("inotify is not available")

    def sees_all_of(self, directory: str) -> bool:
        status = ctypes.create_string_buffer(256)
        return (
            not self._libc.statfs(os.fsencode(directory), status)
            and struct.unpack_from("I", status)[0] in _LOCAL
        )

    def watch(self, directory: str, mask: int) -> int | None:
        """Return the watch's number, which is the same for each path of a directory, or None if it fails."""
        number: int = self._libc.inotify_add_watch(self.descriptor, os.fsencode(directory), mask)
        return number if number >= 0 else None

    def unwatch(self, number: int) -> None:
        self._libc.inotify_rm_watch(self.descriptor, number)

    def events(self) -> Iterator[tuple[int, str, int]]:
        """Yield each queued event's watch, name and mask. One about the directory itself has no name."""
        with suppress(BlockingIOError):
            while content := os.read(self.descriptor, 1 << 16):
                offset = 0
                while offset < len(content):
                    number, mask, _, length = _EVENT.unpack_from(content, offset)
                    offset += _EVENT.size + length
                    yield number, os.fsdecode(content[offset - length : offset].rstrip(b"\0")), mask

    def close(self) -> None:
        os.close(self.descriptor)
