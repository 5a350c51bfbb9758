"""The table of a job's accesses, and the path resolution that fills it.

The supervisor resolves each path one component at a time, as the kernel is about to, because every symbolic
link on the way is a dependency too. Resolved directories are cached until the job changes something that a
path may lead through.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from typing import Any

from harness.deps.observer import trace
from harness.deps.observer.call_cache import CallCache, ResolvedPath
from harness.deps.observer.trace import Access, Stamp, has_file_type, list_directory, lstat_stamp

_MAX_LINKS = 40
_DATA_OPERATIONS = (trace.READ, trace.LIST, trace.NETWORK, trace.DEVICE)
_PYTHON_SUFFIXES = (".py", ".pyc")
_PSEUDO_FILES = ("/proc/", "/sys/", "/dev/pts/")
# null, zero, full, random and urandom.
_HARMLESS_DEVICES = frozenset(os.makedev(1, minor) for minor in (3, 5, 7, 8, 9))
# /dev/tty, /dev/console and /dev/ptmx, and the pseudo-terminals.
_TERMINAL_MAJORS = frozenset({5, *range(136, 144)})


class AccessTable:
    """The distinct accesses of one job, each known by its index.

    The methods that record return indices, which the caller adds to a scope. Nothing below the `private`
    directory is recorded, though the targets of links there are.
    """

    def __init__(self, private: str, cache: CallCache) -> None:
        self._cache = cache
        self._unrecorded = (*_PSEUDO_FILES, private + "/")
        self._indices: dict[Access, int] = {}
        # Resolved directories, by the path as it was written. The empty path is the root.
        self._directories: dict[str, ResolvedPath] = {
            "": ResolvedPath("", (0, 0, 0, 0, stat.S_IFDIR), (), True)
        }
        # The paths that the job has written, and the indices of the accesses that read data.
        self._changed: set[str] = set()
        self._data: set[int] = set()

    @property
    def accesses(self) -> list[Access]:
        return list(self._indices)

    def has_data_access(self, indices: Iterable[int]) -> bool:
        """Return whether any of these accesses read data: a file, a listing, a socket or a device.

        Python modules and files that the job wrote are not data.
        """
        return not self._data.isdisjoint(indices)

    def is_recorded(self, path: str) -> bool:
        """Return whether accesses to the path are recorded. Those to /proc, for one, are not."""
        return not (path + "/").startswith(self._unrecorded)

    def record(
        self, operation: str, path: str, detail: Any, checks_destination: bool = False
    ) -> tuple[int, ...]:
        """Add an access if its path `is_recorded`, and return its index as a tuple of one or none."""
        return self.add((operation, path, detail, checks_destination)) if self.is_recorded(path) else ()

    def add(self, access: Access) -> tuple[int, ...]:
        """Add an access whatever its path, and return its index as a tuple of one."""
        index = self._indices.setdefault(access, len(self._indices))
        if access[0] in _DATA_OPERATIONS and not (
            access[1].endswith(_PYTHON_SUFFIXES) or access[1] in self._changed
        ):
            self._data.add(index)
        return (index,)

    def resolve(self, thread: int, path: str, follow: bool, links_left: int = _MAX_LINKS) -> ResolvedPath:
        """Resolve an absolute path as `thread` sees it, and record each symbolic link on the way.

        A link in the last component is followed only with `follow`. Below a missing directory, the rest of
        the path is kept as it is.
        """
        head, _, name = path.rpartition("/")
        parent = self._directory(thread, head, links_left)
        indices, is_cacheable = parent.indices, parent.is_cacheable
        if name in ("", "."):
            return ResolvedPath(parent.path or "/", parent.stamp, indices, is_cacheable)
        if name == ".." and has_file_type(stat.S_IFDIR, parent.stamp):
            # The resolved path no longer shows the directory that `..` leaves, yet depends on its existence.
            indices += self.record(trace.TYPE, parent.path or "/", parent.stamp)
            above = parent.path.rpartition("/")[0] or "/"
            return ResolvedPath(above, lstat_stamp(above), indices, is_cacheable)
        if parent.path == "/proc" and name in ("self", "thread-self"):
            name, is_cacheable = str(thread), False  # The caller's, not the supervisor's.
        path = f"{parent.path}/{name}"
        stamp = lstat_stamp(path)
        if not has_file_type(stat.S_IFLNK, stamp):
            return ResolvedPath(path, stamp, indices, is_cacheable and name != "..")
        text = os.readlink(path)
        indices += self.record(trace.LINK, path, text)
        is_cacheable = is_cacheable and not path.startswith("/proc/")
        if not follow or not links_left:
            return ResolvedPath(path, stamp, indices, is_cacheable)
        target = text if text.startswith("/") else f"{parent.path}/{text}"
        found = self.resolve(thread, target, True, links_left - 1)
        return ResolvedPath(
            found.path, found.stamp, indices + found.indices, is_cacheable and found.is_cacheable
        )

    def _directory(self, thread: int, path: str, links_left: int) -> ResolvedPath:
        if (found := self._directories.get(path)) is None:
            found = self.resolve(thread, path, True, links_left)
            found.path = found.path.rstrip("/")
            if found.is_cacheable and has_file_type(stat.S_IFDIR, found.stamp):
                self._directories[path] = found
        return found

    def record_lookup(self, operation: str, found: ResolvedPath, checks_destination: bool) -> None:
        """Record a read-only access to a resolved path, and add its index to `found.indices`."""
        found.is_cacheable &= found.path not in self._changed and not found.path.startswith(
            trace.MESSAGE_PREFIX
        )
        if has_file_type(stat.S_IFLNK, found.stamp):
            return  # `resolve` has recorded its target, and there is no more to learn.
        if not has_file_type(stat.S_IFREG, found.stamp):
            operation = trace.TYPE if operation != trace.READ or found.stamp else operation
        # A directory's times change with its entries, and would make each access a new one.
        stamp = (0, 0, 0, 0, found.stamp[4]) if has_file_type(stat.S_IFDIR, found.stamp) else found.stamp
        found.indices += self.record(operation, found.path, stamp, checks_destination)

    def record_special(self, found: ResolvedPath) -> tuple[int, ...]:
        """Record the opening of a device or a named pipe, whose content no stamp shows.

        Harmless devices, terminals and the job's own pipes are left out.
        """
        if has_file_type(stat.S_IFCHR, found.stamp):
            device = os.stat(found.path).st_rdev
            if device in _HARMLESS_DEVICES or os.major(device) in _TERMINAL_MAJORS:
                return ()
        return () if found.path in self._changed else self.record(trace.DEVICE, found.path, ())

    def record_listing(self, operation: str, directory: str, checks_destination: bool) -> tuple[int, ...]:
        """Record the entries that a directory has now."""
        if not self.is_recorded(directory):
            return ()
        return self.record(operation, directory, list_directory(directory), checks_destination)

    def record_change(
        self, operation: str, path: str, stamp: Stamp, is_link: bool = False
    ) -> tuple[int, ...]:
        """Record a write that is about to happen, and invalidate whatever was cached about the path.

        `stamp` is the path's present stamp. `is_link` says that a link is about to appear there, which may
        redirect any path. A directory that is renamed into place counts as one.
        """
        self._changed.add(path)
        self._cache.invalidate(path)
        is_on_a_path = (
            has_file_type(stat.S_IFLNK, stamp)
            or path in self._directories
            or has_file_type(stat.S_IFDIR, stamp)
        )
        if is_link or (is_on_a_path and operation in (trace.REMOVE, trace.REPLACE)):
            self._directories = {"": self._directories[""]}
            # Only an empty directory can be removed, and what was missing in it stays so.
            if is_link or not (operation == trace.REMOVE and has_file_type(stat.S_IFDIR, stamp)):
                self._cache.clear()
        # Creating a file depends on its directory's existence. Without one, the call writes nothing.
        parent = path.rpartition("/")[0] or "/"
        mode = lstat_stamp(parent)[4:] if operation in (trace.REPLACE, trace.MODIFY, trace.MKDIR) else None
        if mode is None:
            return self.record(operation, path, stamp)
        indices = self.record(trace.TYPE, parent, mode and (0, 0, 0, 0, *mode), True)
        return indices + self.record(operation, path, stamp) if mode else indices

    def record_move(self, source: ResolvedPath, target: ResolvedPath, keeps_source: bool) -> Iterator[int]:
        """Record a rename, or with `keeps_source` a hard link, and yield the indices of its accesses.

        It counts as a copy of each file, because the job may read the content under the new name.
        """
        pending = [(source.path, source.stamp, target.path)]
        while pending:
            old, stamp, new = pending.pop()
            if has_file_type(stat.S_IFDIR, stamp):
                yield from self.record_listing(trace.LIST, old, False)
                names = os.listdir(old)
                pending += [
                    (f"{old}/{name}", lstat_stamp(f"{old}/{name}"), f"{new}/{name}") for name in names
                ]
            elif has_file_type(stat.S_IFLNK, stamp):
                yield from self.record(trace.LINK, old, os.readlink(old))
            else:
                yield from self.record(
                    trace.READ if has_file_type(stat.S_IFREG, stamp) else trace.TYPE, old, stamp
                )
            yield from self.record_change(trace.SETATTR if keeps_source else trace.REMOVE, old, stamp)
            operation = trace.MKDIR if has_file_type(stat.S_IFDIR, stamp) else trace.REPLACE
            if old == source.path:
                yield from self.record_change(
                    operation, new, target.stamp, not has_file_type(stat.S_IFREG, stamp)
                )
            else:
                self._changed.add(new)
                yield from self.record(operation, new, ())
