"""Records one job after another: hands each held call to its handler, and makes the trace."""

import errno
from collections.abc import Callable, Sequence
from typing import Any

from harness.deps.observer import trace
from harness.deps.observer.caller import Arguments, Caller
from harness.deps.observer.file_calls import FileCalls
from harness.deps.observer.files import Files
from harness.deps.observer.memo import Answer, Memo
from harness.deps.observer.process_calls import ProcessCalls
from harness.deps.observer.processes import NO_STAT, Process, Processes
from harness.deps.observer.sockets import SocketCalls
from harness.deps.observer.syscalls import Architecture

# For the commonest calls, the arguments that hold the path and the flags.
_REPEATABLE = {
    "openat": (1, 2),
    "newfstatat": (1, 3),
    "readlink": (0, 2),
    "readlinkat": (1, 3),
    "access": (0, 1),
    "faccessat": (1, 2),
}
_NO_PATH = 0, b""


class JobRecorder:
    """Nothing below the `private` directory is recorded. For the other arguments, see `Processes`."""

    def __init__(
        self, architecture: Architecture, private: str, server: int, guard: Callable[[int], None]
    ) -> None:
        self._audit, self._private, numbers = architecture.audit, private, architecture.numbers
        self.processes, self.memo = Processes(server, guard), Memo()
        self._caller = caller = Caller(self.memo)
        self.file_calls, self._socket_calls = FileCalls(caller), SocketCalls(caller)
        self._process_calls = ProcessCalls(caller, self.processes, architecture.elf_machine)
        handlers = self.file_calls.handlers() | self._process_calls.handlers() | self._socket_calls.handlers()
        self._handlers = {numbers[name]: handler for name, handler in handlers.items() if name in numbers}
        self.repeatable = {numbers[name]: places for name, places in _REPEATABLE.items() if name in numbers}
        # What a warm worker read as it loaded.
        self._loading: Sequence[trace.Access] = ()
        self.begin()

    def begin(self) -> None:
        self.memo.clear()
        if self.memo.accelerator:
            self.memo.accelerator.forget_threads()
            self.memo.accelerator = None
        for part in (self.processes, self._process_calls, self._socket_calls):
            part.begin_job()
        self.file_calls.hidden = ()
        self._caller.files = files = Files(self._private, self.memo)
        for access in self._loading:
            self.processes.scopes[0].accesses.extend(files.add(access))

    def end(self) -> tuple[Any, ...]:
        """Return the fields of a `Trace`."""
        self._socket_calls.end_job()
        self.file_calls.end_job()
        interruptions = self.processes.mark_interrupted()
        scopes = [scope.closed() for scope in self.processes.scopes]
        started = self._process_calls
        return (
            self._caller.files.accesses,
            scopes,
            interruptions,
            started.has_lost_privileges,
            sorted(started.caches),
        )

    def take(self, thread: int, number: int, architecture: int, arguments: Arguments) -> int | None:
        """Record a call, and return an errno if it is to fail."""
        caller = self._caller
        caller.thread, caller.scope, caller.known_path = thread, self.processes.scopes[0], _NO_PATH
        try:
            caller.process = process = self.processes.of(thread)
            if process.scope is None:
                return None
            caller.scope, process.may_block = process.scope, False
            if architecture != self._audit or number not in self._handlers:
                caller.lose_sight("ran a program for another architecture")
            elif number in self.repeatable:
                return self._take_repeatable(number, arguments)
            else:
                if self.memo.accelerator:  # It may be about to run another program.
                    self.memo.accelerator.set_thread(thread, -1)
                return self._handlers[number](arguments)
        except (FileNotFoundError, ProcessLookupError):
            pass  # The process was killed meanwhile, or the call is going to fail.
        except PermissionError:
            caller.lose_sight("ran a process that cannot be inspected")
        except Exception as error:
            caller.lose_sight(f"made a call that the observer could not follow ({error!r})")
        return None

    def _take_repeatable(self, number: int, arguments: Arguments) -> int | None:
        caller, memo, (path_argument, flags_argument) = self._caller, self.memo, self.repeatable[number]
        path = caller.memory.short_string(caller.thread, arguments[path_argument])
        call = number, arguments[flags_argument], path, caller.process.program.sort
        if memo.accelerator:
            memo.accelerator.set_thread(caller.thread, call[3])
        if answer := memo.repeat(call):
            self._take_repeat(caller.process, answer)
            if memo.accelerator:
                memo.accelerator.teach(call, answer)
            return None
        caller.answer, caller.known_path = None, (arguments[path_argument], path)
        refusal = self._handlers[number](arguments)
        if (answer := caller.answer) is None:
            return refusal
        if (found := answer.found).is_stable and path[:1] == b"/":
            memo.remember_repeat(call, answer)
            if memo.accelerator:
                memo.accelerator.teach(call, answer)
        elif found.path == trace.END_OF_LOADING:
            self._loading = caller.files.accesses
            self.begin()
        elif found.path.startswith(trace.MARKER):
            ended = self.processes.mark(caller.process, found.path.removeprefix(trace.MARKER))
            if ended and (ended.has_children or caller.files.has_data(ended.accesses)):
                return errno.EEXIST
        return refusal

    def take_repeats(self) -> None:
        """Record the calls that the accelerator has answered."""
        if self.memo.accelerator:
            for thread, answer in self.memo.accelerator.take_log():
                if process := self.processes.known(thread):
                    self._take_repeat(process, answer)

    def _take_repeat(self, process: Process, answer: Answer) -> None:
        if process.scope:
            process.scope.accesses.extend(answer.found.indices)
            process.may_block = False
            if answer.follows is None:
                process.last_stat = NO_STAT
            else:
                self.file_calls.note_stat(process, answer.found, answer.follows)
