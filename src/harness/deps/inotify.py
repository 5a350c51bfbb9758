"""A minimal binding of inotify(7), Linux's notification of changes in directories.

The kernel queues each event before the call that caused it returns. An empty queue therefore proves that
nothing has happened yet, which a library that delivers events from a thread could not.
"""

import ctypes
import os
import struct
from collections.abc import Iterator
from contextlib import suppress

CLOSE_WRITE, MOVED_TO, IS_DIRECTORY = 0x8, 0x80, 0x40000000
# MODIFY, ATTRIB, CLOSE_WRITE, MOVED_FROM, MOVED_TO, CREATE, DELETE, DELETE_SELF and MOVE_SELF.
ANY_CHANGE = 0xFCE
# In place of a watch descriptor, this says that the queue was full and events were lost.
OVERFLOW = -1

# `struct inotify_event`: the watch descriptor, the mask, a cookie, and the length of the name that follows.
_EVENT = struct.Struct("iIII")
# The `f_type` of file systems that no other machine writes to: ext, XFS, Btrfs, tmpfs, overlay, ZFS and F2FS.
_LOCAL = frozenset({0xEF53, 0x58465342, 0x9123683E, 0x01021994, 0x794C7630, 0x2FC12FC1, 0xF2F52010})


class Inotify:
    """A non-blocking inotify instance.

    Making one raises `OSError` where there is no inotify, or if the user has as many instances as are
    allowed.
    """

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        start = getattr(self._libc, "inotify_init1", None)
        self.descriptor: int = start(os.O_NONBLOCK | os.O_CLOEXEC) if start else -1
        if self.descriptor < 0:
            raise OSError("inotify is not available")

    def sees_all_of(self, directory: str) -> bool:
        """Return whether the directory is on a local file system. Another machine's writes are unseen."""
        status = ctypes.create_string_buffer(256)
        return (
            not self._libc.statfs(os.fsencode(directory), status)
            and struct.unpack_from("I", status)[0] in _LOCAL
        )

    def watch(self, directory: str, mask: int) -> int | None:
        """Watch a directory for the events in `mask`, and return the watch descriptor, or None on failure.

        All paths of one directory get the same descriptor.
        """
        number: int = self._libc.inotify_add_watch(self.descriptor, os.fsencode(directory), mask)
        return number if number >= 0 else None

    def unwatch(self, number: int) -> None:
        self._libc.inotify_rm_watch(self.descriptor, number)

    def events(self) -> Iterator[tuple[int, str, int]]:
        """Yield each queued event's watch descriptor, file name and mask, without waiting.

        An event about the watched directory itself has an empty name.
        """
        with suppress(BlockingIOError):
            while content := os.read(self.descriptor, 1 << 16):
                offset = 0
                while offset < len(content):
                    number, mask, _, length = _EVENT.unpack_from(content, offset)
                    offset += _EVENT.size + length
                    yield number, os.fsdecode(content[offset - length : offset].rstrip(b"\0")), mask

    def close(self) -> None:
        os.close(self.descriptor)
