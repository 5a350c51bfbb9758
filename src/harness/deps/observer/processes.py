"""Tracks the process tree of a job, and divides it into scopes.

`fork` and `clone` are not watched. A thread is discovered at its first watched call, and /proc then gives its
parent, whose scope and program it inherits. If the parent has already ended, the process goes to the
`ORPHANS` scope.

This module also works out which scopes a signal may have harmed. A signal can make a held call fail with
EINTR, and the supervisor learns only that some call was interrupted, not whose.
"""

import os
from array import array
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any

from harness.deps.observer import trace
from harness.deps.observer.programs import Program, classify_program

# The kernel cannot reuse a thread id this soon. After a longer silence, the thread's start time is compared.
_TRUST_SECONDS = 0.25
# The `last_stat` of a process whose latest call was not a `stat`.
NO_STAT: tuple[str, trace.Stamp] = ("", ())
# A process that dies of a failed call does so within this time of its last one.
_DEATH_SECONDS = 2.0
_MIN_ACCESSES_TO_COMPACT = 1 << 16


class OpenScope:
    """A scope that is still being recorded. `trace.Scope` documents the fields."""

    def __init__(self, number: int, role: str, parent: "OpenScope | None") -> None:
        self.number, self.role, self.parent = number, role, parent
        self.start: int = len(parent.accesses) if parent else 0
        self.cwd = ""
        self.arguments: Sequence[str] = ()
        self.environment: Sequence[str] = ()
        self.accesses: array[int] = array("I")
        self.status: int | None = None
        self.interrupted = False
        self.background_scopes: Sequence[int] = ()
        self.has_children = False
        # `compact` leaves the accesses before this index alone. They have no repeats, or a nested scope's
        # `start` counts them.
        self._compacted = 0
        if parent:
            parent._compacted = self.start

    def compact(self) -> None:
        """Drop repeated accesses once there are many, so that polling a file does not exhaust memory."""
        if len(self.accesses) - self._compacted > _MIN_ACCESSES_TO_COMPACT:
            self.accesses[self._compacted :] = array("I", dict.fromkeys(self.accesses[self._compacted :]))
            self._compacted = len(self.accesses)

    def as_tuple(self) -> tuple[Any, ...]:
        """Return the fields of the finished `trace.Scope`, as a plain tuple."""
        place = (self.role, self.parent.number if self.parent else -1, self.start, self.cwd)
        return (
            *place,
            self.arguments,
            self.environment,
            self.accesses.tobytes(),
            self.status,
            self.interrupted,
            self.background_scopes,
        )


class Process:
    """The state that all threads of a process share. A process left by an earlier job has no scope."""

    def __init__(self, pid: int, scope: OpenScope | None, program: Program) -> None:
        self.pid, self.scope, self.program = pid, scope, program
        # The scopes that this process opened. Its exit status becomes theirs.
        self.led_scopes: list[OpenScope] = []
        self.has_exited = False
        # Its latest `execve` was not of a native program, so it went through binfmt_misc or failed.
        self.has_unknown_image = False
        # The path and stamp of its latest call, if that was a `stat`, and how many in a row had that path.
        self.last_stat = NO_STAT
        self.stat_count = 0
        # The directories that its present program has listed.
        self.listed: set[str] = set()
        # Whether `SignalGuard` has been asked to attach to it.
        self.is_guarded = False
        # Its latest call may block even unobserved, as on a named pipe, so a signal may rightly interrupt it.
        self.may_block = False
        # Its own latest `MARKED` scope, and the scopes of the children that it started after a marker.
        self.marked: OpenScope | None = None
        self.children: set[OpenScope] = set()


class _Thread:
    """A known thread. Its start time distinguishes it from a later thread with the same id."""

    __slots__ = ("last_seen", "process", "start_time")

    def __init__(self, process: Process, start_time: bytes) -> None:
        self.process, self.start_time, self.last_seen = process, start_time, monotonic()


class Processes:
    """The processes of one job slot, and the scopes of its current job.

    `server` is the id of the process that installed the filter and starts each job. `guard` is called with
    the id of each shell that has a child: see `signals.py`.
    """

    def __init__(self, server: int, guard: Callable[[int], None]) -> None:
        self._server, self._guard = server, guard
        self._threads: dict[int, _Thread] = {}
        self._pruned_at = 0.0
        self.begin_job()

    def begin_job(self) -> None:
        """Start a new list of scopes. Processes that earlier jobs left running are no longer recorded."""
        self.scopes = [OpenScope(0, trace.JOB, None)]
        self._orphans: OpenScope | None = None
        # The process that the server forked for this job.
        self._first: Process | None = None
        # For each interrupted call that was not restarted, the scopes that may have made it.
        self._suspects: list[list[OpenScope]] = []
        # Restarted calls whose gap in the notification ids has not been seen yet.
        self._restarts = 0
        self._threads = {
            thread: known
            for thread, known in self._threads.items()
            if thread == self._server
            or (not known.process.has_exited and _is_alive(thread, known.start_time))
        }
        for known in self._threads.values():
            known.process.scope = None
        server = Process(self._server, self.scopes[0], classify_program("python"))
        start_time = self._threads[self._server].start_time if self._threads else _identify(self._server)[1]
        self._threads[self._server] = _Thread(server, start_time)

    def process_of(self, thread: int) -> Process:
        """Return the process of a thread that is making a call, identifying the thread if it is new."""
        known, now = self._threads.get(thread), monotonic()
        if known is None or now - known.last_seen > _TRUST_SECONDS:
            parent, start_time, is_leader = _identify(thread)
            if known is None or known.start_time != start_time:
                process = self._new(thread, parent) if is_leader else self.process_of(_leader_of(thread))
                known = self._threads[thread] = _Thread(process, start_time)
        known.last_seen = now
        return known.process

    def known_process(self, thread: int) -> Process | None:
        """Return the process that the thread was last found to belong to, without consulting /proc."""
        return self._threads[thread].process if thread in self._threads else None

    def _new(self, pid: int, parent_pid: int) -> Process:
        """Return a newly discovered process, which inherits its parent's scope and program.

        The child of a driver, or of a process that has sent a marker, gets a new `COMMAND` scope instead.
        """
        if parent_pid == self._server and self._first is None:
            self._first = Process(pid, self.scopes[0], classify_program("python"))
            self._first.led_scopes.append(self.scopes[0])
            return self._first
        if parent_pid != self._server and parent_pid > 1:
            with suppress(FileNotFoundError, ProcessLookupError):  # The parent may have just ended.
                parent = self.process_of(parent_pid)
                if parent.program.name == "shell" and not parent.is_guarded:
                    parent.is_guarded = True
                    self._guard(parent.pid)
                process = Process(pid, parent.scope, parent.program)
                if parent.scope and parent.scope.role in trace.DRIVERS:
                    self.open_scope(process, trace.COMMAND)
                elif parent.scope and parent.scope is parent.marked:
                    parent.scope.has_children = True
                    parent.children.add(self.open_scope(process, trace.COMMAND))
                return process
        return Process(pid, self.orphans, Program())

    @property
    def orphans(self) -> OpenScope:
        """The job's `ORPHANS` scope, created on first use."""
        if self._orphans is None:
            self._orphans = OpenScope(len(self.scopes), trace.ORPHANS, self.scopes[0])
            self.scopes.append(self._orphans)
        return self._orphans

    def open_scope(self, process: Process, role: str) -> OpenScope:
        """Move a process into a new scope, nested in its present one, that ends when the process does."""
        process.scope = scope = OpenScope(len(self.scopes), role, process.scope)
        process.led_scopes.append(scope)
        self.scopes.append(scope)
        return scope

    def mark(self, process: Process, label: str) -> OpenScope | None:
        """Move a process into a new `MARKED` scope, and return the `MARKED` scope that this ends, if any."""
        ended = process.marked
        outer = ended.parent if ended else process.scope
        process.scope = process.marked = scope = OpenScope(len(self.scopes), trace.MARKED, outer)
        self.scopes.append(scope)
        scope.arguments = [label]
        if process.children:
            process.children &= self._running_scopes()
            scope.background_scopes = [child.number for child in process.children]
        return ended

    def _running_scopes(self) -> set[OpenScope]:
        """Return the scopes that have a live process, and the scopes that enclose them."""
        running: set[OpenScope] = set()
        for process in {known.process for known in self._threads.values() if not known.process.has_exited}:
            scope = process.scope if os.path.exists(f"/proc/{process.pid}") else None
            while scope and scope not in running:
                running.add(scope)
                scope = scope.parent
        return running

    def note_restart(self, pid: int) -> bool:
        """Note that a signal interrupted a guarded shell's call, and return whether to restart the call.

        A restarted call does no harm, so it cancels one `note_interruption`.
        """
        if (known := self._threads.get(pid)) is None or known.process.may_block:
            return False
        # The supervisor may learn of the signal before or after the gap in the notification ids.
        if self._suspects and known.process.scope in self._suspects[-1]:
            self._suspects.pop()
        else:
            self._restarts += 1
        return True

    def mark_interrupted(self) -> int:
        """Flag the scopes whose calls a signal may have made fail, and return the number of such calls."""
        for scope in (scope for suspects in self._suspects for scope in suspects):
            scope.interrupted = True
        return len(self._suspects)

    def note_interruption(self) -> None:
        """Note that a signal interrupted some watched call, and list the scopes that may have made it.

        The kernel does not say whose call it was. Any scope that is running or has just died is a suspect,
        with two exceptions: Make, Ninja and ctest retry their calls, and a scope with a nested scope running
        is only waiting for that.
        """
        if self._restarts:
            self._restarts -= 1
            return
        if self._first and self._first.has_exited:
            return  # What the job left running is being killed.
        recently = monotonic() - _DEATH_SECONDS
        running, died = set(), set()
        for known in self._threads.values():
            process = known.process
            if process.scope and process.pid != self._server and not process.has_exited:
                if os.path.exists(f"/proc/{process.pid}"):
                    running.add(process.scope)
                elif known.last_seen > recently or process is self._first:
                    died.add(process.scope)
        waiting = {scope.parent for scope in running if scope.role != trace.ORPHANS}
        for scope in running:
            while scope.parent and (scope := scope.parent).parent:
                waiting.add(scope.parent)
        # A test that runs inside its runner's process goes on beside its children.
        waiting = {scope for scope in waiting if scope and scope.role != trace.MARKED}
        if suspects := [scope for scope in (running - waiting) | died if scope.role not in trace.DRIVERS]:
            self._suspects.append(suspects)

    def prune(self) -> None:
        """Drop exited threads and repeated accesses, to keep a long job's tables small."""
        long_ago = monotonic() - _TRUST_SECONDS
        if self._pruned_at > long_ago:
            return
        self._pruned_at = monotonic()
        for thread, known in list(self._threads.items()):
            if known.process.has_exited and known.last_seen < long_ago:
                del self._threads[thread]
            elif known.process.scope:
                known.process.scope.compact()


def _read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 4096)
    finally:
        os.close(descriptor)


def _identify(thread: int) -> tuple[int, bytes, bool]:
    """Return a thread's parent process id, its start time, and whether it is its process's first thread."""
    fields = _read(f"/proc/{thread}/task/{thread}/stat").rpartition(b") ")[2].split(None, 36)
    # These are ppid, starttime and exit_signal: see proc_pid_stat(5). Only a first thread has an exit signal.
    return int(fields[1]), fields[19], fields[35] != b"-1"


def _leader_of(thread: int) -> int:
    return int(_read(f"/proc/{thread}/status").partition(b"\nTgid:")[2].split(None, 1)[0])


def _is_alive(thread: int, start_time: bytes) -> bool:
    try:
        return _identify(thread)[1] == start_time
    except OSError:
        return False
