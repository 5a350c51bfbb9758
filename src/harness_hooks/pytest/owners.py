"""Tracks which owner the process is working for at each moment, and which owner uses which.

An owner is a unit of work that accesses are attributed to. Its name is one of these, or a constant below:

| Name            | Stands for                                                              |
|-----------------|-------------------------------------------------------------------------|
| `file PATH`     | a test file. It does no work itself, and uses all that it depends on    |
| `collect PATH`  | the collection of a file                                                |
| `run PATH`      | the tests of a file, with the fixtures that are not shared              |
| `fixture NAME`  | the set-up and teardown of a shared fixture                             |
| `conftest PATH` | the loading of a conftest.py                                            |
| `module NAME`   | the import of one of the project's modules                              |
| `data OWNER`    | what that owner read, except Python source files                        |
| `COMMON`        | pytest itself, and the import of installed modules. Every file uses it  |
| `LISTING`       | pytest's search for plug-ins and tests                                  |
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable

from harness_hooks.channel import COMMON, Channel
from harness_hooks.reachability import reachable

# All the shared libraries in the process. Only the first owner to need one is seen to open it.
LIBRARIES = "libraries"
# The variables of native code. They cannot be inspected, so they may hold any data that their users read.
NATIVE_STATE = "native state"
# The import system's own directory listings. No file uses this owner: `lookup` reports stand for them.
UNATTRIBUTED = "nobody"


class OwnerGraph:
    """The stack of owners at work, and the graph of their uses. It sends the markers and `uses` reports.

    Threads share the one stack. So what a thread reads during another's import is attributed to that import,
    which the enclosing owner uses.
    """

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._stack = [COMMON]
        self._marked = COMMON
        # `os.getpid` is bound now, because a test may mock it.
        self._pid, self._get_pid = os.getpid(), os.getpid
        self.uses: dict[str, set[str]] = defaultdict(set)
        # For each owner, the modules that it uses and only another owner has imported.
        self.implicit_imports: dict[str, set[str]] = defaultdict(set)
        # The owners that have read data or started a process.
        self.readers: set[str] = set()
        # Each is called with an owner that has just been left.
        self.listeners: list[Callable[[str], None]] = []
        channel.mark(COMMON)

    @property
    def current(self) -> str:
        """The owner that is at work now."""
        return self._stack[-1]

    def link(self, user: str, used: str) -> None:
        """Record and report that `user` uses `used`, and so depends on its accesses."""
        if used not in self.uses[user] and used not in (user, COMMON):
            self.uses[user].add(used)
            self._channel.report("uses", user, used)

    def transitive_uses(self, owner: str) -> set[str]:
        """Return the owner and all that it uses, directly or not."""
        return reachable([owner], lambda user: self.uses.get(user, ()))

    def link_implicit_import(self, user: str, module: str) -> None:
        """Record that `user` uses a module, as an implicit import unless it has imported it itself."""
        if f"module {module}" not in self.uses[user]:
            self.implicit_imports[user].add(module)
            self.link(user, f"module {module}")

    def enter(self, owner: str) -> None:
        """Attribute accesses to `owner` until `leave` is called for it."""
        self._stack.append(owner)
        self._mark()

    def leave(self, owner: str) -> None:
        """End the owner's latest `enter`, and call the listeners.

        With threads, it may not be on top of the stack.
        """
        del self._stack[len(self._stack) - 1 - self._stack[::-1].index(owner)]
        self._mark()
        for listener in self.listeners:
            listener(owner)

    def _mark(self) -> None:
        # A forked child sends no markers: all that it does counts for the owner that started it.
        if self._marked != self.current and self._get_pid() == self._pid:
            ended, self._marked = self._marked, self.current
            if self._channel.mark(self._marked):
                self.readers.add(ended)
