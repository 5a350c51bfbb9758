"""The on-disk store behind --cache, which any number of checkouts may use at once.

It takes no lock. Every file is written atomically and verified when it is read, so a file that is damaged, or
that another run has just removed, is only a cache miss. A file's mtime says when it was last used.

| Path below `harness-cache/` | Holds                                                                  |
|-----------------------------|------------------------------------------------------------------------|
| `blobs/XX/REST`             | Raw bytes. `XXREST` is their digest                                    |
| `values/XX/REST-NAME`       | A value written by `storage.save` with `_VERSION`. `XXREST` is its key |
"""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

from harness import storage
from harness.deps.digests import digest_bytes

# The size limit without --cache-size.
DEFAULT_BYTES = 5 << 30

_VERSION = "3"


class BlobStore(Protocol):
    """A content-addressed store of bytes."""

    def put(self, content: bytes, mode: int = 0o666) -> str:
        """Store the content, and return its digest. `mode` gives a new file's permissions."""

    def get(self, digest: str) -> bytes | None:
        """Return the content with this digest, or None if it is missing or damaged."""


class ContentStore:
    """Stores blobs by their digest, and values by a key and a name. One key may have many names.

    It uses only the subdirectory `harness-cache` of `folder`, and removes nothing outside that. `on_damage`
    is called with the path of each damaged file.
    """

    def __init__(self, folder: str, on_damage: Callable[[str], None] = storage.warn_of_damage) -> None:
        self.folder = f"{folder}/harness-cache"
        self.on_damage = on_damage

    def put(self, content: bytes, mode: int = 0o666) -> str:
        digest = digest_bytes(content)
        if self.get(digest) is None:
            storage.write_atomically(self._blob_path(digest), content, mode)
        return digest

    def get(self, digest: str) -> bytes | None:
        path = self._blob_path(digest)
        try:
            with open(path, "rb") as file:
                content = file.read()
        except OSError:
            return None
        if digest_bytes(content) != digest:
            with suppress(OSError):
                os.unlink(path)
            self.on_damage(path)
            return None
        _touch(path)
        return content

    def save(self, key: str, name: str, value: object) -> None:
        """Store a picklable value, replacing any of the same key and name."""
        storage.save(self._value_path(key, name), _VERSION, value)

    def load(self, key: str, name: str) -> Any:
        """Return a value and mark it as used. One that is missing, damaged or outdated gives None."""
        value = storage.load(self._value_path(key, name), _VERSION, self.on_damage)
        _touch(self._value_path(key, name))
        return value

    def has(self, key: str, name: str) -> bool:
        """Return whether a value's file exists, and mark it as used if the cache is writable."""
        return _touch(self._value_path(key, name)) or os.path.exists(self._value_path(key, name))

    def remove(self, key: str, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._value_path(key, name))

    def names(self, key: str) -> list[str]:
        """Return the names of a key's values, the most recently used first."""
        folder, stem = os.path.split(self._value_path(key, ""))
        found = []
        with suppress(OSError):
            for name in os.listdir(folder):
                with suppress(OSError):
                    if name.startswith(stem) and not name.endswith(".tmp"):
                        found.append((os.stat(f"{folder}/{name}").st_mtime_ns, name.removeprefix(stem)))
        return [name for _, name in sorted(found, reverse=True)]

    def trim(self, max_bytes: int) -> None:
        """Remove the least recently used files until the rest fit in `max_bytes`."""
        files = []
        for folder, _, names in os.walk(self.folder):
            for path in (f"{folder}/{name}" for name in names):
                with suppress(OSError):
                    status = os.lstat(path)
                    files.append((status.st_mtime_ns, max(status.st_size, status.st_blocks * 512), path))
        total = sum(size for _, size, _ in files)
        for _, size, path in sorted(files):
            if total <= max_bytes:
                return
            total -= size
            with suppress(OSError):
                os.unlink(path)

    def _blob_path(self, digest: str) -> str:
        return f"{self.folder}/blobs/{digest[:2]}/{digest[2:]}"

    def _value_path(self, key: str, name: str) -> str:
        return f"{self.folder}/values/{key[:2]}/{key[2:]}-{name}"


def _touch(path: str) -> bool:
    try:
        os.utime(path)
    except OSError:
        return False
    return True
