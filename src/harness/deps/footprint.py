"""Works out a task's footprint from its accesses: what it depends on, and what it wrote.

A path that the task only reads is a dependency. A path that it only creates, writes or appends to is not, and
nor is what it then reads back. The hard cases are the paths that it examines first and changes later:

| Before changing the path, the task              | The result                                            |
|-------------------------------------------------|-------------------------------------------------------|
| read its old content                            | cannot be cached: the task has changed its own input  |
| checked for it, and it is a declared output     | does not depend on it: outputs are removed beforehand |
| checked for it only as a destination, like `cp` | does not depend on it                                 |
| checked for it otherwise, like `test -e`        | depends on what the check found                       |
"""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from harness.deps.file_digests import MISSING
from harness.deps.fingerprints import CHANGED_DURING_RUN, always_stale
from harness.deps.observer import trace
from harness.deps.observer.trace import Access, Stamp, has_file_type, lstat_stamp
from harness.deps.translator import Translator
from harness.model import Dependency

WRITES = frozenset({trace.REPLACE, trace.MODIFY, trace.REMOVE, trace.MKDIR})


@dataclass
class Change:
    """What happened to a path that a task changed. `after` is its stamp at the time of the analysis."""

    before: Stamp
    after: Stamp
    # Nothing is left of the path's old content.
    is_replaced: bool = False
    # A process outside the task wrote it too, after the task had.
    has_other_writer: bool = False

    @property
    def is_new(self) -> bool:
        return not self.before


class Footprint(NamedTuple):
    """What a task depends on, and what it wrote."""

    dependencies: list[Dependency]
    # The paths that the task wrote and that still exist, relative to the project's root if inside it.
    written: Mapping[str, Change]


def collect_changes(accesses: Iterable[Access]) -> dict[str, Change]:
    """Return the paths whose content or existence the accesses changed.

    A write that left an existing path's stamp alone must have failed, and is left out. A file that was
    created and removed again is included.
    """
    changes: dict[str, Change] = {}
    for operation, path, before, _ in accesses:
        if operation in WRITES:
            change = changes.get(path) or changes.setdefault(path, Change(before, lstat_stamp(path)))
            change.is_replaced |= operation != trace.MODIFY
        elif operation == trace.OTHER_WRITER and path in changes:
            changes[path].has_other_writer = True
    return {
        path: change for path, change in changes.items() if change.is_new or change.before != change.after
    }


def consumed_paths(accesses: Sequence[Access]) -> set[str]:
    """Return the paths that were both read and removed, as by gzip.

    What the task wrote may then be the only copy of their content, and must not be deleted.
    """
    removed = {path for operation, path, _, _ in accesses if operation == trace.REMOVE}
    if not removed:
        return set()
    return removed & {path for operation, path, stamp, _ in accesses if operation == trace.READ and stamp}


def restamp_reads(accesses: Sequence[Access]) -> Sequence[Access]:
    """Return the accesses with updated stamps for the files whose metadata alone the task changed.

    Changing a file's permissions, times or links changes its ctime. Without this, a file that the task had
    read would seem to have been edited during the run.
    """
    new_stamps = {path: lstat_stamp(path) for operation, path, _, _ in accesses if operation == trace.SETATTR}
    if not new_stamps:
        return accesses
    written = {path for operation, path, _, _ in accesses if operation in WRITES}

    def restamped(access: Access) -> Access:
        operation, path, stamp, checks_destination = access
        is_read = operation in (trace.READ, trace.TIME, trace.STATUS, trace.MODE) and path not in written
        # The size and the inode must be as they were.
        if is_read and path in new_stamps and stamp and new_stamps[path][2:4] == stamp[2:4]:
            return operation, path, new_stamps[path], checks_destination
        return access

    return list(map(restamped, accesses))


def names_by_directory(paths: Iterable[str]) -> dict[str, set[str]]:
    """Return, by directory, the entries that these absolute paths could be: `NAME` and `NAME/`."""
    names: dict[str, set[str]] = defaultdict(set)
    for directory, _, name in (path.rpartition("/") for path in paths):
        names[directory or "/"] |= {name, name + "/"}
    return names


def compute_footprint(
    accesses: Sequence[Access], translator: Translator, is_output: Callable[[str], bool]
) -> Footprint:
    """Return the footprint of a sequence of accesses, which must be in their order.

    `is_output` says whether an absolute path is a declared output. Those are removed before the task runs, so
    their presence is no dependency. The caller must still pass the dependencies through
    `Translator.finalize`.
    """
    accesses = restamp_reads(accesses)
    analysis = _Analysis(accesses, translator, is_output)
    found = [each for access in accesses for each in analysis.dependencies_of(access) if each]
    written = {
        translator.name(path): change
        for path, change in analysis.changes.items()
        if change.after and not translator.ignored.is_tool_state(path)
    }
    return Footprint(found, written)


class _Analysis:
    """Turns accesses into dependencies one at a time, in order, tracking what the task has written so far."""

    def __init__(
        self, accesses: Sequence[Access], translator: Translator, is_output: Callable[[str], bool]
    ) -> None:
        self._translator, self._is_output = translator, is_output
        self.changes = collect_changes(accesses)
        self._metadata_changed = {path for operation, path, _, _ in accesses if operation == trace.SETATTR}
        self._read = {path for operation, path, _, _ in accesses if operation == trace.READ}
        self._names = names_by_directory(self.changes)
        # For each path that has been changed so far, whether all its content is the task's.
        self._own: dict[str, bool] = {}
        # The changed paths that the task first looked for and did not find.
        self._found_missing: set[str] = set()

    def dependencies_of(self, access: Access) -> Iterator[Dependency | None]:
        operation, path, detail, _ = access
        if operation in WRITES:
            if path in self.changes:
                self._own[path] = self._own.get(path, False) or operation != trace.MODIFY
        elif operation == trace.OTHER_WRITER:
            return
        elif operation == trace.COMPARE:
            yield from self._compared({path: detail[0], detail[1]: detail[2]})
        elif operation in (trace.LIST, trace.IMPORTS):
            yield self._listed(access)
        elif path not in self.changes:
            yield self._translator.dependency(access)
        elif path in self._translator.ignored or operation == trace.SETATTR:
            return
        elif path in self._own:
            yield self._read_back(path) if operation == trace.READ else None
        else:
            yield self._probed_before_write(access)

    def _compared(self, stamps: Mapping[str, Stamp]) -> Iterator[Dependency | None]:
        """Yield dependencies on two project files whose times may have been compared, as by `test -nt`.

        That counts only if the task also reads or writes one of them, as when it checks that a generated file
        is up to date.
        """
        is_inside = all(self._translator.name(path)[0] != "/" for path in stamps)
        if is_inside and any(path in self._read or path in self.changes for path in stamps):
            for path, stamp in stamps.items():
                if path not in self.changes and path not in self._metadata_changed:
                    yield self._translator.dependency((trace.TIME, path, stamp, False))

    def _listed(self, access: Access) -> Dependency | None:
        """Return the dependency on a listing, in which outputs and the task's own files are optional."""
        _, directory, _, checks_destination = access
        change = self.changes.get(directory)
        # It was listed to be removed, or was made and removed again.
        if change and (checks_destination or (directory in self._own and not change.after)):
            return None
        paths = {name: os.path.join(directory, name.rstrip("/")) for name in self._names.get(directory, ())}
        optional = {name for name, path in paths.items() if path in self._own or self._is_output(path)}
        return self._translator.dependency(access, optional)

    def _probed_before_write(self, access: Access) -> Dependency | None:
        """Return the dependency, if any, of an access to a path that the task changes only later."""
        operation, path, detail, checks_destination = access
        change, name = self.changes[path], self._translator.name(path)
        if not detail:
            self._found_missing.add(path)
        if self._is_output(path) and not (operation == trace.READ and detail):
            return None
        if operation == trace.LINK:
            return None if checks_destination else self._translator.dependency(access)
        if operation == trace.READ and detail:
            return always_stale(f"{name} {CHANGED_DURING_RUN}", name)
        if has_file_type(stat.S_IFDIR, change.after):
            return None
        # Removing a file that is needed no more is not the same as clearing the way for a new one.
        is_cleared = change.after or not detail or os.path.dirname(path) in self.changes
        if checks_destination and is_cleared:
            return None
        return self._translator.dependency((trace.TYPE, path, detail, False))

    def _read_back(self, path: str) -> Dependency | None:
        """Return the dependency, if any, of a read of a file that the task has already written."""
        change, name = self.changes[path], self._translator.name(path)
        if not self._own[path] and not change.is_new:  # It read old content, which it has changed.
            return always_stale(f"{name} {CHANGED_DURING_RUN}", name)
        if self._is_output(path):
            return None
        if not self._own[path] and change.after[2:3] != (0,):
            return Dependency("type", name, MISSING)  # The next run would add to what this one left.
        if change.after and (path in self._found_missing or not self._own[path]):
            # The next run would use this file instead of making it, so it must be unaltered or missing.
            return self._translator.content(path)._replace(kind="leftover")
        return None
