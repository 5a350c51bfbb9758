"""The record of the files that tasks and the harness have created. No other file is ever deleted.

It is a file of JSON lines, `[path, owner, fingerprint, mtime and size, is_certain]`, in which the last line
for a path stands. A line that is lost or damaged only leaves a file undeleted.
"""

import json
import os
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from harness.deps.file_digests import FOLDER, FileDigests
from harness.layout import relative
from harness.storage import write_atomically


class Claim(NamedTuple):
    owner: str
    # The digest of what the owner left there, a link's text, or `FOLDER`.
    fingerprint: str
    # Its mtime and size then, by which an observed write is known to have started from that.
    version: Sequence[int]
    # False if the file only appeared while its owner ran unobserved, and so may be a person's.
    is_certain: bool


def is_behind_a_link(path: str) -> bool:
    """`path` is absolute."""
    return os.path.realpath(directory := os.path.dirname(path)) != directory


class Ownership:
    """Paths are as the observer has them: with no link among their directories, and from the root if inside.

    Several threads may use it at once. The caller holds the project's lock.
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

    def name_of(self, path: str) -> str:
        """Return any path in the form that the record has."""
        directory, name = os.path.split(self._files.absolute(path))
        return relative(self._files.root, os.path.join(os.path.realpath(directory), name))

    def get(self, path: str) -> Claim | None:
        return self._claims.get(path)

    def paths_of(self, owners: Iterable[str] | None = None) -> set[str]:
        with self._lock:
            return set(self._claims) if owners is None else set().union(*map(self._owned.__getitem__, owners))

    def claim(self, owner: str, paths: Iterable[str], *, is_certain: bool = True) -> None:
        """Record that the owner has created these, and has left in them what they hold now."""
        claims = {}
        for path in paths:
            with suppress(OSError):
                status = os.lstat(self._files.absolute(path))
                claims[path] = Claim(
                    owner, self._fingerprint(path), [status.st_mtime_ns, status.st_size], is_certain
                )
        self._update(claims)

    def release(self, paths: Iterable[str]) -> None:
        self._update({path: None for path in paths if path in self._claims})

    def intact(self, paths: Iterable[str]) -> set[str]:
        """Return those that are claimed and unaltered, and have not come to lie behind a link."""
        is_hidden = cache(lambda directory: is_behind_a_link(f"{directory}/_"))
        return {
            path
            for path in paths
            if (claim := self._claims.get(path))
            and not is_hidden(os.path.dirname(self._files.absolute(path)))
            and self._fingerprint(path) == claim.fingerprint
        }

    def removable(self, paths: Collection[str]) -> set[str]:
        """Return those that are provably ours. A Git clone goes whole or not at all, as its files are one."""
        found = {path for path in self.intact(paths) if self._claims[path].is_certain}
        for clone in {os.path.dirname(path) for path in paths if os.path.basename(path) == ".git"} - {""}:
            walk = os.walk(self._files.absolute(clone))
            inside = {self.name_of(f"{directory}/{name}") for directory, _, names in walk for name in names}
            if not inside <= found:
                found = {path for path in found if not path.startswith(f"{clone}/")}
        return found

    def remove(self, paths: Collection[str]) -> None:
        """Delete those that are `removable`. A directory goes only if it is empty by then."""
        for path in sorted(self.removable(paths), reverse=True):
            delete = os.rmdir if self._claims[path].fingerprint == FOLDER else os.unlink
            with suppress(OSError):
                delete(self._files.absolute(path))
        self.release([path for path in paths if not os.path.lexists(self._files.absolute(path))])

    def close(self) -> None:
        """Drop superseded lines, and the file itself if it has no others."""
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
            # For a run that is killed. `close` writes it all again, and reports any error.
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
