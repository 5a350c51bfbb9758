"""The handlers of the system calls that start and end programs, and of those that defeat observation.

The kernel itself opens a script's interpreter and an ELF file's loader, and no system call shows that. The
handler of `execve` therefore reads the executable's header to find them.
"""

import errno
import os
import re
import stat
import struct
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from harness.deps.observer import trace
from harness.deps.observer.call_cache import ResolvedPath
from harness.deps.observer.caller import Arguments, Caller, Handler
from harness.deps.observer.processes import OpenScope, Processes
from harness.deps.observer.programs import classify_program
from harness.deps.observer.syscalls import AT_FDCWD
from harness.deps.observer.trace import has_file_type

_MAX_INTERPRETERS = 5
_PT_INTERP = 3
# After these, a path may mean another file to the process than to the supervisor, or there is no path.
_UNOBSERVABLE_CALLS = ("mount", "move_mount", "chroot", "pivot_root", "setns", "open_by_handle_at")


class _Header(NamedTuple):
    """What an executable's first bytes say about how the kernel starts it."""

    is_script: bool = False
    # The ELF `e_machine`. Zero unless it is a 64-bit ELF file.
    machine: int = 0
    # The program after `#!`, or the ELF loader.
    interpreter: str = ""


def _read_header(path: str) -> _Header:
    """Parse a `#!` line or a 64-bit little-endian ELF header. Any other file gives an empty header."""
    try:
        with open(path, "rb") as file:
            start = file.read(256)
            if start.startswith(b"#!"):
                words = re.findall(rb"[^ \t\0]+", start[2:].partition(b"\n")[0])
                return _Header(True, 0, os.fsdecode(words[0])) if words else _Header()
            if not start.startswith(b"\x7fELF\x02\x01"):
                return _Header()
            # e_machine, e_phoff, e_phentsize and e_phnum; then each segment's p_type, p_offset and p_filesz.
            machine, table, entry_size, count = struct.unpack_from("<H12xQ14xHH", start, 18)
            for number in range(count):
                file.seek(table + number * entry_size)
                segment_type, offset, size = struct.unpack("<I4xQ16xQ", file.read(40))
                if segment_type == _PT_INTERP:
                    file.seek(offset)
                    return _Header(
                        False, machine, os.fsdecode(file.read(min(size, 4096)).partition(b"\0")[0])
                    )
            return _Header(False, machine)
    except (OSError, ValueError, struct.error):
        return _Header()


class ProcessCalls:
    """Handles `execve`, `exit_group` and the unobservable calls. `machine` is the native ELF `e_machine`."""

    def __init__(self, caller: Caller, processes: Processes, machine: int) -> None:
        self._caller, self._processes, self._machine = caller, processes, machine
        self._headers: dict[trace.Stamp, _Header] = {(): _Header()}
        self.begin_job()

    def begin_job(self) -> None:
        # Directories that tools were told to use as their caches.
        self.caches: set[str] = set()
        self.has_lost_privileges = False

    def handlers(self) -> dict[str, Handler]:
        """Return the handlers by system call name. In each, `a` is the call's arguments."""
        at = self._caller.path_at
        return {
            "execve": lambda a: self._execute(at(AT_FDCWD, a[0]), a[1], a[2]),
            "execveat": lambda a: self._execute(at(a[0], a[1], True), a[2], a[3]),
            "exit_group": self._exit,
            "io_uring_setup": self._set_up_io_uring,
            **{name: partial(self._unobservable_call, name) for name in _UNOBSERVABLE_CALLS},
        }

    def _execute(self, path: str, argv: int, envp: int) -> None:
        """Record reads of a program and its chain of interpreters. `argv` and `envp` are addresses."""
        caller, scope = self._caller, self._caller.scope
        found = caller.lookup(trace.READ, path)
        if scope.role == trace.COMMAND and not scope.arguments and scope in caller.process.led_scopes:
            self._describe(scope, argv, envp)
        if not has_file_type(stat.S_IFREG, found.stamp) or not found.stamp[4] & 0o111:
            return
        for _ in range(_MAX_INTERPRETERS):
            if found.stamp not in self._headers:
                self._headers[found.stamp] = _read_header(found.path)
            header = self._headers[found.stamp]
            interpreter = header.interpreter and caller.lookup(
                trace.READ, caller.absolute(header.interpreter)
            )
            if not (interpreter and header.is_script):
                break
            found = interpreter
        caller.process.has_unknown_image = header.machine != self._machine
        if not caller.process.has_unknown_image:
            self._start_program(found, argv, envp)

    def _start_program(self, found: ResolvedPath, argv: int, envp: int) -> None:
        """Note which program the process now runs, and open a scope if that program has a role."""
        caller, process = self._caller, self._caller.process
        if found.stamp[4] & (stat.S_ISUID | stat.S_ISGID) and os.geteuid():
            self.has_lost_privileges = True  # The filter needs `no_new_privs`, which disables these bits.
        process.program = program = classify_program(found.path.rpartition("/")[2])
        process.listed, process.is_guarded = set(), False
        # A driver that executes a program ends its scope, as Make does once it has remade its makefiles.
        if caller.scope.role in trace.DRIVERS:
            caller.scope.status = 0
            process.led_scopes = [scope for scope in process.led_scopes if scope is not caller.scope]
            process.scope = caller.scope = caller.scope.parent or caller.scope
        if program.name == "ccache":
            for name, _, value in (each.partition("=") for each in caller.strings(envp)):
                if name in ("CCACHE_DIR", "CCACHE_TEMPDIR") and value:
                    self.caches.add(os.path.realpath(caller.absolute(value)))
        if program.role in trace.DRIVERS or (program.role and self._is_script_step()):
            caller.scope = self._processes.open_scope(process, program.role)
            self._describe(caller.scope, argv, envp)
            # The first access of such a scope is to its program.
            caller.record(trace.READ, found.path, found.stamp)

    def _is_script_step(self) -> bool:
        """Return whether the compiler being started is a build step of its own, in a plain script.

        A compiler that reads a pipe is not, because it depends on whatever feeds the pipe.
        """
        caller = self._caller
        return caller.scope.role == trace.JOB and os.readlink(f"/proc/{caller.thread}/fd/0") == os.devnull

    def _describe(self, scope: OpenScope, argv: int, envp: int) -> None:
        """Store the command's working directory, arguments and, under Make, environment in its scope."""
        caller = self._caller
        scope.cwd, scope.arguments = caller.descriptor_path(), caller.strings(argv)
        if scope.role == trace.MAKE:
            scope.environment = caller.strings(envp)
        elif scope.parent and scope.parent.role == trace.MAKE:
            inherited = set(scope.parent.environment)
            scope.environment = [variable for variable in caller.strings(envp) if variable not in inherited]

    def _exit(self, arguments: Arguments) -> None:
        process = self._caller.process
        process.has_exited = True
        for scope in process.led_scopes:
            scope.status = arguments[0] & 0xFF
        if process.has_unknown_image:  # Depend on the interpreter that binfmt_misc chose.
            with suppress(PermissionError):
                self._caller.lookup(trace.READ, f"/proc/{self._caller.thread}/exe")

    def _set_up_io_uring(self, arguments: Arguments) -> int | None:
        if self._caller.process.program.name in ("cmake", "node"):
            # Their libuv tries io_uring, and falls back on plain calls where it is missing.
            return errno.ENOSYS
        self._caller.record_unobserved("used io_uring")
        return None

    def _unobservable_call(self, name: str, arguments: Arguments) -> None:
        self._caller.record_unobserved(f"called {name}")
