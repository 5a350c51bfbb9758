"""Stores lists of dependencies so that tasks share what they have in common, on disk and in the check.

A list is sorted, and cut into chunks where a path's hash says so. Two lists that differ in a few paths then
differ in a few chunks. A chunk is kept under its digest, unless it is so short that the journal can hold it.
"""

import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from harness import storage
from harness.deps.check import DependencyCheck
from harness.deps.dependencies import HOME, always
from harness.deps.digests import digest_bytes
from harness.layout import STATE
from harness.model import Dependency

# Each item is a chunk's digest, or one dependency's kind, path and fingerprint.
Packed = Sequence[str | Sequence[str]]

_VERSION = "1"
_MEAN_CHUNK = 128
_MAX_INLINE = 4
_LOST = always("the record of what it read is lost")


class DependencyStore:
    def __init__(self, root: str) -> None:
        self._folder = f"{root}/{STATE}/deps"
        self.forget_saved()

    def forget_saved(self) -> None:
        """Write each chunk again when it is next needed, since the folder has been deleted."""
        self._saved: set[str] = set()
        self._latest: tuple[Sequence[Dependency], Packed] = [], []

    def pack(self, dependencies: Sequence[Dependency]) -> Packed:
        # One task after another often has the same.
        if (latest := self._latest)[0] != dependencies:
            latest = self._latest = dependencies, self._pack(dependencies)
        return latest[1]

    def _pack(self, dependencies: Iterable[Dependency]) -> Packed:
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
        return [each for item in packed for each in self._load(item)]

    def changes(self, packed: Packed, check: DependencyCheck) -> list[str]:
        """Say what has changed. A chunk is loaded and checked once, however many tasks hold it."""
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
        # Loading it, and not just finding it, has a damaged one written again.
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
