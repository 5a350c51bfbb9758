"""The handlers of the system calls on files, which turn each call into accesses.

A handler runs before its call, and never learns the result. It predicts a failure from the stamps, as for
`mkdir` on an existing path, and then records only what the call would learn.
"""

import errno
import os
import stat
from collections.abc import Collection

from harness.deps.observer import trace
from harness.deps.observer.call_cache import CallResult, ResolvedPath
from harness.deps.observer.caller import Arguments, Caller, Handler
from harness.deps.observer.other_writers import OtherWriters
from harness.deps.observer.processes import NO_STAT, Process
from harness.deps.observer.syscalls import AT_FDCWD, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW
from harness.deps.observer.trace import has_file_type

_STATX_SIZE_OR_TIMES = 0x200 | 0xE0
_RENAME_NOREPLACE, _RENAME_EXCHANGE = 1, 2
# Before Python lists a directory on `sys.path`, zipimport, the path hook and the finder each `stat` it.
_STATS_BEFORE_IMPORT = 3


def _follows(flags: int) -> bool:
    return not flags & AT_SYMLINK_NOFOLLOW


class FileCalls:
    """Handles the calls that open, examine, list, create, rename and remove files."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._other_writers = OtherWriters()
        # Make, Ninja and shells are told that these files are missing until the job writes them. That forces
        # them to rebuild a stale product that the harness may not delete.
        self.hidden: Collection[str] = ()

    def end_job(self) -> None:
        """Record which of the files that the job wrote were also written from outside it."""
        for path in self._other_writers.end_job():
            self._caller.table.record(trace.OTHER_WRITER, path, ())

    def handlers(self) -> dict[str, Handler]:
        """Return the handlers by system call name. In each, `a` is the call's arguments."""
        at, read = self._caller.path_at, self._caller.read

        def here(address: int) -> str:
            return at(AT_FDCWD, address)

        return {
            "open": lambda a: self._open(here(a[0]), a[1]),
            "openat": lambda a: self._open(at(a[0], a[1]), a[2]),
            "openat2": lambda a: self._open(at(a[0], a[1]), int.from_bytes(read(a[2], 8), "little")),
            "creat": lambda a: self._open(here(a[0]), os.O_WRONLY | os.O_CREAT | os.O_TRUNC),
            "stat": lambda a: self._stat(here(a[0]), True),
            "lstat": lambda a: self._stat(here(a[0]), False),
            "newfstatat": lambda a: self._stat(at(a[0], a[1]), _follows(a[3])),
            "statx": lambda a: self._stat(at(a[0], a[1]), _follows(a[2]), bool(a[3] & _STATX_SIZE_OR_TIMES)),
            "access": lambda a: self._probe(here(a[0]), True, a[1]),
            "faccessat": lambda a: self._probe(at(a[0], a[1]), True, a[2]),
            "faccessat2": lambda a: self._probe(at(a[0], a[1]), _follows(a[3]), a[2]),
            "readlink": lambda a: self._probe(here(a[0]), False),
            "readlinkat": lambda a: self._probe(at(a[0], a[1]), False),
            **dict.fromkeys(("statfs", "chdir"), lambda a: self._probe(here(a[0]), True)),
            **dict.fromkeys(("getdents", "getdents64"), self._list),
            "truncate": lambda a: self._change(trace.MODIFY if a[1] else trace.REPLACE, here(a[0]), True),
            "rename": lambda a: self._rename(here(a[0]), here(a[1]), 0),
            "renameat": lambda a: self._rename(at(a[0], a[1]), at(a[2], a[3]), 0),
            "renameat2": lambda a: self._rename(at(a[0], a[1]), at(a[2], a[3]), a[4]),
            "link": lambda a: self._link(here(a[0]), here(a[1]), 0),
            "linkat": lambda a: self._link(at(a[0], a[1], True), at(a[2], a[3]), a[4]),
            "symlink": lambda a: self._create(trace.REPLACE, here(a[1]), is_link=True),
            "symlinkat": lambda a: self._create(trace.REPLACE, at(a[1], a[2]), is_link=True),
            "mkdir": lambda a: self._create(trace.MKDIR, here(a[0])),
            "mkdirat": lambda a: self._create(trace.MKDIR, at(a[0], a[1])),
            "mknod": lambda a: self._create(trace.REPLACE, here(a[0])),
            "mknodat": lambda a: self._create(trace.REPLACE, at(a[0], a[1])),
            **dict.fromkeys(("rmdir", "unlink"), lambda a: self._change(trace.REMOVE, here(a[0]), False)),
            "unlinkat": lambda a: self._change(trace.REMOVE, at(a[0], a[1]), False),
            **dict.fromkeys(("chmod", "chown", "utime", "utimes"), lambda a: self._setattr(here(a[0]), 0)),
            "lchown": lambda a: self._setattr(here(a[0]), AT_SYMLINK_NOFOLLOW),
            **dict.fromkeys(("fchmodat", "futimesat"), lambda a: self._setattr(at(a[0], a[1]), 0)),
            **dict.fromkeys(("fchmodat2", "utimensat"), lambda a: self._setattr(at(a[0], a[1]), a[3])),
            "fchownat": lambda a: self._setattr(at(a[0], a[1]), a[4]),
        }

    def _probe(self, path: str, follow: bool, permissions: int = 0) -> None:
        """Record a call that learns only a path's type, or with `permissions` its permissions too."""
        caller = self._caller
        caller.process.last_stat = NO_STAT
        operation = trace.PERMISSIONS if permissions & (os.R_OK | os.W_OK | os.X_OK) else trace.TYPE
        caller.result = CallResult(caller.lookup(operation, path, follow))

    def _stat(self, path: str, follow: bool, wants_size: bool = True) -> int | None:
        caller, program = self._caller, self._caller.process.program
        found = caller.lookup(program.stat_operation if wants_size else trace.PERMISSIONS, path, follow)
        # The result for a hidden path depends on the program, so it is never cached.
        if found.path not in self.hidden:
            caller.result = CallResult(found, follow)
        elif has_file_type(stat.S_IFREG, found.stamp) and program.trusts_time_stamps and found.is_cacheable:
            caller.process.last_stat = NO_STAT
            return errno.ENOENT
        self.note_stat(caller.process, found, follow, wants_size)
        return None

    def note_stat(self, process: Process, found: ResolvedPath, follow: bool, wants_size: bool = True) -> None:
        """Record what a `stat` implies together with the process's previous call.

        Two files examined in a row may have had their times compared, as by `test -nt`. CMake examines a file
        twice in a row when it wants the size.
        """
        program, (last_path, last_stamp), path = process.program, process.last_stat, found.path
        process.stat_count = process.stat_count + 1 if path == last_path else 1
        process.last_stat = path, found.stamp
        if (
            wants_size
            and process.scope
            and program.stat_operation != trace.TIME
            and has_file_type(stat.S_IFREG, found.stamp)
        ):
            table, add = self._caller.table, process.scope.accesses.extend
            if path != last_path and has_file_type(stat.S_IFREG, last_stamp) and table.is_recorded(last_path):
                add(table.record(trace.COMPARE, path, (found.stamp, last_path, last_stamp)))
            elif process.stat_count > 1 and follow and program.name == "cmake":
                add(table.record(trace.STATUS, path, found.stamp, True))

    def _open(self, path: str, flags: int) -> int | None:
        caller, follow = self._caller, not flags & os.O_NOFOLLOW
        if flags & (os.O_PATH | os.O_DIRECTORY):  # O_TMPFILE includes O_DIRECTORY.
            caller.lookup(trace.STATUS, path, follow)
            return None
        caller.process.last_stat = NO_STAT
        if flags & os.O_CREAT and flags & os.O_EXCL:
            self._create(trace.REPLACE, path, opens=True)
            return None
        writes = flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC)
        found = caller.resolve(path, follow) if writes else caller.lookup(trace.READ, path, follow)
        if found.stamp and not stat.S_ISREG(found.stamp[4]):
            if stat.S_IFMT(found.stamp[4]) in (stat.S_IFCHR, stat.S_IFBLK, stat.S_IFIFO):
                caller.process.may_block = stat.S_ISFIFO(found.stamp[4])
                caller.add(caller.table.record_special(found))
        elif writes:
            self._open_for_writing(found, flags)
        elif found.stamp and found.path.endswith(".pyc"):
            return self._open_bytecode(found)
        else:
            caller.result = CallResult(found)
        return None

    def _open_for_writing(self, found: ResolvedPath, flags: int) -> None:
        caller = self._caller
        checks_destination = caller.process.program.checks_destination
        may_read = not flags & (os.O_TRUNC | os.O_WRONLY)
        if not flags & os.O_CREAT:
            caller.record(trace.TYPE, found.path, found.stamp, checks_destination)
            if not found.stamp:
                return
        if caller.table.is_recorded(found.path):
            self._other_writers.expect(found.path, replaces=bool(flags & os.O_TRUNC) or not found.stamp)
        if may_read and found.stamp:
            caller.record(trace.READ, found.path, found.stamp, checks_destination)
        operation = trace.REPLACE if flags & os.O_TRUNC else trace.MODIFY
        caller.add(caller.table.record_change(operation, found.path, found.stamp))
        if may_read and not found.stamp:
            # It may read the file that it creates. The next run would then read what this one leaves.
            caller.record(trace.READ, found.path, (), checks_destination)

    def _open_bytecode(self, found: ResolvedPath) -> int | None:
        """Record the opening of a `.pyc` as a read of its source, which Python only `stat`s.

        Return ENOENT if the bytecode may be stale, so that Python compiles the source again.
        """
        cache, _, name = found.path.rpartition("/")
        if not cache.endswith("/__pycache__"):
            return None
        source = self._caller.lookup(
            trace.READ, f"{cache.removesuffix('__pycache__')}{name.partition('.')[0]}.py"
        )
        # Python goes by size and mtime, and would run old code after an edit that kept both.
        is_stale = bool(source.stamp) and source.stamp[0] > found.stamp[1] and "/lib/python" not in cache
        return errno.ENOENT if is_stale and self._caller.process.program.name == "python" else None

    def _list(self, arguments: Arguments) -> None:
        caller, process = self._caller, self._caller.process
        # A listing takes at least two calls. Only the first, at position 0, is recorded.
        with open(f"/proc/{caller.thread}/fdinfo/{arguments[0] & 0xFFFFFFFF}", "rb", buffering=0) as info:
            if not info.read(64).startswith(b"pos:\t0\n"):
                return
        directory = caller.descriptor_path(arguments[0])
        is_import = (
            process.program.name == "python"
            and (process.last_stat[0], process.stat_count) == (directory, _STATS_BEFORE_IMPORT)
            and directory not in process.listed
        )
        process.listed.add(directory)
        process.last_stat = NO_STAT
        operation = trace.IMPORTS if is_import else trace.LIST
        caller.add(caller.table.record_listing(operation, directory, process.program.checks_destination))

    def _change(self, operation: str, path: str, follow: bool) -> None:
        """Record a call that changes an existing path, and fails if the path is missing."""
        caller = self._caller
        found = caller.resolve(path, follow)
        caller.record(trace.TYPE, found.path, found.stamp, True)
        if found.stamp:
            caller.add(caller.table.record_change(operation, found.path, found.stamp))

    def _setattr(self, path: str, flags: int) -> None:
        self._change(trace.SETATTR, path, _follows(flags))

    def _create(self, operation: str, path: str, is_link: bool = False, opens: bool = False) -> None:
        """Record a call that creates a path, and fails if the path exists."""
        caller = self._caller
        found = caller.resolve(path.rstrip("/") or "/", False)
        if found.stamp:
            caller.table.record_lookup(trace.TYPE, found, True)
            caller.add(found.indices)
        else:
            caller.add(caller.table.record_change(operation, found.path, (), is_link))
            if opens and caller.table.is_recorded(found.path):
                self._other_writers.expect(found.path, replaces=True)

    def _rename(self, old: str, new: str, flags: int) -> None:
        caller = self._caller
        source, target = caller.resolve(old, False), caller.resolve(new, False)
        if flags & _RENAME_EXCHANGE:
            caller.add(caller.table.record_move(target, source, keeps_source=True))
        self._move(source, target, bool(flags & _RENAME_NOREPLACE), bool(flags & _RENAME_EXCHANGE))

    def _link(self, old: str, new: str, flags: int) -> None:
        source = self._caller.resolve(old, bool(flags & AT_SYMLINK_FOLLOW))
        if source.path.endswith(" (deleted)"):  # It was opened with O_TMPFILE.
            self._create(trace.REPLACE, new)
        else:
            self._move(source, self._caller.resolve(new, False), is_exclusive=True, keeps_source=True)

    def _move(
        self, source: ResolvedPath, target: ResolvedPath, is_exclusive: bool, keeps_source: bool
    ) -> None:
        caller = self._caller
        if not source.stamp or (is_exclusive and target.stamp):
            for found in (source, target):
                caller.record(trace.TYPE, found.path, found.stamp, found is target)
        else:
            caller.add(caller.table.record_move(source, target, keeps_source))
            if not keeps_source and caller.table.is_recorded(target.path):
                renamed_from = source.path if caller.table.is_recorded(source.path) else ""
                self._other_writers.expect(target.path, replaces=True, renamed_from=renamed_from)
