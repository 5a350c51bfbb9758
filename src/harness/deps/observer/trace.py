"""What the observer reports of one job. It is sent as plain tuples, by `marshal`."""

import os
import stat
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

# A file's ctime, mtime, size, inode and mode, as in `deps.file_digests`. It is empty for a missing path.
Stamp = tuple[int, ...]

# An operation that learns something. Its detail is the path's stamp from just before, unless noted.
TYPE = "type"  # whether it is a file, a directory or missing
PERMISSIONS = "permissions"  # that, and a file's permissions
MODE = "mode"  # that, and whether it is empty
STATUS = "status"  # that, and its size
TIME = "time"  # a `stat` by a program that judges files by their time stamps
COMPARE = "compare"  # a `stat` right after that of another file; the detail is (stamp, other, its stamp)
READ = "read"
LINK = "link"  # the detail is the link's text
LIST = "list"  # the detail is the names
IMPORTS = "imports"  # Python's import system listed it; the detail is the names
# An operation that changes something.
REPLACE = "replace"  # nothing is left of the old content
ALTER = "modify"  # opened for writing with its content kept
RETOUCH = "setattr"  # only its permissions, times or number of links
REMOVE = "remove"
MKDIR = "mkdir"
# Someone outside the job wrote the file after the job had. It comes last, and is in no scope.
SHARED = "other writer"
# Something whose effect no file shows. The path is an address, a device, or why it went unseen.
NETWORK = "network"
DEVICE = "device"
UNSEEN = "unobserved"

# The operation, an absolute path with no link among its directories, the detail, and whether the program
# is one that looks at a path only because it is about to write there.
Access = tuple[str, str, Any, bool]

# The roles of scopes.
JOB = "job"
ORPHANS = "orphans"  # processes whose parent ended before they were seen, and servers of other scopes
MAKE = "make"
NINJA = "ninja"
CTEST = "ctest"
MARKED = "marked"  # what a process did from one marker to its next; the label is its only argument
COMMAND = "command"  # the process tree under one child of those four
COMPILER = "compiler"  # that of a compiler which a script started
DRIVERS = (MAKE, NINJA, CTEST)

# A process speaks to the supervisor by looking for a path that starts so.
MESSAGE_PREFIX = "/proc/harness-"
# With a label after it, this begins a `MARKED` scope. The call fails with EEXIST, and not ENOENT, if the
# scope that it ends read data or started a process.
MARKER = f"{MESSAGE_PREFIX}mark-"
# A warm worker looks for this path, to tell a supervisor that all it has read so far counts for every job.
END_OF_LOADING = f"{MESSAGE_PREFIX}worker-has-loaded"

# Make exports it to each recipe, if MAKEFLAGS defines it as `$@`.
TARGET_VARIABLE = "HARNESS_MAKE_TARGET"


class Scope(NamedTuple):
    """A part of the process tree. Scopes are numbered in the order of their start, and the job's is 0."""

    role: str
    parent: int
    # How many accesses the parent had made when it started.
    start: int
    cwd: str
    arguments: Sequence[str]
    # All of Make's variables, and for one of its commands those that differ.
    environment: Sequence[str]
    # The bytes of an `array("I")` of indices into `Trace.accesses`, without those of its inner scopes.
    accesses: bytes
    # The exit status of its first process. None if that was killed.
    status: int | None
    # A signal may have made one of its watched calls fail.
    interrupted: bool
    # For a `MARKED` scope, the `COMMAND` scopes that its process had started earlier and left running.
    background_scopes: Sequence[int]

    @property
    def indices(self) -> Sequence[int]:
        return array("I", self.accesses)


class Trace(NamedTuple):
    # In the order of their first occurrence.
    accesses: Sequence[Access]
    scopes: Sequence[Scope]
    # How many of its calls a signal may have made fail.
    interruptions: int
    # It ran a set-user-ID program, which did not get its privileges.
    has_lost_privileges: bool
    # Directories that tools said to be their caches.
    caches: Sequence[str]


def stamp_of(path: str) -> Stamp:
    """Return the stamp of a path itself, even if it is a link."""
    try:
        status = os.lstat(path)
    except (OSError, ValueError):
        return ()
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode


def is_a(file_type: int, stamp: Stamp) -> bool:
    return bool(stamp) and stat.S_IFMT(stamp[4]) == file_type


def list_directory(directory: str) -> tuple[str, ...]:
    """Return the sorted names. That of a directory ends in a slash. A missing directory has none."""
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
