"""Caches the results of read-only calls on a path, until the job changes that path.

Nine calls in ten repeat an earlier one, as when each compiler of a build searches for the same headers. There
are two levels. A raw call is keyed by its undecoded arguments, so a hit skips the handler, and the fast path
can answer it in C. A lookup is keyed by the decoded operation and absolute path, so it also serves calls with
relative paths.
"""

from collections import defaultdict
from typing import NamedTuple

from harness.deps.observer.fast_path import FastPath, RawCall
from harness.deps.observer.trace import Stamp

# A decoded call: its operation, whether it follows links, its absolute path, and `checks_destination`.
Lookup = tuple[str, bool, str, bool]


class ResolvedPath:
    """A path with its symbolic links resolved, and its stamp.

    `indices` are the accesses that resolving and examining it made, as indices into the `AccessTable`.
    """

    __slots__ = ("indices", "is_cacheable", "path", "stamp")

    def __init__(self, path: str, stamp: Stamp, indices: tuple[int, ...], is_cacheable: bool) -> None:
        self.path, self.stamp, self.indices = path, stamp, indices
        # False if resolving it again may give another result. A path through /proc differs by process.
        self.is_cacheable = is_cacheable


class CallResult(NamedTuple):
    """The result of a read-only call. It holds for any program of the same `lookup_class`."""

    found: ResolvedPath
    # For a `stat`, whether it follows links. Otherwise None.
    follows: bool | None = None


class CallCache:
    """The cached lookups and raw calls of the current job. Invalidation also reaches the fast path."""

    def __init__(self) -> None:
        self._lookups: dict[Lookup, ResolvedPath] = {}
        self._calls: dict[RawCall, CallResult] = {}
        self._by_path: dict[str, list[RawCall | Lookup]] = defaultdict(list)
        # Set once the job has made enough calls for the fast path to pay.
        self.fast_path: FastPath[CallResult] | None = None
        # The dictionaries' own methods, which saves a Python frame on every watched call.
        self.get_lookup, self.get_call = self._lookups.get, self._calls.get

    def put_lookup(self, call: Lookup, found: ResolvedPath) -> None:
        self._lookups[call] = found
        self._by_path[found.path].append(call)

    def put_call(self, call: RawCall, result: CallResult) -> None:
        self._calls[call] = result
        self._by_path[result.found.path].append(call)

    def invalidate(self, path: str) -> None:
        """Drop every entry that resolved to this path."""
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
