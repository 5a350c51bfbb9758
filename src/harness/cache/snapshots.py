"""The state of all the files that a pattern stands for, at one moment."""

import os
import time
from collections.abc import Container, Mapping
from typing import NamedTuple

from harness.cache import storage
from harness.cache.digests import digest_parts
from harness.cache.files import FOLDER, MISSING, FileDigests, FileState, Stamp, is_settled, stamp_of
from harness.cache.patterns import Search, join
from harness.layout import STATE


class Snapshot(NamedTuple):
    pattern: str
    digest: str
    files: Mapping[str, FileState]
    listings: Mapping[str, tuple[Stamp, tuple[str, ...]]]
    # Names in the digest are from this folder, so that it does not matter where the folder is.
    base: str
    # If not empty: while these paths keep these stamps, nothing in the snapshot can have changed.
    witnesses: Mapping[str, Stamp]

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
        self._kept: set[str] = set()

    def recent(self, pattern: str) -> Snapshot:
        if (snapshot := self._recent.get(pattern)) is None:
            snapshot = self._earlier.get(pattern)
            if snapshot is None or not self._is_vouched_for(snapshot):
                snapshot = self.take(pattern)
            self._recent[pattern] = self._earlier[pattern] = snapshot
        return snapshot

    def _is_vouched_for(self, snapshot: Snapshot) -> bool:
        witnesses, absolute = snapshot.witnesses.items(), self.files.absolute
        return bool(witnesses) and all(stamp_of(absolute(path)) == stamp for path, stamp in witnesses)

    def expire(self) -> None:
        self._recent = {}

    def take(self, pattern: str) -> Snapshot:
        now = time.time_ns()
        if (state := self.files.state(pattern)).stamp:
            witnesses = {pattern: state.stamp} if is_settled(state.stamp, now) else {}
            return Snapshot(pattern, state.digest, {pattern: state}, {}, pattern, witnesses)
        search = Search(self.files.root, pattern)
        files = {path: self.files.state(path) for path in search.paths}
        stamps = {path: search.listings.get(path, (state.stamp,))[0] for path, state in files.items()}
        telling = search.is_literal and all(stamp and is_settled(stamp, now) for stamp in stamps.values())
        base = pattern if search.is_literal else "."
        snapshot = Snapshot(pattern, MISSING, files, search.listings, base, stamps if telling else {})
        if snapshot.is_one_file:
            return snapshot._replace(digest=files[pattern].digest)
        return snapshot._replace(digest=digest_parts(snapshot.contents())) if files else snapshot

    def disturbed(self, before: Snapshot, busy_folders: Container[str]) -> str | None:
        """A path that has changed since the snapshot was taken, even if it has been put back."""
        if self._is_vouched_for(before):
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
        return None

    def keep(self, snapshot: Snapshot) -> None:
        """Stores the list of files, so that `differences` can later name the very one that changed."""
        if not snapshot.is_one_file and snapshot.files and snapshot.digest not in self._kept:
            self._kept.add(snapshot.digest)
            if not os.path.exists(self._listing(snapshot.digest)):
                storage.save(self._listing(snapshot.digest), "1", snapshot.contents())

    def differences(self, old_digest: str, snapshot: Snapshot) -> list[str]:
        """Says in words how a snapshot differs from an earlier one of the same pattern."""
        old = {} if old_digest == MISSING else storage.load(self._listing(old_digest), "1")
        if old is None or snapshot.is_one_file:
            return [_describe(snapshot.pattern, old_digest, snapshot.digest)]
        new = snapshot.contents()
        return [
            _describe(join(snapshot.base, name), old.get(name, MISSING), new.get(name, MISSING))
            for name in sorted(old.keys() | new.keys())
            if old.get(name) != new.get(name)
        ] or [_describe(snapshot.pattern, old_digest, snapshot.digest)]

    def _listing(self, digest: str) -> str:
        return f"{self.files.root}/{STATE}/listings/{digest}"


def _describe(path: str, old: str, new: str) -> str:
    if old == MISSING:
        return f"{path} was added"
    if new == MISSING:
        return f"{path} was removed"
    return (
        f"the executable bit of {path} changed" if old.rstrip("x") == new.rstrip("x") else f"{path} changed"
    )
