"""The thread whose system call is being held, as the call's handler sees it."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from harness.deps.observer import trace
from harness.deps.observer.accesses import AccessTable
from harness.deps.observer.call_cache import CallCache, CallResult, ResolvedPath
from harness.deps.observer.processes import OpenScope, Process
from harness.deps.observer.seccomp import Memory
from harness.deps.observer.syscalls import AT_FDCWD

Arguments = Sequence[int]
# A handler records a call. It returns an errno to make the call fail, or None to let it continue.
Handler = Callable[[Arguments], int | None]


class Caller:
    """Reads the held call's arguments, and records accesses in the calling process's scope.

    One object serves all calls: `JobRecorder` sets its attributes before each. A method raises
    `FileNotFoundError` if the call itself is going to fail, or if the process is gone.
    """

    thread: int
    process: Process
    scope: OpenScope
    table: AccessTable

    def __init__(self, cache: CallCache) -> None:
        self.memory = Memory()
        self._cache = cache
        # A handler sets this if the call is read-only, so that the result can be cached.
        self.result: CallResult | None = None
        # The address and bytes of the call's path, if they have been read already.
        self.known_path = 0, b""

    def read(self, address: int, size: int) -> bytes:
        """Return bytes of the caller's memory, or none if the address is bad."""
        return self.memory.read(self.thread, address, size)

    def strings(self, address: int) -> list[str]:
        """Return a null-terminated array of strings, such as `argv`, from the caller's memory."""
        return self.memory.strings(self.thread, address)

    def descriptor_path(self, descriptor: int = AT_FDCWD) -> str:
        """Return the path of one of the caller's file descriptors, or by default its working directory."""
        descriptor &= 0xFFFFFFFF  # It is a C `int`, in a 64-bit register.
        place = "cwd" if descriptor == AT_FDCWD & 0xFFFFFFFF else f"fd/{descriptor}"
        path = os.readlink(f"/proc/{self.thread}/{place}")
        if not path.startswith("/"):  # A pipe or a socket.
            raise FileNotFoundError
        return path

    def absolute(self, path: str, directory: int = AT_FDCWD) -> str:
        """Return the path made absolute, relative to the caller's `directory` descriptor."""
        return path if path[:1] == "/" else f"{self.descriptor_path(directory)}/{path}"

    def path_at(self, directory: int, address: int, may_be_empty: bool = False) -> str:
        """Return the absolute path that a directory descriptor and a string's address name, as in `openat`.

        With `may_be_empty`, an empty string names the descriptor's own file.
        """
        known = self.known_path[1] if self.known_path[0] == address else b""
        if path := os.fsdecode(known or self.memory.string(self.thread, address)):
            return self.absolute(path, directory)
        if not may_be_empty:
            raise FileNotFoundError
        return self.descriptor_path(directory)

    def resolve(self, path: str, follow: bool) -> ResolvedPath:
        """Resolve an absolute path, recording the links on the way but no access to the path itself."""
        found = self.table.resolve(self.thread, path, follow)
        self.scope.accesses.extend(found.indices)
        return found

    def lookup(self, operation: str, path: str, follow: bool = True) -> ResolvedPath:
        """Resolve an absolute path, and record a read-only access to it."""
        call = operation, follow, path, self.process.program.checks_destination
        if (found := self._cache.get_lookup(call)) is None:
            found = self.table.resolve(self.thread, path, follow)
            self.table.record_lookup(operation, found, call[3])
            if found.is_cacheable:
                self._cache.put_lookup(call, found)
        self.scope.accesses.extend(found.indices)
        return found

    def add(self, indices: Iterable[int]) -> None:
        """Add accesses that are already in the table to the caller's scope."""
        self.scope.accesses.extend(indices)

    def record(self, operation: str, path: str, detail: Any, checks_destination: bool = False) -> None:
        """Record an access to a path that is already resolved."""
        self.add(self.table.record(operation, path, detail, checks_destination))

    def record_unobserved(self, action: str) -> None:
        """Record that the process did something that the observer cannot follow, such as `called mount`."""
        self.add(self.table.add((trace.UNOBSERVED, f"it {action}", (), False)))
