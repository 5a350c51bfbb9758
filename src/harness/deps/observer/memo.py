"""Remembers the outcome of calls that only look at a path, until the job changes that path.

Nine calls in ten repeat an earlier one, as each compiler's look at the same headers does.
"""

from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

from harness.deps.observer.trace import Stamp

if TYPE_CHECKING:
    from harness.deps.observer.accelerator import Accelerator

# A system call's number, its flags, its absolute path, and the `sort` of the program.
Repeat = tuple[int, int, bytes, int]
# An operation that is already decoded, whether it follows links, its path, and `checks_destination`.
Look = tuple[str, bool, str, bool]


class Resolved:
    """A path with its links followed. `indices` are the accesses that looking at it made."""

    __slots__ = ("indices", "is_stable", "path", "stamp")

    def __init__(self, path: str, stamp: Stamp, indices: tuple[int, ...], is_stable: bool) -> None:
        self.path, self.stamp, self.indices = path, stamp, indices
        # It may be remembered. One that goes through /proc means another thing to each process.
        self.is_stable = is_stable


class Answer(NamedTuple):
    """What a call that only looks came to. Any program of the same sort that repeats it learns just that."""

    found: Resolved
    # For a `stat`, whether it follows links. Otherwise None.
    follows: bool | None = None


class Memo:
    def __init__(self) -> None:
        self._looks: dict[Look, Resolved] = {}
        self._repeats: dict[Repeat, Answer] = {}
        self._by_path: dict[str, list[Repeat | Look]] = defaultdict(list)
        self.accelerator: Accelerator | None = None
        self.look, self.repeat = self._looks.get, self._repeats.get

    def remember_look(self, call: Look, found: Resolved) -> None:
        self._looks[call] = found
        self._by_path[found.path].append(call)

    def remember_repeat(self, call: Repeat, answer: Answer) -> None:
        self._repeats[call] = answer
        self._by_path[answer.found.path].append(call)

    def forget(self, path: str) -> None:
        for call in self._by_path.pop(path, ()):
            if isinstance(call[0], str):
                self._looks.pop(call, None)
            elif self._repeats.pop(call, None) and self.accelerator:
                self.accelerator.forget(call)

    def clear(self) -> None:
        self._looks.clear()
        self._repeats.clear()
        self._by_path.clear()
        if self.accelerator:
            self.accelerator.forget_calls()
