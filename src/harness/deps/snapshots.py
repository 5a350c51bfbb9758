"""Snapshots: the state of all the files that a pattern covers, at one moment.

A snapshot's digest goes into a task's key. The snapshot itself is kept during the run, to detect an input
that changes while the task is running. Taking one needs a search and a `stat` of each file, so an earlier
snapshot is reused while its stamps, or an inotify watch, show that nothing has changed.

To name the very file that changed since an earlier run, the snapshot's `contents` are stored as
`build/harness/listings/DIGEST`, by `storage.save` with version 1. If that is lost or damaged, the message
names only the pattern.
"""

import os
import threading
import time
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from harness import storage
from harness.deps.digests import digest_parts
from harness.deps.file_digests import (
    DIRECTORY,
    MISSING,
    FileDigests,
    FileState,
    Stamp,
    is_settled,
    stat_stamp,
)
from harness.deps.globs import GlobSearch, join
from harness.layout import STATE

if TYPE_CHECKING:
    from harness.deps.snapshot_watch import SnapshotWatch, Watches

# Up to this many files and directories, a `stat` of each costs less than starting a task.
_MAX_UNWATCHED = 64


class Snapshot(NamedTuple):
    """The files that a pattern covered at one moment, and their combined digest.

    The digest of a single file is the file's own. That of a pattern that matches nothing is `MISSING`.
    """

    pattern: str
    digest: str
    files: Mapping[str, FileState]
    # As in `GlobSearch`.
    listings: Mapping[str, tuple[Stamp, tuple[str, ...]]]
    # The digest covers paths relative to this directory, so it does not depend on where the directory is.
    base: str
    # While these paths keep these stamps, the snapshot is valid. Empty if some stamp cannot be relied on.
    validators: Mapping[str, Stamp]
    # As in `GlobSearch`.
    misses: Sequence[str] = ()

    @property
    def is_one_file(self) -> bool:
        return self.pattern in self.files and self.files[self.pattern].digest != DIRECTORY

    def contents(self) -> dict[str, str]:
        """Return each file's digest, by its path relative to `base`."""
        prefix = self.base + "/"
        return {
            path.removeprefix(prefix): state.digest for path, state in self.files.items() if path != self.base
        }


class Snapshots:
    """Takes snapshots, and shares each among tasks until something has run."""

    def __init__(self, files: FileDigests) -> None:
        self.files = files
        # By pattern: the snapshots that were checked since `expire`, and the latest of any age.
        self._recent: dict[str, Snapshot] = {}
        self._earlier: dict[str, Snapshot] = {}
        self._saved: set[str] = set()
        self._watches: dict[str, tuple[Snapshot, SnapshotWatch]] = {}
        self._inotify: Watches | None = None
        # The large patterns that `changed_path` has been asked about, and those that cannot be watched.
        self._checked: set[str] = set()
        self._unwatchable: set[str] = set()
        self._lock = threading.Lock()

    def recent(self, pattern: str) -> Snapshot:
        """Return a snapshot of the pattern that is no older than the last call of `expire`."""
        if (snapshot := self._recent.get(pattern)) is None:
            snapshot = self._earlier.get(pattern)
            if snapshot is None or not self._is_surely_unchanged(snapshot):
                taken = self.take(pattern)
                # Keep the old object if it is equal, because a watch belongs to that very object.
                snapshot = snapshot if snapshot and snapshot == taken else taken
            self._recent[pattern] = self._earlier[pattern] = snapshot
        return snapshot

    def _is_surely_unchanged(self, snapshot: Snapshot) -> bool:
        if watch := self._watch_of(snapshot):
            return watch.is_unchanged()
        validators, absolute = snapshot.validators.items(), self.files.absolute
        return bool(validators) and all(stat_stamp(absolute(path)) == stamp for path, stamp in validators)

    def _watch_of(self, snapshot: Snapshot) -> "SnapshotWatch | None":
        watched, watch = self._watches.get(snapshot.pattern, (None, None))
        return watch if watched is snapshot else None

    def _new_watch(self, snapshot: Snapshot) -> "SnapshotWatch | None":
        """Return a new watch if the snapshot is large and has been checked before, or else None."""
        pattern = snapshot.pattern
        if len(snapshot.files) + len(snapshot.listings) <= _MAX_UNWATCHED or pattern in self._unwatchable:
            return None
        if pattern not in self._checked:
            self._checked.add(pattern)
            return None
        from harness.deps.snapshot_watch import Expansion, SnapshotWatch, Watches

        with self._lock, suppress(OSError):
            self._inotify = self._inotify or Watches(self.files.root)
            expansion = Expansion(pattern, snapshot.files, snapshot.listings, snapshot.misses)
            if (watch := SnapshotWatch(self._inotify, expansion)).is_active:
                return watch
        self._unwatchable.add(pattern)
        return None

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()

    def expire(self) -> None:
        """Have `recent` check each snapshot again, because a task has run and may have changed any file."""
        self._recent = {}

    def take(self, pattern: str) -> Snapshot:
        """Take a new snapshot of the pattern."""
        now = time.time_ns()
        if (state := self.files.state(pattern)).stamp:
            validators = {pattern: state.stamp} if is_settled(state.stamp, now) else {}
            return Snapshot(pattern, state.digest, {pattern: state}, {}, pattern, validators)
        search = GlobSearch(self.files.root, pattern)
        files = {path: self.files.state(path) for path in search.paths}
        stamps = {path: state.stamp for path, state in files.items()}
        stamps |= {folder: stamp for folder, (stamp, _) in search.listings.items()}
        are_stamps_reliable = all(stamp and is_settled(stamp, now) for stamp in stamps.values())
        # A miss may exist but be unlistable. Its empty stamp then only makes the snapshot be taken again.
        validators = dict.fromkeys(search.misses, ()) | stamps if are_stamps_reliable else {}
        base = pattern if search.is_literal else "."
        snapshot = Snapshot(pattern, MISSING, files, search.listings, base, validators, search.misses)
        if snapshot.is_one_file:
            return snapshot._replace(digest=files[pattern].digest)
        return snapshot._replace(digest=digest_parts(snapshot.contents())) if files else snapshot

    def changed_path(self, before: Snapshot, busy_folders: Container[str]) -> str | None:
        """Return a path that has changed since the snapshot was taken, even if it was changed back, or None.

        A listed directory counts if a file came and went in it, unless it is among `busy_folders`, where
        tasks are expected to write.
        """
        if (watch := self._watch_of(before)) and watch.is_unchanged():
            return None
        watch = self._new_watch(before)
        if watch is None and self._is_surely_unchanged(before):
            return None
        after = self.take(before.pattern)
        if after.files != before.files:
            paths = before.files.keys() | after.files.keys()
            return min(path for path in paths if before.files.get(path) != after.files.get(path))
        for folder, (stamp, names) in before.listings.items():
            new_stamp, new_names = after.listings.get(folder, (stamp, names))
            # The same names under a new stamp: a file came and went, and it may have matched.
            if new_stamp != stamp and new_names == names and folder not in busy_folders:
                return folder
        if watch and (after.listings.keys(), after.misses) == (before.listings.keys(), before.misses):
            self._watches[before.pattern] = before, watch
        return None

    def save_listing(self, snapshot: Snapshot) -> None:
        """Store the snapshot's list of files, so that `differences` can later name the one that changed."""
        if not snapshot.is_one_file and snapshot.files and snapshot.digest not in self._saved:
            self._saved.add(snapshot.digest)
            if not os.path.exists(self._listing_path(snapshot.digest)):
                storage.save(self._listing_path(snapshot.digest), "1", snapshot.contents())

    def differences(self, old_digest: str, snapshot: Snapshot) -> list[str]:
        """Describe how a snapshot differs from an earlier one of the same pattern, a file at a time."""
        old = {} if old_digest == MISSING else storage.load(self._listing_path(old_digest), "1")
        if old is None or snapshot.is_one_file:
            return [_describe(snapshot.pattern, old_digest, snapshot.digest)]
        new = snapshot.contents()
        return [
            _describe(join(snapshot.base, name), old.get(name, MISSING), new.get(name, MISSING))
            for name in sorted(old.keys() | new.keys())
            if old.get(name) != new.get(name)
        ] or [_describe(snapshot.pattern, old_digest, snapshot.digest)]

    def _listing_path(self, digest: str) -> str:
        return f"{self.files.root}/{STATE}/listings/{digest}"


def _describe(path: str, old: str, new: str) -> str:
    if old == MISSING:
        return f"{path} was added"
    if new == MISSING:
        return f"{path} was removed"
    if old.rstrip("x") == new.rstrip("x"):
        return f"the executable bit of {path} changed"
    return f"{path} changed"
