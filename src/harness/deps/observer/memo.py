"""Remembers the outcome of calls that only look at a path, until the job changes that path.

Nine calls in ten repeat an earlier one, as each compiler's look at the same headers does.
"""

from collections import defaultdict
from typing import TYPE_CHECKING

from harness.deps.observer.trace import Stamp

if TYPE_CHECKING:
    from harness.deps.observer.accelerator import Accelerator

# A system call's number, its flags, its absolute path, and whether the program checks its destinations.
Repeat = tuple[int, int, bytes, bool]
# The same for an operation that is already decoded, with whether it follows links in the place of flags.
Look = tuple[str, bool, str, bool]


class Resolved:
    """A path with its links followed. `indices` are the accesses that looking at it made."""

    __slots__ = ("indices", "is_stable", "path", "stamp")

    def __init__(self, path: str, stamp: Stamp, indices: tuple[int, ...], is_stable: bool) -> None:
        self.path, self.stamp, self.indices = path, stamp, indices
        # It may be remembered. One that goes through /proc means another thing to each process.
        self.is_stable = is_stable


class Memo:
    def __init__(self) -> None:
        self._known: dict[Repeat | Look, Resolved] = {}
        self._by_path: dict[str, list[Repeat | Look]] = defaultdict(list)
        self.accelerator: Accelerator | None = None
        self.get = self._known.get

    def remember(self, call: Repeat | Look, found: Resolved) -> None:
        self._known[call] = found
        self._by_path[found.path].append(call)

    def forget(self, path: str) -> None:
        for call in self._by_path.pop(path, ()):
            self._known.pop(call, None)
            if self.accelerator and isinstance(call[0], int):
                self.accelerator.forget(call)

    def clear(self) -> None:
        self._known.clear()
        self._by_path.clear()
        if self.accelerator:
            self.accelerator.forget_calls()
