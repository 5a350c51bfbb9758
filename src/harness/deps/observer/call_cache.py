"""Remembers the outcome of calls that only look at a path, until the job changes that path.

Nine calls in ten repeat an earlier one, as each compiler's look at the same headers does.
"""

from collections import defaultdict
from typing import NamedTuple

from harness.deps.observer.accelerator import FastPath, RawCall
from harness.deps.observer.trace import Stamp

# An operation that is already decoded, whether it follows links, its path, and `checks_destination`.
Lookup = tuple[str, bool, str, bool]


class ResolvedPath:
    """A path with its links followed. `indices` are the accesses that looking at it made."""

    __slots__ = ("indices", "is_cacheable", "path", "stamp")

    def __init__(self, path: str, stamp: Stamp, indices: tuple[int, ...], is_cacheable: bool) -> None:
        self.path, self.stamp, self.indices = path, stamp, indices
        # It may be remembered. One that goes through /proc means another thing to each process.
        self.is_cacheable = is_cacheable


class CallResult(NamedTuple):
    """What a call that only looks came to. Any program of the same sort that repeats it learns just that."""

    found: ResolvedPath
    # For a `stat`, whether it follows links. Otherwise None.
    follows: bool | None = None


class CallCache:
    def __init__(self) -> None:
        self._lookups: dict[Lookup, ResolvedPath] = {}
        self._calls: dict[RawCall, CallResult] = {}
        self._by_path: dict[str, list[RawCall | Lookup]] = defaultdict(list)
        self.fast_path: FastPath[CallResult] | None = None
        self.get_lookup, self.get_call = self._lookups.get, self._calls.get

    def put_lookup(self, call: Lookup, found: ResolvedPath) -> None:
        self._lookups[call] = found
        self._by_path[found.path].append(call)

    def put_call(self, call: RawCall, result: CallResult) -> None:
        self._calls[call] = result
        self._by_path[result.found.path].append(call)

    def invalidate(self, path: str) -> None:
        for call in self._by_path.pop(path, ()):
            if isinstance(call[0], str):
                self._lookups.pop(call, None)
            elif self._calls.pop(call, None) and self.fast_path:
                self.fast_path.remove(call)

    def clear(self) -> None:
        self._lookups.clear()
        self._calls.clear()
        self._by_path.clear()
        if self.fast_path:
            self.fast_path.clear_calls()
