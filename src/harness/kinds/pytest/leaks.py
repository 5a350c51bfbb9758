"""Records the state that each file's tests leave changed in their process, and says when every file must run.

`harness_hooks.pytest.leaks` finds those changes. The record is the cache entry `LEAK_RECORD`, whose value is
`{file: {digest of a leak: whether it overwrites}}`. It has no dependencies, so it outlives an edit.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from harness.layout import relative
from harness.model import InnerResult
from harness.process.job import JobContext

# The NUL keeps it apart from every file's path.
LEAK_RECORD = "\0leaks"


class Leak(NamedTuple):
    """One change that a file has left. The plug-in, which reports it, describes the first three fields."""

    location: str
    digest: str
    overwrites: bool
    # The file of the project's module that holds it. It is empty if any test file may be affected.
    source: str


class LeakRecord:
    """The leaks that each file of a case had when it last passed."""

    def __init__(self, context: JobContext) -> None:
        self._context = context
        result = context.inner_result(LEAK_RECORD)
        # Whether it overwrites something, for each leak of each file.
        self._files: dict[str, Mapping[str, bool]] = dict(result.value) if result else {}

    @property
    def overwriting_files(self) -> list[str]:
        """The files that overwrite something. Each must run whenever a file after it does."""
        return [name for name, leaks in self._files.items() if any(leaks.values())]

    def full_run_reason(
        self, order: Sequence[str], deselected: Collection[str], found: Mapping[str, Sequence[Leak]]
    ) -> str:
        """Return why a deselected file might not pass after the files that ran, or "" if there is no reason.

        `order` lists all the files, and `found` has the leaks of those that just passed. A reason is a new
        leak that may affect a later deselected file, or an overwriting leak that is gone.
        """
        if deselected and (gone := set(self.overwriting_files).difference(order)):
            return f"{min(gone)} is gone, and had left something for later files"
        # The leaks that were already on record for the files so far. Later files have passed with those.
        known = set[str]()
        for position, name in enumerate(order):
            earlier = self._files.get(name, {})
            known.update(earlier)
            if name in found and (later := [each for each in order[position:] if each in deselected]):
                for leak in found[name]:
                    if leak.digest not in known and any(self._may_affect(leak, each) for each in later):
                        return f"{name} now leaves {leak.location} changed"
                overwritten = {digest for digest, overwrites in earlier.items() if overwrites}
                if overwritten - {each.digest for each in found[name]}:
                    return f"{name} no longer leaves what it did for later files"
        return ""

    def _may_affect(self, leak: Leak, name: str) -> bool:
        """Return whether a file may see the leak: not if it is in a module that the file does not use."""
        result = self._context.inner_result(name)
        if not (leak.source and result and self._context.recorder):
            return True
        source = relative(self._context.job.root, os.path.realpath(leak.source))
        return any(each.path == source for each in (*result.dependencies, *result.shared))

    def update(self, order: Sequence[str], found: Mapping[str, Sequence[Leak]]) -> None:
        """Store the leaks that were just found, and drop those of files that no longer exist."""
        files = {name: self._files.get(name) for name in order}
        for name, leaks in found.items():
            files[name] = {leak.digest: leak.overwrites for leak in leaks}
        if (leaking := {name: leaks for name, leaks in files.items() if leaks}) != self._files:
            self._files = leaking
            self._context.store_result(LEAK_RECORD, InnerResult(leaking, ()))
