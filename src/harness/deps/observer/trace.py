"""The trace: what the observer reports about one job.

An access is one operation on one path, together with what was there just before. Usually that is the path's
stamp, the `stat` fields that change whenever the file does. A scope is a part of the job's process tree, such
as one command of Make's or one test. The trace lists each distinct access once, and each scope lists the
indices of the accesses that it made.

The supervisor sends a trace as nested plain tuples, in the order of the fields here, through `marshal`. It
has no version, because both ends run the same code and it is never stored.
"""

import os
import stat
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

# A file's ctime, mtime, size, inode and mode, as in `deps.file_digests`. Empty for a missing path.
Stamp = tuple[int, ...]

# Operations that read. Unless noted, the access's detail is the path's stamp from just before the call.
TYPE = "type"  # learns whether the path is a file, a directory or missing
PERMISSIONS = "permissions"  # learns the type, and a file's permissions
MODE = "mode"  # learns the type, the permissions, and whether the file is empty
STATUS = "status"  # learns the type, the permissions and the size
TIME = "time"  # a `stat` by a program that judges files by their time stamps
COMPARE = "compare"  # a `stat` right after that of another file; the detail is (stamp, other, its stamp)
READ = "read"  # opens or executes the file
LINK = "link"  # follows or reads a symbolic link; the detail is the link's target
LIST = "list"  # lists a directory; the detail is its entries
IMPORTS = "imports"  # a `LIST` by Python's import system

# Operations that write. The detail is the stamp from before the write.
REPLACE = "replace"  # creates the file, or discards all its old content
MODIFY = "modify"  # opens the file for writing, and keeps its content
SETATTR = "setattr"  # changes only permissions, owner, times or the number of links
REMOVE = "remove"
MKDIR = "mkdir"
# A process outside the job wrote the file after the job had. These come last, and are in no scope.
OTHER_WRITER = "other writer"

# Operations whose effect no file shows. The access's path holds a socket's address, a device's path, or the
# reason why the observer could not follow the process.
NETWORK = "network"
DEVICE = "device"
UNOBSERVED = "unobserved"

# (operation, path, detail, checks_destination). The path is absolute, with no link among its directories.
# `checks_destination` says that the program may have examined the path only because it is about to write
# there, as `cp` does, so what it found need not be a dependency.
Access = tuple[str, str, Any, bool]

# The roles of scopes.
JOB = "job"  # the outermost scope
ORPHANS = "orphans"  # processes whose parent ended before their first call, and servers of other scopes
MAKE = "make"
NINJA = "ninja"
CTEST = "ctest"
MARKED = "marked"  # what a process did from one marker to its next; the label is its only argument
COMMAND = "command"  # the process tree under one child of a `MAKE`, `NINJA`, `CTEST` or `MARKED` scope
COMPILER = "compiler"  # the process tree of a compiler that a script started
# The programs that run commands. Each of their children starts a `COMMAND` scope.
DRIVERS = (MAKE, NINJA, CTEST)

# A process sends the supervisor a message by looking up a nonexistent path with this prefix.
MESSAGE_PREFIX = "/proc/harness-"
# A marker is this prefix and a label. It ends the process's `MARKED` scope, if any, and begins a new one. The
# lookup fails with EEXIST instead of ENOENT if the ended scope read data or started a process.
MARKER = f"{MESSAGE_PREFIX}mark-"
# A warm worker looks up this path once it has preloaded. All that it has read so far counts for every job.
END_OF_LOADING = f"{MESSAGE_PREFIX}worker-has-loaded"

# MAKEFLAGS defines this environment variable as `$@`, so that each recipe's scope shows its target.
TARGET_VARIABLE = "HARNESS_MAKE_TARGET"


class Scope(NamedTuple):
    """A part of a job's process tree, with the accesses that it made.

    A scope's number is its index in `Trace.scopes`. Scopes are in the order of their start, and the job's own
    is 0.
    """

    role: str
    # The enclosing scope's number, or -1 for the job.
    parent: int
    # How many accesses the parent had made when this scope started.
    start: int
    cwd: str
    arguments: Sequence[str]
    # `NAME=VALUE` texts: Make's whole environment, or for one of its commands the entries that differ.
    environment: Sequence[str]
    # The bytes of an `array("I")` of indices into `Trace.accesses`, without those of nested scopes.
    accesses: bytes
    # The exit status of the scope's first process, or None if that process was killed.
    status: int | None
    # A signal may have made one of its watched calls fail.
    interrupted: bool
    # For a `MARKED` scope, the `COMMAND` scopes that its process had started earlier and left running.
    background_scopes: Sequence[int]

    @property
    def indices(self) -> Sequence[int]:
        """The scope's accesses in order, as indices into `Trace.accesses`. They may repeat."""
        return array("I", self.accesses)


class Trace(NamedTuple):
    """Everything that the observer saw of one job."""

    # Each distinct access, in the order of first occurrence.
    accesses: Sequence[Access]
    scopes: Sequence[Scope]
    # How many of the job's calls a signal may have made fail.
    interruptions: int
    # The job ran a set-user-ID program, which did not get its privileges.
    has_lost_privileges: bool
    # The cache directories that tools were given through their environment, such as CCACHE_DIR.
    caches: Sequence[str]
    # How many of the first accesses are those of a warm worker as it preloaded.
    preloaded: int = 0


def lstat_stamp(path: str) -> Stamp:
    """Return the stamp of a path without following a final link, or an empty stamp if it is missing."""
    try:
        status = os.lstat(path)
    except (OSError, ValueError):
        return ()
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode


def has_file_type(file_type: int, stamp: Stamp) -> bool:
    """Return whether the stamp is that of an existing file of this type, such as `stat.S_IFDIR`."""
    return bool(stamp) and stat.S_IFMT(stamp[4]) == file_type


def list_directory(directory: str) -> tuple[str, ...]:
    """Return a directory's sorted entries, with a slash after each one that is or links to a directory.

    A missing or unreadable directory has none. The dependency check lists directories through this too, so
    that its listings compare equal to the observer's.
    """
    try:
        with os.scandir(directory) as entries:
            return tuple(sorted(each.name + "/" if _is_directory(each) else each.name for each in entries))
    except (OSError, ValueError):
        return ()


def _is_directory(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A loop of links.
        return False
