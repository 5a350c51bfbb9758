"""Asks Linux to report changes in directories, so that their files need not be looked at again and again.

The kernel queues an event before the call that caused it returns. So a watch that is quiet once the queue
is read has missed nothing, unless the change came from another machine or through another path to the file.
"""

import ctypes
import os
import struct
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

_EVENT = struct.Struct("iIII")
# MODIFY, ATTRIB, CLOSE_WRITE, MOVED_FROM, MOVED_TO, CREATE, DELETE, DELETE_SELF and MOVE_SELF.
_CHANGES = 0xFCE
_IS_DIRECTORY = 0x40000000
# The `f_type` of file systems that no other machine writes to: ext, XFS, Btrfs, tmpfs, overlay, ZFS and F2FS.
_LOCAL = frozenset({0xEF53, 0x58465342, 0x9123683E, 0x01021994, 0x794C7630, 0x2FC12FC1, 0xF2F52010})

# It is given a directory as `Inotify.watch` got it, an entry's name, and whether that is a directory.
Matters = Callable[[str, str, bool], bool]


class Watch:
    def __init__(self, matters: Matters) -> None:
        self.matters = matters
        self.is_quiet = True


class Inotify:
    """Making one raises OSError where there is no inotify. Several threads may use it at once."""

    def __init__(self, root: str) -> None:
        self._root, self._libc = root, ctypes.CDLL(None)
        if not hasattr(self._libc, "inotify_init1"):
            raise OSError("no inotify")
        self._descriptor: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._descriptor < 0:
            raise OSError("no inotify instance is left")
        self._watches: dict[int, list[tuple[str, Watch]]] = defaultdict(list)
        self._lock = threading.Lock()

    def watch(self, directories: Iterable[str], matters: Matters) -> Watch | None:
        """Return None if one of them cannot be watched."""
        watch, status = Watch(matters), ctypes.create_string_buffer(256)
        self.update()
        with self._lock:
            for directory in directories:
                path = os.fsencode(os.path.join(self._root, directory))
                is_local = (
                    not self._libc.statfs(path, status) and struct.unpack_from("I", status)[0] in _LOCAL
                )
                if (
                    not is_local
                    or (number := self._libc.inotify_add_watch(self._descriptor, path, _CHANGES)) < 0
                ):
                    return None
                others = [each for each in self._watches[number] if each[1].is_quiet]
                self._watches[number] = [*others, (directory, watch)]
        return watch

    def update(self) -> None:
        """Bring `is_quiet` of every watch up to date."""
        with self._lock, suppress(BlockingIOError):
            while events := os.read(self._descriptor, 1 << 16):
                offset = 0
                while offset < len(events):
                    number, mask, _, length = _EVENT.unpack_from(events, offset)
                    offset += _EVENT.size + length
                    self._note(number, os.fsdecode(events[offset - length : offset].rstrip(b"\0")), mask)

    def close(self) -> None:
        os.close(self._descriptor)

    def _note(self, number: int, name: str, mask: int) -> None:
        """An event with no name is about the directory itself. With the number -1, events were lost."""
        for own in self._watches.values() if number < 0 else [self._watches[number]]:
            for directory, watch in own:
                if watch.is_quiet and (
                    not name or watch.matters(directory, name, bool(mask & _IS_DIRECTORY))
                ):
                    watch.is_quiet = False
