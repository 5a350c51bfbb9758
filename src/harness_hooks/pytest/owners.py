"""Says whose work the process is doing at each moment, and which owner depends on which.

An owner is named by its sort and its own name:

| Sort       | Is                                                                        |
|------------|---------------------------------------------------------------------------|
| `file`     | a test file. It does nothing itself, and depends on all that counts for it |
| `collect`  | the collection of a file                                                  |
| `run`      | the tests of a file, with their own fixtures                              |
| `fixture`  | a fixture that files share                                                |
| `conftest` | the loading of a conftest.py                                              |
| `module`   | the import of a module that is not installed                              |
| `data`     | what the owner of that name read, but for Python's sources                |
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable

from harness_hooks.channel import COMMON, Channel
from harness_hooks.reachability import reachable

# The shared libraries in the process. Only the first to need one is seen to open it.
LIBRARIES = "libraries"
# What native code holds in its own variables, which cannot be inspected.
NATIVE_STATE = "native state"
# The import system's own listings. The names that it looked up stand for them.
UNATTRIBUTED = "nobody"


class OwnerGraph:
    """Threads share one stack. What one reads during another's import goes to an owner that it depends on."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._stack = [COMMON]
        self._marked = COMMON
        self._pid, self._get_pid = os.getpid(), os.getpid
        self.uses: dict[str, set[str]] = defaultdict(set)
        # For each owner, the modules that it uses and does not import. Another owner has.
        self.implicit_imports: dict[str, set[str]] = defaultdict(set)
        # Those that have read data or started a process.
        self.readers: set[str] = set()
        # Each is called with an owner that has just been left.
        self.listeners: list[Callable[[str], None]] = []
        channel.mark(COMMON)

    @property
    def current(self) -> str:
        return self._stack[-1]

    def link(self, user: str, used: str) -> None:
        if used not in self.uses[user] and used not in (user, COMMON):
            self.uses[user].add(used)
            self._channel.report("uses", user, used)

    def transitive_uses(self, owner: str) -> set[str]:
        """Return it and all that it uses, indirectly too."""
        return reachable([owner], lambda user: self.uses.get(user, ()))

    def link_implicit_import(self, user: str, module: str) -> None:
        if f"module {module}" not in self.uses[user]:
            self.implicit_imports[user].add(module)
            self.link(user, f"module {module}")

    def enter(self, owner: str) -> None:
        self._stack.append(owner)
        self._mark()

    def leave(self, owner: str) -> None:
        del self._stack[len(self._stack) - 1 - self._stack[::-1].index(owner)]
        self._mark()
        for listener in self.listeners:
            listener(owner)

    def _mark(self) -> None:
        # All that a forked child does counts for the owner that started it.
        if self._marked != self.current and self._get_pid() == self._pid:
            ended, self._marked = self._marked, self.current
            if self._channel.mark(self._marked):
                self.readers.add(ended)
