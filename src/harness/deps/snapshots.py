"""The state of all the files that a pattern stands for, at one moment."""

import os
import threading
import time
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from harness import storage
from harness.deps.digests import digest_parts
from harness.deps.file_digests import FOLDER, MISSING, FileDigests, FileState, Stamp, is_settled, stamp_of
from harness.deps.globs import Search, join
from harness.layout import STATE

if TYPE_CHECKING:
    from harness.deps.snapshot_watch import SnapshotWatch, Watches

# Up to so many files, looking at each costs less than starting a task.
_MAX_UNWATCHED = 64


class Snapshot(NamedTuple):
    pattern: str
    digest: str
    files: Mapping[str, FileState]
    listings: Mapping[str, tuple[Stamp, tuple[str, ...]]]
    # Names in the digest are from this folder, so that it does not matter where the folder is.
    base: str
    # If not empty: while these paths keep these stamps, nothing in the snapshot can have changed.
    validators: Mapping[str, Stamp]
    # As in `Search`.
    misses: Sequence[str] = ()

    @property
    def is_one_file(self) -> bool:
        return self.pattern in self.files and self.files[self.pattern].digest != FOLDER

    def contents(self) -> dict[str, str]:
        prefix = self.base + "/"
        return {
            path.removeprefix(prefix): state.digest for path, state in self.files.items() if path != self.base
        }


class Snapshots:
    """Takes snapshots, and shares each between cases until something has run."""

    def __init__(self, files: FileDigests) -> None:
        self.files = files
        self._recent: dict[str, Snapshot] = {}
        self._earlier: dict[str, Snapshot] = {}
        self._saved: set[str] = set()
        self._watches: dict[str, tuple[Snapshot, SnapshotWatch]] = {}
        self._inotify: Watches | None = None
        # The large patterns that `disturbed` has been asked about, and those that cannot be watched.
        self._checked: set[str] = set()
        self._unwatchable: set[str] = set()
        self._lock = threading.Lock()

    def recent(self, pattern: str) -> Snapshot:
        if (snapshot := self._recent.get(pattern)) is None:
            snapshot = self._earlier.get(pattern)
            if snapshot is None or not self._is_surely_unchanged(snapshot):
                taken = self.take(pattern)
                snapshot = snapshot if snapshot and snapshot == taken else taken  # A watch goes by identity.
            self._recent[pattern] = self._earlier[pattern] = snapshot
        return snapshot

    def _is_surely_unchanged(self, snapshot: Snapshot) -> bool:
        if watch := self._watch_of(snapshot):
            return watch.is_unchanged()
        validators, absolute = snapshot.validators.items(), self.files.absolute
        return bool(validators) and all(stamp_of(absolute(path)) == stamp for path, stamp in validators)

    def _watch_of(self, snapshot: Snapshot) -> "SnapshotWatch | None":
        watched, watch = self._watches.get(snapshot.pattern, (None, None))
        return watch if watched is snapshot else None

    def _new_watch(self, snapshot: Snapshot) -> "SnapshotWatch | None":
        """Return a watch if it will pay, as for a large snapshot that is asked about again and again."""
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
        self._recent = {}

    def take(self, pattern: str) -> Snapshot:
        now = time.time_ns()
        if (state := self.files.state(pattern)).stamp:
            validators = {pattern: state.stamp} if is_settled(state.stamp, now) else {}
            return Snapshot(pattern, state.digest, {pattern: state}, {}, pattern, validators)
        search = Search(self.files.root, pattern)
        files = {path: self.files.state(path) for path in search.paths}
        stamps = {path: state.stamp for path, state in files.items()}
        stamps |= {folder: stamp for folder, (stamp, _) in search.listings.items()}
        are_stamps_reliable = all(stamp and is_settled(stamp, now) for stamp in stamps.values())
        # If one of these is there after all, the empty stamp only makes the snapshot fail its next check.
        validators = dict.fromkeys(search.misses, ()) | stamps if are_stamps_reliable else {}
        base = pattern if search.is_literal else "."
        snapshot = Snapshot(pattern, MISSING, files, search.listings, base, validators, search.misses)
        if snapshot.is_one_file:
            return snapshot._replace(digest=files[pattern].digest)
        return snapshot._replace(digest=digest_parts(snapshot.contents())) if files else snapshot

    def disturbed(self, before: Snapshot, busy_folders: Container[str]) -> str | None:
        """A path that has changed since the snapshot was taken, even if it has been put back."""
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

    def keep(self, snapshot: Snapshot) -> None:
        """Stores the list of files, so that `differences` can later name the very one that changed."""
        if not snapshot.is_one_file and snapshot.files and snapshot.digest not in self._saved:
            self._saved.add(snapshot.digest)
            if not os.path.exists(self._listing_path(snapshot.digest)):
                storage.save(self._listing_path(snapshot.digest), "1", snapshot.contents())

    def differences(self, old_digest: str, snapshot: Snapshot) -> list[str]:
        """Says in words how a snapshot differs from an earlier one of the same pattern."""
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
