"""The thread whose call is being held: reads its arguments, and records accesses in its scope."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from harness.deps.observer import trace
from harness.deps.observer.files import Files
from harness.deps.observer.memo import Answer, Memo, Resolved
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
    files: Files

    def __init__(self, memo: Memo) -> None:
        self.memory = Memory()
        self._memo = memo
        # A handler sets it if the call only looks.
        self.answer: Answer | None = None
        # The address of the call's path, and the path, if that has been read already.
        self.known_path = 0, b""

    def read(self, address: int, size: int) -> bytes:
        return self.memory.read(self.thread, address, size)

    def strings(self, address: int) -> list[str]:
        return self.memory.strings(self.thread, address)

    def path_of(self, descriptor: int = AT_FDCWD) -> str:
        descriptor &= 0xFFFFFFFF
        place = "cwd" if descriptor == AT_FDCWD & 0xFFFFFFFF else f"fd/{descriptor}"
        path = os.readlink(f"/proc/{self.thread}/{place}")
        if not path.startswith("/"):  # A pipe or a socket.
            raise FileNotFoundError
        return path

    def absolute(self, path: str, directory: int = AT_FDCWD) -> str:
        return path if path[:1] == "/" else f"{self.path_of(directory)}/{path}"

    def path_at(self, directory: int, address: int, may_be_empty: bool = False) -> str:
        """Return the absolute path that two arguments name."""
        is_known = self.known_path[0] == address and self.known_path[1]
        if path := os.fsdecode(is_known or self.memory.string(self.thread, address)):
            return self.absolute(path, directory)
        if not may_be_empty:
            raise FileNotFoundError
        return self.path_of(directory)

    def resolve(self, path: str, follow: bool) -> Resolved:
        """Record only the links on the way."""
        found = self.files.resolve(self.thread, path, follow)
        self.scope.accesses.extend(found.indices)
        return found

    def look(self, operation: str, path: str, follow: bool = True) -> Resolved:
        """Record an access that changes nothing."""
        call = operation, follow, path, self.process.program.checks_destination
        if (found := self._memo.look(call)) is None:
            found = self.files.resolve(self.thread, path, follow)
            self.files.look(operation, found, call[3])
            if found.is_stable:
                self._memo.remember_look(call, found)
        self.scope.accesses.extend(found.indices)
        return found

    def add(self, indices: Iterable[int]) -> None:
        self.scope.accesses.extend(indices)

    def record(self, operation: str, path: str, detail: Any, checks_destination: bool = False) -> None:
        self.add(self.files.record(operation, path, detail, checks_destination))

    def lose_sight(self, deed: str) -> None:
        """Record that the process did something after which its accesses cannot be followed."""
        self.add(self.files.add((trace.UNSEEN, f"it {deed}", (), False)))
