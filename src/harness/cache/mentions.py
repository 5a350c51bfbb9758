"""Whether a file speaks of the checkout that made it, and so would lead another checkout back there."""

import json
import mmap
import os
from urllib.parse import quote

from harness.deps.digests import digest_bytes

# How gzip, zip, bzip2, xz, zstd and LZ4 files start.
_COMPRESSED = (
    b"\x1f\x8b\x08",
    b"PK\3\4",
    b"BZh91AY",
    b"\xfd7zXZ\0",
    b"\x28\xb5\x2f\xfd",
    b"\x04\x22\x4d\x18",
)


def _spellings(root: str) -> list[bytes]:
    """As it stands, and as a shell, Ninja, JSON and a URL escape it."""
    escaped = (root.replace(" ", "\\ "), root.replace(" ", "$ "), json.dumps(root)[1:-1])
    return list(dict.fromkeys(map(os.fsencode, (root, *escaped, quote(os.fsencode(root))))))


def mentions(content: bytes, root: str) -> bool:
    """A compressed file may, for all that can be seen of it."""
    return content.startswith(_COMPRESSED) or any(spelling in content for spelling in _spellings(root))


def file_mentions(path: str, root: str) -> bool:
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return any(content.find(spelling) >= 0 for spelling in _spellings(root))
    except (OSError, ValueError):  # An empty file cannot be mapped.
        return False


def digest_without_root(path: str, root: str, digest: str) -> str | None:
    """What the file's `digest` would be in any checkout. None for a binary that has the root built in."""
    try:
        with open(path, "rb") as file:
            content = file.read()
    except OSError:
        return digest
    if (
        content.startswith(_COMPRESSED)
        or not mentions(content, root)
        or digest_bytes(content) != digest.rstrip("x")
    ):
        return digest
    if b"\0" in content:
        return None
    for spelling in _spellings(root):
        content = content.replace(spelling, b"\0")
    return digest_bytes(content) + ("x" if digest.endswith("x") else "")
