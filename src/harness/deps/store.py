"""Stores lists of dependencies so that tasks share what they have in common, on disk and in the check.

A test that imports NumPy has over a thousand dependencies, nearly all of them equal to the next test's. So a
list is sorted and cut into chunks at boundaries that the paths' hashes choose. Two lists that differ in a few
paths then differ in only a few chunks, and each chunk is stored once and checked once.

A chunk is the file `build/harness/deps/DIGEST`, written by `storage.save` with version 1. It holds a list of
(path, kind, fingerprint). A very short chunk is kept in the journal itself. A chunk that is lost or damaged
counts as a changed dependency, so its tasks run again.
"""

import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from harness import storage
from harness.deps.check import DependencyCheck
from harness.deps.digests import digest_bytes
from harness.deps.fingerprints import HOME, always_stale
from harness.layout import STATE
from harness.model import Dependency

# Each item is a chunk's digest, or one dependency's kind, path and fingerprint.
Packed = Sequence[str | Sequence[str]]

_VERSION = "1"
_MEAN_CHUNK = 128
_MAX_INLINE = 4
_LOST = always_stale("the record of what it read is lost")


class DependencyStore:
    """Converts between lists of dependencies and the packed form that the journal holds."""

    def __init__(self, root: str) -> None:
        self._folder = f"{root}/{STATE}/deps"
        self.forget_saved()

    def forget_saved(self) -> None:
        """Assume that no chunk is on disk any more, because a task has deleted the state directory."""
        self._saved: set[str] = set()
        self._latest: tuple[Sequence[Dependency], Packed] = [], []

    def pack(self, dependencies: Sequence[Dependency]) -> Packed:
        """Write any new chunks of the list, and return its packed form."""
        # Consecutive tasks often have the same dependencies.
        if (latest := self._latest)[0] != dependencies:
            latest = self._latest = dependencies, self._pack(dependencies)
        return latest[1]

    def _pack(self, dependencies: Iterable[Dependency]) -> Packed:
        # Paths outside the project are chunked apart, since tasks share those most.
        outside, inside = set[tuple[str, str, str]](), set[tuple[str, str, str]]()
        for kind, path, fingerprint in dependencies:
            is_outside = kind == "program" or path.startswith(("/", HOME))
            (outside if is_outside else inside).add((path, kind, fingerprint))
        packed: list[str | Sequence[str]] = []
        for chunk in chain(_chunks(outside), _chunks(inside)):
            if len(chunk) <= _MAX_INLINE:
                packed += [(kind, path, fingerprint) for path, kind, fingerprint in chunk]
            else:
                packed.append(self._save(chunk))
        return packed

    def unpack(self, packed: Packed) -> list[Dependency]:
        """Return the dependencies of a packed list. A lost chunk gives one that is always stale."""
        return [each for item in packed for each in self._load(item)]

    def changes(self, packed: Packed, check: DependencyCheck) -> list[str]:
        """Describe each dependency that has changed. A chunk is checked once, however many tasks have it."""
        found = []
        for item in packed:
            if isinstance(item, str):
                if (changes := check.chunks.get(item)) is None:
                    changes = check.chunks[item] = list(check.changes(self._load(item)))
                found += changes
            elif change := check.change(Dependency(item[0], item[1], item[2])):
                found.append(change)
        return found

    def _save(self, chunk: list[tuple[str, str, str]]) -> str:
        digest = digest_bytes("\1\0".join(chain.from_iterable(chunk)).encode(errors="surrogatepass"))
        # Load the chunk instead of testing that it exists, so that a damaged one is written again.
        if digest not in self._saved and storage.load(f"{self._folder}/{digest}", _VERSION) is None:
            storage.save(f"{self._folder}/{digest}", _VERSION, chunk)
        self._saved.add(digest)
        return digest

    def _load(self, item: str | Sequence[str]) -> list[Dependency]:
        if not isinstance(item, str):
            return [Dependency(item[0], item[1], item[2])]
        chunk = storage.load(f"{self._folder}/{item}", _VERSION)
        if not chunk:
            return [_LOST]
        return [Dependency(kind, path, fingerprint) for path, kind, fingerprint in chunk]


def _chunks(entries: Iterable[tuple[str, str, str]]) -> Iterator[list[tuple[str, str, str]]]:
    chunk = []
    for entry in sorted(entries):
        chunk.append(entry)
        if len(chunk) > _MEAN_CHUNK // 4 and not zlib.crc32(os.fsencode(entry[0])) % _MEAN_CHUNK:
            yield chunk
            chunk = []
    yield chunk
