"""Says what each watched system call does, in terms of accesses."""

import errno
import os
import stat
import struct
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from harness.deps.observer import trace
from harness.deps.observer.files import Files, Resolved
from harness.deps.observer.processes import OpenScope, Process, Processes
from harness.deps.observer.programs import Header, program_named, read_header
from harness.deps.observer.seccomp import Memory
from harness.deps.observer.sockets import Address, Sockets, is_system_service, parse_address
from harness.deps.observer.syscalls import AT_FDCWD, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW, Architecture
from harness.deps.observer.trace import is_a, stamp_of

Arguments = Sequence[int]
# It returns an errno with which the call is to fail, or else None.
Handler = Callable[[Arguments], int | None]

_STATX_SIZE_OR_TIMES = 0x200 | 0xE0
_RENAME_NOREPLACE, _RENAME_EXCHANGE = 1, 2
_MAX_INTERPRETERS = 5
_MMSGHDR_SIZE = 64
# Before Python lists a directory on `sys.path`, zipimport, the path hook and the finder each `stat` it.
_STATS_BEFORE_IMPORT = 3
_NO_STAT = ("", ())
# For the commonest calls, the arguments that hold the path and the flags.
_REPEATABLE = {
    "openat": (1, 2),
    "newfstatat": (1, 3),
    "readlink": (0, 2),
    "readlinkat": (1, 3),
    "access": (0, 1),
    "faccessat": (1, 2),
}


class Calls:
    """Handles one call at a time, on behalf of the process that `take` was given."""

    process: Process
    scope: OpenScope

    def __init__(self, architecture: Architecture, processes: Processes, private: str) -> None:
        self._architecture, self._processes, self._private = architecture, processes, private
        self._memory = Memory()
        self._headers: dict[trace.Stamp, Header] = {}
        self._thread = 0
        self._loading: Sequence[trace.Access] = ()
        by_name = self._by_name()
        self._handlers = {number: by_name.get(name) for name, number in architecture.numbers.items()}
        self._audit = architecture.audit
        numbers = architecture.numbers
        self._repeatable = {numbers[name]: places for name, places in _REPEATABLE.items() if name in numbers}
        # What the current call found, if any program that repeats the call learns just that.
        self._plain_look: Resolved | None = None
        self.begin_job()

    def begin_job(self) -> None:
        self._files, self._sockets = Files(self._private), Sockets()
        for access in self._loading:
            self._processes.scopes[0].accesses.extend(self._files.add(access))
        self._caches: set[str] = set()
        self._lost_privileges = False
        # To a program that trusts time stamps, these seem to be missing until the job writes them.
        self.hidden: Collection[str] = ()

    def end_job(self) -> tuple[Any, ...]:
        """Return the fields of a `Trace`."""
        for address, scope in self._sockets.never_answered():
            scope.accesses.extend(self._files.record(trace.NETWORK, address.text, ()))
        interruptions = (
            self._processes.mark_interrupted() + trace.TOO_MANY_INTERRUPTIONS * self._lost_privileges
        )
        scopes = [scope.closed() for scope in self._processes.scopes]
        return self._files.accesses, scopes, interruptions, sorted(self._caches)

    def take(self, thread: int, number: int, architecture: int, arguments: Arguments) -> int | None:
        self._thread, self.scope = thread, self._processes.scopes[0]
        try:
            self.process = process = self._processes.of(thread)
            if process.scope is None:
                return None
            self.scope, process.may_block = process.scope, False
            if architecture == self._audit and (handler := self._handlers.get(number)):
                if not (places := self._repeatable.get(number)):
                    return handler(arguments)
                # Nine calls in ten repeat a look at an absolute path, as each compiler's at the same headers.
                path = self._memory.short_string(thread, arguments[places[0]])
                call = number, arguments[places[1]], path, process.program.checks_destination
                if found := self._files.known.get(call):
                    process.scope.accesses.extend(found.indices)
                    process.last_stat = _NO_STAT
                    return None
                self._plain_look = None
                refusal = handler(arguments)
                if self._plain_look and path.startswith(b"/"):
                    self._files.remember(call, self._plain_look)
                return refusal
            self._unseen("ran a program for another architecture")
        except (FileNotFoundError, ProcessLookupError):
            pass  # The process was killed meanwhile, or the call has a bad descriptor.
        except PermissionError:
            self._unseen("ran a process that cannot be inspected")
        except Exception as error:
            self._unseen(f"made a call that the observer could not follow ({error!r})")
        return None

    def _by_name(self) -> dict[str, Handler]:
        """In each, `a` is the call's arguments."""
        here, look, stat_, change = AT_FDCWD, self._look, self._stat, self._change

        def follows(flags: int) -> bool:
            return not flags & AT_SYMLINK_NOFOLLOW

        unseen = ("mount", "move_mount", "chroot", "pivot_root", "setns", "open_by_handle_at")
        return {name: partial(self._unseen, f"called {name}") for name in unseen} | {
            "open": lambda a: self._open(here, a[0], a[1]),
            "openat": lambda a: self._open(a[0], a[1], a[2]),
            "openat2": lambda a: self._open(a[0], a[1], self._integer(a[2])),
            "creat": lambda a: self._open(here, a[0], os.O_WRONLY | os.O_CREAT | os.O_TRUNC),
            "stat": lambda a: stat_(here, a[0], True),
            "lstat": lambda a: stat_(here, a[0], False),
            "newfstatat": lambda a: stat_(a[0], a[1], follows(a[3])),
            "statx": lambda a: stat_(a[0], a[1], follows(a[2]), bool(a[3] & _STATX_SIZE_OR_TIMES)),
            "access": lambda a: self._access(here, a[0], a[1], True),
            "faccessat": lambda a: self._access(a[0], a[1], a[2], True),
            "faccessat2": lambda a: self._access(a[0], a[1], a[2], follows(a[3])),
            "readlink": lambda a: self._probe(here, a[0], False),
            "readlinkat": lambda a: self._probe(a[0], a[1], False),
            "statfs": lambda a: self._probe(here, a[0], True),
            "chdir": lambda a: self._probe(here, a[0], True),
            "getdents": self._list,
            "getdents64": self._list,
            "execve": lambda a: self._execute(look(trace.READ, here, a[0], True), a[1], a[2]),
            "execveat": lambda a: self._execute(look(trace.READ, a[0], a[1], True, True), a[2], a[3]),
            "exit_group": self._exit,
            "truncate": lambda a: change(trace.ALTER if a[1] else trace.REPLACE, here, a[0], True),
            "rename": lambda a: self._rename(here, a[0], here, a[1], 0),
            "renameat": lambda a: self._rename(a[0], a[1], a[2], a[3], 0),
            "renameat2": lambda a: self._rename(a[0], a[1], a[2], a[3], a[4]),
            "link": lambda a: self._link(here, a[0], here, a[1], 0),
            "linkat": lambda a: self._link(a[0], a[1], a[2], a[3], a[4]),
            "symlink": lambda a: self._create(trace.REPLACE, here, a[1], True),
            "symlinkat": lambda a: self._create(trace.REPLACE, a[1], a[2], True),
            "mkdir": lambda a: self._create(trace.MKDIR, here, a[0]),
            "mkdirat": lambda a: self._create(trace.MKDIR, a[0], a[1]),
            "mknod": lambda a: self._create(trace.REPLACE, here, a[0]),
            "mknodat": lambda a: self._create(trace.REPLACE, a[0], a[1]),
            "rmdir": lambda a: change(trace.REMOVE, here, a[0], False),
            "unlink": lambda a: change(trace.REMOVE, here, a[0], False),
            "unlinkat": lambda a: change(trace.REMOVE, a[0], a[1], False),
            **dict.fromkeys(("chmod", "chown", "utime", "utimes"), lambda a: self._retouch(here, a[0], 0)),
            "lchown": lambda a: self._retouch(here, a[0], AT_SYMLINK_NOFOLLOW),
            **dict.fromkeys(("fchmodat", "futimesat"), lambda a: self._retouch(a[0], a[1], 0)),
            **dict.fromkeys(("fchmodat2", "utimensat"), lambda a: self._retouch(a[0], a[1], a[3])),
            "fchownat": lambda a: self._retouch(a[0], a[1], a[4]),
            "connect": lambda a: self._connect(a[1], a[2]),
            "sendto": lambda a: self._connect(a[4], a[5]),
            "sendmsg": lambda a: self._send_messages(a[1], 1),
            "sendmmsg": lambda a: self._send_messages(a[1], a[2] & 0x7FF),
            "bind": self._bind,
            "listen": lambda a: self._sockets.bind(self._thread, a[0], None, self.scope),
            "io_uring_setup": self._set_up_io_uring,
        }

    def _integer(self, address: int) -> int:
        return int.from_bytes(self._memory.read(self._thread, address, 8), "little")

    def _path_of(self, descriptor: int) -> str:
        descriptor &= 0xFFFFFFFF
        place = "cwd" if descriptor == AT_FDCWD & 0xFFFFFFFF else f"fd/{descriptor}"
        path = os.readlink(f"/proc/{self._thread}/{place}")
        if not path.startswith("/"):  # A pipe or a socket.
            raise FileNotFoundError
        return path

    def _absolute(self, directory: int, address: int, may_be_empty: bool = False) -> str:
        path = os.fsdecode(self._memory.string(self._thread, address))
        if not path:
            if not may_be_empty:
                raise FileNotFoundError
            return self._path_of(directory)
        return path if path[0] == "/" else f"{self._path_of(directory)}/{path}"

    def _resolve(self, directory: int, address: int, follow: bool, may_be_empty: bool = False) -> Resolved:
        found = self._files.resolve(self._thread, self._absolute(directory, address, may_be_empty), follow)
        self.scope.accesses.extend(found.indices)
        return found

    def _look(
        self, operation: str, directory: int, address: int, follow: bool, may_be_empty: bool = False
    ) -> Resolved:
        return self._look_at(operation, self._absolute(directory, address, may_be_empty), follow)

    def _look_at(self, operation: str, path: str, follow: bool = True) -> Resolved:
        """Nearly every call comes here."""
        files = self._files
        call = operation, path, follow, self.process.program.checks_destination
        if (found := files.known.get(call)) is None:
            found = files.resolve(self._thread, path, follow)
            files.look(operation, found, call[3])
            files.remember(call, found)
        self.scope.accesses.extend(found.indices)
        return found

    def _probe(self, directory: int, address: int, follow: bool) -> None:
        self._plain_look = self._look(trace.TYPE, directory, address, follow)

    def _access(self, directory: int, address: int, mode: int, follow: bool) -> None:
        self.process.last_stat = _NO_STAT
        found = self._look(trace.PERMISSIONS if mode & 7 else trace.TYPE, directory, address, follow)
        if found.path != trace.END_OF_LOADING:
            self._plain_look = found
        else:
            self._loading = self._files.accesses
            self._processes.begin_job()
            self.begin_job()

    def _stat(self, directory: int, address: int, follow: bool, wants_size: bool = True) -> int | None:
        process = self.process
        program, (last_path, last_stamp) = process.program, process.last_stat
        found = self._look(program.stat if wants_size else trace.PERMISSIONS, directory, address, follow)
        process.repeats = process.repeats + 1 if found.path == last_path else 1
        process.last_stat = found.path, found.stamp
        self._plain_look = None if found.stamp else found
        if (
            found.path in self.hidden
            and program.trusts_time_stamps
            and not self._files.has_changed(found.path)
        ):
            return errno.ENOENT
        if wants_size and program.stat != trace.TIME and is_a(stat.S_IFREG, found.stamp):
            if found.path != last_path and is_a(stat.S_IFREG, last_stamp):
                self._record(trace.COMPARE, found.path, (found.stamp, last_path, last_stamp))
            elif process.repeats > 1 and follow and program.name == "cmake":
                self._record(trace.STATUS, found.path, found.stamp, True)
        return None

    def _record(self, operation: str, path: str, detail: Any = (), checks_destination: bool = False) -> None:
        self.scope.accesses.extend(self._files.record(operation, path, detail, checks_destination))

    def _open(self, directory: int, address: int, flags: int) -> int | None:
        follow = not flags & os.O_NOFOLLOW
        if flags & (os.O_PATH | os.O_DIRECTORY):  # O_TMPFILE includes O_DIRECTORY.
            self._look(trace.STATUS, directory, address, follow)
            return None
        if flags & os.O_CREAT and flags & os.O_EXCL:
            self._create(trace.REPLACE, directory, address)
            return None
        self.process.last_stat = _NO_STAT
        writes = flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC)
        found = (
            self._resolve(directory, address, follow)
            if writes
            else self._look(trace.READ, directory, address, follow)
        )
        if found.stamp and not stat.S_ISREG(found.stamp[4]):
            if stat.S_IFMT(found.stamp[4]) in (stat.S_IFCHR, stat.S_IFBLK, stat.S_IFIFO):
                self.process.may_block = stat.S_ISFIFO(found.stamp[4])
                self.scope.accesses.extend(self._files.open_special(found))
        elif writes:
            self._open_for_writing(found, flags)
        elif found.stamp and found.path.endswith(".pyc"):
            return self._open_bytecode(found)
        else:
            self._plain_look = found
        return None

    def _open_for_writing(self, found: Resolved, flags: int) -> None:
        checks_destination = self.process.program.checks_destination
        if not flags & os.O_CREAT:
            self._record(trace.TYPE, found.path, found.stamp, checks_destination)
            if not found.stamp:
                return
        if found.stamp and not flags & (os.O_TRUNC | os.O_WRONLY):
            self._record(trace.READ, found.path, found.stamp, checks_destination)
        operation = trace.REPLACE if flags & os.O_TRUNC else trace.ALTER
        self.scope.accesses.extend(self._files.change(operation, found.path, found.stamp))
        if not found.stamp and not flags & (os.O_TRUNC | os.O_WRONLY):
            # It reads what it has just created. The next run would read what this one leaves.
            self._record(trace.READ, found.path, stamp_of(found.path), checks_destination)

    def _open_bytecode(self, found: Resolved) -> int | None:
        """Count it as a read of the source, which Python only `stat`s."""
        cache, _, name = found.path.rpartition("/")
        if not cache.endswith("/__pycache__"):
            return None
        source = self._look_at(trace.READ, f"{cache.removesuffix('__pycache__')}{name.partition('.')[0]}.py")
        # Python goes by size and mtime, and would run old code after an edit that kept both.
        is_stale = bool(source.stamp) and source.stamp[0] > found.stamp[1] and "/lib/python" not in cache
        return errno.ENOENT if is_stale and self.process.program.name == "python" else None

    def _list(self, arguments: Arguments) -> None:
        process, directory = self.process, self._path_of(arguments[0])
        # A listing takes at least two calls. Only the first is at the start.
        with open(f"/proc/{self._thread}/fdinfo/{arguments[0] & 0xFFFFFFFF}", "rb", buffering=0) as info:
            if not info.read(64).startswith(b"pos:\t0\n"):
                return
        is_import = (
            process.program.name == "python"
            and (process.last_stat[0], process.repeats) == (directory, _STATS_BEFORE_IMPORT)
            and directory not in process.listed
        )
        process.listed.add(directory)
        process.last_stat = _NO_STAT
        operation = trace.IMPORTS if is_import else trace.LIST
        self.scope.accesses.extend(
            self._files.listing(operation, directory, process.program.checks_destination)
        )

    def _change(self, operation: str, directory: int, address: int, follow: bool) -> None:
        found = self._resolve(directory, address, follow)
        self._record(trace.TYPE, found.path, found.stamp, True)
        if found.stamp:
            self.scope.accesses.extend(self._files.change(operation, found.path, found.stamp))

    def _retouch(self, directory: int, address: int, flags: int) -> None:
        self._change(trace.RETOUCH, directory, address, not flags & AT_SYMLINK_NOFOLLOW)

    def _create(self, operation: str, directory: int, address: int, is_link: bool = False) -> None:
        """For a call that fails if the path exists."""
        path = self._absolute(directory, address).rstrip("/") or "/"
        found = self._files.resolve(self._thread, path, False)
        if found.stamp:
            self._files.look(trace.TYPE, found, True)
        else:
            found.indices += self._files.change(operation, found.path, (), is_link)
        self.scope.accesses.extend(found.indices)

    def _rename(self, old_directory: int, old: int, new_directory: int, new: int, flags: int) -> None:
        source, target = self._resolve(old_directory, old, False), self._resolve(new_directory, new, False)
        if flags & _RENAME_EXCHANGE:
            self.scope.accesses.extend(self._files.move(target, source, True))
        self._move(source, target, bool(flags & _RENAME_NOREPLACE), bool(flags & _RENAME_EXCHANGE))

    def _link(self, old_directory: int, old: int, new_directory: int, new: int, flags: int) -> None:
        source = self._resolve(old_directory, old, bool(flags & AT_SYMLINK_FOLLOW), True)
        target = self._resolve(new_directory, new, False)
        if source.path.endswith(" (deleted)"):  # It was opened with O_TMPFILE.
            self._create(trace.REPLACE, new_directory, new)
        else:
            self._move(source, target, True, True)

    def _move(self, source: Resolved, target: Resolved, is_exclusive: bool, keeps_source: bool) -> None:
        if not source.stamp or (is_exclusive and target.stamp):
            for found in (source, target):
                self._record(trace.TYPE, found.path, found.stamp, found is target)
        else:
            self.scope.accesses.extend(self._files.move(source, target, keeps_source))

    def _execute(self, found: Resolved, argv: int, envp: int) -> None:
        process = self.process
        if self.scope.role == trace.COMMAND and not self.scope.arguments and self.scope in process.leads:
            self._describe(self.scope, argv, envp)
        if not is_a(stat.S_IFREG, found.stamp) or not found.stamp[4] & 0o111:
            return
        for _ in range(_MAX_INTERPRETERS):
            if found.stamp not in self._headers:
                self._headers[found.stamp] = read_header(found.path) if found.stamp else Header()
            header = self._headers[found.stamp]
            if not header.interpreter:
                break
            is_absolute = header.interpreter.startswith("/")
            path = header.interpreter if is_absolute else f"{self._path_of(AT_FDCWD)}/{header.interpreter}"
            interpreter = self._look_at(trace.READ, path)
            if not header.is_script:
                break
            found = interpreter
        process.has_unknown_image = header.machine != self._architecture.elf_machine
        if not process.has_unknown_image:
            self._start_program(found, argv, envp)

    def _start_program(self, found: Resolved, argv: int, envp: int) -> None:
        process = self.process
        if found.stamp[4] & (stat.S_ISUID | stat.S_ISGID) and os.geteuid():
            # Under a filter, it does not get its privileges.
            self._unseen(f"ran the set-user-ID program {found.path}")
            self._lost_privileges = True
        process.program = program = program_named(found.path.rpartition("/")[2])
        process.listed, process.is_guarded = set(), False
        if self.scope.role in trace.DRIVERS:  # As Make does, once it has remade its makefiles.
            self.scope.status = 0
            process.leads = [scope for scope in process.leads if scope is not self.scope]
            process.scope = self.scope = self.scope.parent or self.scope
        if program.name == "ccache":
            for name, _, value in (each.partition("=") for each in self._memory.strings(self._thread, envp)):
                if name in ("CCACHE_DIR", "CCACHE_TEMPDIR") and value:
                    self._caches.add(os.path.realpath(os.path.join(self._path_of(AT_FDCWD), value)))
        if program.role in trace.DRIVERS or (program.role and self._is_a_scripts_step()):
            self.scope = self._processes.open_scope(process, program.role)
            self._describe(self.scope, argv, envp)
            # It is the program of the new scope that was read.
            self._record(trace.READ, found.path, found.stamp)

    def _is_a_scripts_step(self) -> bool:
        """A compiler that reads a pipe depends on whatever feeds that."""
        return self.scope.role == trace.JOB and os.readlink(f"/proc/{self._thread}/fd/0") == os.devnull

    def _describe(self, scope: OpenScope, argv: int, envp: int) -> None:
        scope.cwd, scope.arguments = self._path_of(AT_FDCWD), self._memory.strings(self._thread, argv)
        if scope.role == trace.MAKE:
            scope.environment = self._memory.strings(self._thread, envp)
        elif scope.parent and scope.parent.role == trace.MAKE:
            inherited = set(scope.parent.environment)
            variables = self._memory.strings(self._thread, envp)
            scope.environment = [variable for variable in variables if variable not in inherited]

    def _exit(self, arguments: Arguments) -> None:
        self.process.has_exited = True
        for scope in self.process.leads:
            scope.status = arguments[0] & 0xFF
        if self.process.has_unknown_image:
            with suppress(PermissionError):
                self._look_at(trace.READ, f"/proc/{self._thread}/exe")

    def _address(self, pointer: int, size: int) -> Address | None:
        address = parse_address(self._memory.read(self._thread, pointer, min(size & 0xFFFFFFFF, 128)))
        if address and address.is_local and not address.port and not address.text.startswith("@"):
            path = address.text if address.text[0] == "/" else f"{self._path_of(AT_FDCWD)}/{address.text}"
            if is_system_service(path):
                return None
            return Address(self._look_at(trace.TYPE, path).path)
        return address

    def _bind(self, arguments: Arguments) -> None:
        address = self._address(arguments[1], arguments[2])
        if address and address.text.startswith("/"):
            if stamp_of(address.text):
                return
            self.scope.accesses.extend(self._files.change(trace.MKDIR, address.text, ()))
        self._sockets.bind(self._thread, arguments[0], address, self.scope)

    def _connect(self, pointer: int, size: int) -> None:
        address = self._address(pointer, size) if pointer else None
        if address is None or (address.text.startswith("/") and not stamp_of(address.text)):
            return
        self.process.may_block = True
        server = self._sockets.connect(self._thread, address, self.scope)
        if server is None:
            self.scope.accesses.extend(self._files.add((trace.NETWORK, address.text, (), False)))
        elif server is not self.scope and server.role == trace.COMMAND:
            server.role = trace.ORPHANS

    def _send_messages(self, pointer: int, count: int) -> None:
        for number in range(count):
            header = self._memory.read(self._thread, pointer + number * _MMSGHDR_SIZE, 12)
            if len(header) == 12:
                self._connect(*struct.unpack("QI", header))

    def _set_up_io_uring(self, arguments: Arguments) -> int | None:
        if self.process.program.name in ("cmake", "node"):
            # Their libuv tries it, and does the same work with plain calls where it is missing.
            return errno.ENOSYS
        self._unseen("used io_uring")
        return None

    def _unseen(self, deed: str, arguments: Arguments = ()) -> None:
        self.scope.accesses.extend(self._files.add((trace.UNSEEN, f"it {deed}", (), False)))
