"""The thread whose call is being held: reads its arguments, and records accesses in its scope."""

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
# It returns an errno with which the call is to fail, or else None.
Handler = Callable[[Arguments], int | None]


class Caller:
    """A method raises `FileNotFoundError` where the call itself is going to fail, or its process is gone."""

    thread: int
    process: Process
    scope: OpenScope
    table: AccessTable

    def __init__(self, cache: CallCache) -> None:
        self.memory = Memory()
        self._cache = cache
        # A handler sets it if the call only looks.
        self.result: CallResult | None = None
        # The address of the call's path, and the path, if that has been read already.
        self.known_path = 0, b""

    def read(self, address: int, size: int) -> bytes:
        return self.memory.read(self.thread, address, size)

    def strings(self, address: int) -> list[str]:
        return self.memory.strings(self.thread, address)

    def descriptor_path(self, descriptor: int = AT_FDCWD) -> str:
        descriptor &= 0xFFFFFFFF
        place = "cwd" if descriptor == AT_FDCWD & 0xFFFFFFFF else f"fd/{descriptor}"
        path = os.readlink(f"/proc/{self.thread}/{place}")
        if not path.startswith("/"):  # A pipe or a socket.
            raise FileNotFoundError
        return path

    def absolute(self, path: str, directory: int = AT_FDCWD) -> str:
        return path if path[:1] == "/" else f"{self.descriptor_path(directory)}/{path}"

    def path_at(self, directory: int, address: int, may_be_empty: bool = False) -> str:
        """Return the absolute path that two arguments name."""
        known = self.known_path[1] if self.known_path[0] == address else b""
        if path := os.fsdecode(known or self.memory.string(self.thread, address)):
            return self.absolute(path, directory)
        if not may_be_empty:
            raise FileNotFoundError
        return self.descriptor_path(directory)

    def resolve(self, path: str, follow: bool) -> ResolvedPath:
        """Record only the links on the way."""
        found = self.table.resolve(self.thread, path, follow)
        self.scope.accesses.extend(found.indices)
        return found

    def lookup(self, operation: str, path: str, follow: bool = True) -> ResolvedPath:
        """Record an access that changes nothing."""
        call = operation, follow, path, self.process.program.checks_destination
        if (found := self._cache.get_lookup(call)) is None:
            found = self.table.resolve(self.thread, path, follow)
            self.table.record_lookup(operation, found, call[3])
            if found.is_cacheable:
                self._cache.put_lookup(call, found)
        self.scope.accesses.extend(found.indices)
        return found

    def add(self, indices: Iterable[int]) -> None:
        self.scope.accesses.extend(indices)

    def record(self, operation: str, path: str, detail: Any, checks_destination: bool = False) -> None:
        self.add(self.table.record(operation, path, detail, checks_destination))

    def record_unobserved(self, action: str) -> None:
        """Record that the process did something after which its accesses cannot be followed."""
        self.add(self.table.add((trace.UNSEEN, f"it {action}", (), False)))
