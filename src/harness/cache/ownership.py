"""Records which files tasks and the harness have created, so that no other file is ever deleted.

A claim says that an owner, such as a task, created a path and left a certain content there. The path may be
deleted only while it still has that content.

The record is `build/harness/created`, or `.written` in a directory of reports. It is a file of JSON lines
with no version: `[path, owner, fingerprint, [mtime, size], is_certain]` makes a claim, and `[path]` releases
it. The last line for a path wins. A line that is lost or damaged only leaves a file undeleted.
"""

import json
import os
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from harness.deps.file_digests import DIRECTORY, FileDigests
from harness.layout import relative
from harness.storage import write_atomically


class Claim(NamedTuple):
    """The record that an owner created a path."""

    owner: str
    # The digest of what the owner left there, a link's target, or `DIRECTORY`.
    fingerprint: str
    # The mtime and size at that time. They show whether a later observed write started from that content.
    version: Sequence[int]
    # False if the file only appeared while its owner ran unobserved, and so may be the user's.
    is_certain: bool


def is_behind_a_link(path: str) -> bool:
    """Return whether any directory of an absolute path is a symbolic link."""
    return os.path.realpath(directory := os.path.dirname(path)) != directory


class Ownership:
    """The claims in the file `record`. It is thread-safe, and the caller must hold the project's lock.

    Paths must be canonical, as the observer reports them: with no link among their directories, and relative
    to the project's root if inside it.
    """

    def __init__(self, files: FileDigests, record: str) -> None:
        self._files, self._record = files, files.absolute(record)
        self._claims: dict[str, Claim] = {}
        self._owned: dict[str, set[str]] = defaultdict(set)
        self._lock, self._has_changed = threading.Lock(), False
        with suppress(OSError), open(self._record, "rb") as file:
            for line in file:
                with suppress(ValueError, TypeError):
                    path, *fields = json.loads(line)
                    self._put(path, Claim(*fields) if fields else None)

    def canonical_path(self, path: str) -> str:
        """Return the canonical form of any path. A link in its last component is not followed."""
        directory, name = os.path.split(self._files.absolute(path))
        return relative(self._files.root, os.path.join(os.path.realpath(directory), name))

    def get(self, path: str) -> Claim | None:
        return self._claims.get(path)

    def claimed_paths(self, owners: Iterable[str] | None = None) -> set[str]:
        """Return the paths that these owners have claimed, or by default all claimed paths."""
        with self._lock:
            return set(self._claims) if owners is None else set().union(*map(self._owned.__getitem__, owners))

    def claim(self, owner: str, paths: Iterable[str], *, is_certain: bool = True) -> None:
        """Record that the owner created these paths, with their present content. Missing ones are skipped."""
        claims = {}
        for path in paths:
            with suppress(OSError):
                status = os.lstat(self._files.absolute(path))
                claims[path] = Claim(
                    owner, self._fingerprint(path), [status.st_mtime_ns, status.st_size], is_certain
                )
        self._update(claims)

    def release(self, paths: Iterable[str]) -> None:
        """Drop the claims on these paths, and leave the files alone."""
        self._update({path: None for path in paths if path in self._claims})

    def intact(self, paths: Iterable[str]) -> set[str]:
        """Return those of the paths that are claimed, unaltered, and still not behind a link."""
        is_hidden = cache(lambda directory: is_behind_a_link(f"{directory}/_"))
        return {
            path
            for path in paths
            if (claim := self._claims.get(path))
            and not is_hidden(os.path.dirname(self._files.absolute(path)))
            and self._fingerprint(path) == claim.fingerprint
        }

    def removable(self, paths: Collection[str]) -> set[str]:
        """Return those of the paths that may be deleted: the intact ones with a certain claim.

        A Git clone is removable whole or not at all, because its files are useless apart.
        """
        found = {path for path in self.intact(paths) if self._claims[path].is_certain}
        for clone in {os.path.dirname(path) for path in paths if os.path.basename(path) == ".git"} - {""}:
            walk = os.walk(self._files.absolute(clone))
            inside = {
                self.canonical_path(f"{directory}/{name}") for directory, _, names in walk for name in names
            }
            if not inside <= found:
                found = {path for path in found if not path.startswith(f"{clone}/")}
        return found

    def remove(self, paths: Collection[str]) -> None:
        """Delete those of the paths that are `removable`. A directory goes only if it is empty by then."""
        # In reverse order, a directory comes after its contents.
        for path in sorted(self.removable(paths), reverse=True):
            delete = os.rmdir if self._claims[path].fingerprint == DIRECTORY else os.unlink
            with suppress(OSError):
                delete(self._files.absolute(path))
        self.release([path for path in paths if not os.path.lexists(self._files.absolute(path))])

    def close(self) -> None:
        """Rewrite the record without superseded lines, or delete it if no claim is left."""
        if self._has_changed and self._claims:
            write_atomically(self._record, _lines(self._claims.items()))
        elif self._has_changed:
            with suppress(FileNotFoundError):
                os.unlink(self._record)
        self._has_changed = False

    def _fingerprint(self, path: str) -> str:
        absolute = self._files.absolute(path)
        if os.path.islink(absolute):
            return f"link to {os.readlink(absolute)}"
        return self._files.state(path).digest

    def _update(self, claims: "dict[str, Claim] | dict[str, None]") -> None:
        if not claims:
            return
        with self._lock:
            self._has_changed = True
            for path, claim in claims.items():
                self._put(path, claim)
            # Append now, in case the run is killed. `close` writes everything again, and reports any error.
            with suppress(OSError), open(self._record, "ab") as file:
                file.write(_lines(claims.items()))

    def _put(self, path: str, claim: Claim | None) -> None:
        if earlier := self._claims.pop(path, None):
            self._owned[earlier.owner].discard(path)
        if claim:
            self._claims[path] = claim
            self._owned[claim.owner].add(path)


def _lines(claims: Iterable[tuple[str, Claim | None]]) -> bytes:
    return "".join(f"{json.dumps([path, *(claim or ())])}\n" for path, claim in claims).encode()
