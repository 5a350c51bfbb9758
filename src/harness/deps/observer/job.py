"""Dispatches each held system call to its handler, and assembles the trace of each job."""

import errno
from collections.abc import Callable, Sequence
from typing import Any

from harness.deps.observer import trace
from harness.deps.observer.accesses import AccessTable
from harness.deps.observer.call_cache import CallCache, CallResult
from harness.deps.observer.caller import Arguments, Caller
from harness.deps.observer.file_calls import FileCalls
from harness.deps.observer.process_calls import ProcessCalls
from harness.deps.observer.processes import NO_STAT, Process, Processes
from harness.deps.observer.socket_calls import SocketCalls
from harness.deps.observer.syscalls import Architecture

# The calls that are cached undecoded, with the positions of their path and flags arguments.
_CACHEABLE = {
    "openat": (1, 2),
    "newfstatat": (1, 3),
    "readlink": (0, 2),
    "readlinkat": (1, 3),
    "access": (0, 1),
    "faccessat": (1, 2),
}
_NO_PATH = 0, b""


class JobRecorder:
    """The observer's state for one job slot, which runs one job after another.

    Nothing below the `private` directory is recorded. For `server` and `guard`, see `Processes`.
    """

    def __init__(
        self, architecture: Architecture, private: str, server: int, guard: Callable[[int], None]
    ) -> None:
        self._audit, self._private, numbers = architecture.audit, private, architecture.numbers
        self.processes, self.cache = Processes(server, guard), CallCache()
        self._caller = caller = Caller(self.cache)
        self.file_calls, self._socket_calls = FileCalls(caller), SocketCalls(caller)
        self._process_calls = ProcessCalls(caller, self.processes, architecture.elf_machine)
        handlers = self.file_calls.handlers() | self._process_calls.handlers() | self._socket_calls.handlers()
        self._handlers = {numbers[name]: handler for name, handler in handlers.items() if name in numbers}
        self.cacheable = {numbers[name]: places for name, places in _CACHEABLE.items() if name in numbers}
        # What a warm worker read as it preloaded. Every job that is forked from it depends on that.
        self._preload_accesses: Sequence[trace.Access] = ()
        self.begin()

    def begin(self) -> None:
        """Discard the last job's state, and start a trace that holds only the preloaded accesses."""
        self.cache.clear()
        if self.cache.fast_path:
            self.cache.fast_path.clear_threads()
            self.cache.fast_path = None
        for part in (self.processes, self._process_calls, self._socket_calls):
            part.begin_job()
        self.file_calls.hidden = ()
        self._caller.table = table = AccessTable(self._private, self.cache)
        for access in self._preload_accesses:
            self.processes.scopes[0].accesses.extend(table.add(access))

    def end(self) -> tuple[Any, ...]:
        """Finish the job, and return the fields of its `Trace` as plain tuples."""
        self._socket_calls.end_job()
        self.file_calls.end_job()
        interruptions = self.processes.mark_interrupted()
        scopes = [scope.as_tuple() for scope in self.processes.scopes]
        started = self._process_calls
        return (
            self._caller.table.accesses,
            scopes,
            interruptions,
            started.has_lost_privileges,
            sorted(started.caches),
            len(self._preload_accesses),
        )

    def handle(self, thread: int, number: int, architecture: int, arguments: Arguments) -> int | None:
        """Record a held call, and return an errno if the call must fail, or else None.

        It never raises, because the slot's processes cannot go on without the supervisor. An unexpected error
        is recorded as `UNOBSERVED`, which keeps the task from being cached.
        """
        caller = self._caller
        caller.thread, caller.scope, caller.known_path = thread, self.processes.scopes[0], _NO_PATH
        try:
            caller.process = process = self.processes.process_of(thread)
            if process.scope is None:  # An earlier job left it running.
                return None
            caller.scope, process.may_block = process.scope, False
            if architecture != self._audit or number not in self._handlers:
                caller.record_unobserved("ran a program for another architecture")
            elif number in self.cacheable:
                return self._handle_cacheable(number, arguments)
            else:
                if self.cache.fast_path:  # The thread may be about to run a program of another class.
                    self.cache.fast_path.set_thread(thread, -1)
                return self._handlers[number](arguments)
        except (FileNotFoundError, ProcessLookupError):
            pass  # The process was killed meanwhile, or the call is going to fail.
        except PermissionError:
            caller.record_unobserved("ran a process that cannot be inspected")
        except Exception as error:
            caller.record_unobserved(f"made a call that the observer could not follow ({error!r})")
        return None

    def _handle_cacheable(self, number: int, arguments: Arguments) -> int | None:
        """Handle one of the commonest calls through the cache. Messages to the supervisor arrive here too."""
        caller, cache, (path_argument, flags_argument) = self._caller, self.cache, self.cacheable[number]
        path = caller.memory.short_string(caller.thread, arguments[path_argument])
        call = number, arguments[flags_argument], path, caller.process.program.lookup_class
        if cache.fast_path:
            cache.fast_path.set_thread(caller.thread, call[3])
        if result := cache.get_call(call):
            self._replay(caller.process, result)
            if cache.fast_path:
                cache.fast_path.add(call, result)
            return None
        caller.result, caller.known_path = None, (arguments[path_argument], path)
        failure = self._handlers[number](arguments)
        if (result := caller.result) is None:
            return failure
        # A relative path means another file in another working directory.
        if (found := result.found).is_cacheable and path[:1] == b"/":
            cache.put_call(call, result)
            if cache.fast_path:
                cache.fast_path.add(call, result)
        elif found.path == trace.END_OF_LOADING:
            self._preload_accesses = caller.table.accesses
            self.begin()
        elif found.path.startswith(trace.MARKER):
            ended = self.processes.mark(caller.process, found.path.removeprefix(trace.MARKER))
            if ended and (ended.has_children or caller.table.has_data_access(ended.accesses)):
                return errno.EEXIST
        return failure

    def record_fast_path_calls(self) -> None:
        """Record the calls that the fast path has answered since it was last asked."""
        if self.cache.fast_path:
            for thread, result in self.cache.fast_path.take_log():
                if process := self.processes.known_process(thread):
                    self._replay(process, result)

    def _replay(self, process: Process, result: CallResult) -> None:
        """Record a cached result in the scope of the process that has repeated the call."""
        if process.scope:
            process.scope.accesses.extend(result.found.indices)
            process.may_block = False
            if result.follows is None:
                process.last_stat = NO_STAT
            else:
                self.file_calls.note_stat(process, result.found, result.follows)
