"""Temporary directories that are removed when their owner ends or, if it was killed, by the next run.

The owner holds a lock on the directory. The kernel releases the lock however the process ends, so a directory
that can be locked has been abandoned.
"""

import fcntl
import os
import re
from contextlib import suppress

from harness.storage import remove_tree

_PREFIX = "harness-tmp-"
_NAME = re.compile(rf"{_PREFIX}[0-9a-f]{{8}}")
# The path of a Unix socket has at most 107 bytes, and programs add up to 45 to TMPDIR.
_MAX_PARENT_BYTES = 30


def is_temporary_name(name: str) -> bool:
    """Return whether a directory entry is named like one of the harness's temporary directories."""
    return name.startswith(_PREFIX) and _NAME.fullmatch(name) is not None


def is_usable(directory: str) -> bool:
    """Return whether the path is a directory in which this user can create files."""
    return os.path.isdir(directory) and os.access(directory, os.W_OK | os.X_OK)


def default_parent() -> str:
    """Return the directory of TMPDIR, or /tmp if that is unusable or leaves no room for a socket's name."""
    usable = [os.path.realpath(each) for each in (os.environ.get("TMPDIR", ""), "/tmp") if is_usable(each)]
    short = [each for each in usable if len(os.fsencode(each)) <= _MAX_PARENT_BYTES]
    return (short or usable or ["/tmp"])[0]


def remove_abandoned(parent: str) -> None:
    """Remove this user's temporary directories in `parent` whose owners have ended. Errors are ignored."""
    with suppress(OSError):
        for name in filter(is_temporary_name, os.listdir(parent)):
            with suppress(OSError):
                lock = _lock_directory(f"{parent}/{name}")
                try:
                    if os.fstat(lock).st_uid == os.geteuid():
                        remove_tree(f"{parent}/{name}")
                finally:
                    os.close(lock)


class TemporaryDirectory:
    """A new, locked directory that only this user can enter. As a context manager it gives its real path."""

    def __init__(self, parent: str = "") -> None:
        parent = os.path.realpath(parent or default_parent())
        remove_abandoned(parent)
        while True:
            self.path = f"{parent}/{_PREFIX}{os.urandom(4).hex()}"
            os.mkdir(self.path, 0o700)
            # Until it is locked, another run may take it for abandoned.
            with suppress(BlockingIOError, FileNotFoundError):
                self._lock = _lock_directory(self.path)
                if os.path.isdir(self.path):
                    return
                os.close(self._lock)

    def close(self) -> None:
        with suppress(OSError):  # A process that left its process group may still be writing there.
            remove_tree(self.path)
        os.close(self._lock)

    def __enter__(self) -> str:
        return self.path

    def __exit__(self, *exception: object) -> None:
        self.close()


def _lock_directory(path: str) -> int:
    """Return a descriptor that holds the directory's lock. Raise `BlockingIOError` if it is held already."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
