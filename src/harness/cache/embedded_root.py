"""Detects files that embed the path of the project's root.

Such a file is not relocatable: restored in another checkout, it would point back into this one. So it is kept
out of a shared cache.
"""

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
    """Return the root as it is, and as a shell, Ninja, JSON and a URL escape it."""
    escaped = (root.replace(" ", "\\ "), root.replace(" ", "$ "), json.dumps(root)[1:-1])
    return list(dict.fromkeys(map(os.fsencode, (root, *escaped, quote(os.fsencode(root))))))


def embeds_root(content: bytes, root: str) -> bool:
    """Return whether the content may embed the root. Compressed content cannot be searched, so it may."""
    return content.startswith(_COMPRESSED) or any(spelling in content for spelling in _spellings(root))


def file_embeds_root(path: str, root: str) -> bool:
    """Return whether the root is among a file's bytes. A compressed file gets no special treatment."""
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return any(content.find(spelling) >= 0 for spelling in _spellings(root))
    except (OSError, ValueError):  # An empty file cannot be mapped.
        return False


def relocatable_digest(path: str, root: str, digest: str) -> str | None:
    """Return a digest of a file that is equal in every checkout, given the file's ordinary `digest`.

    A text file is hashed with a placeholder for the root. A binary that embeds the root has no such digest,
    and gives None. `digest` itself is returned for a file that lacks the root, is compressed or unreadable,
    or has changed since it was hashed.
    """
    try:
        with open(path, "rb") as file:
            content = file.read()
    except OSError:
        return digest
    if (
        content.startswith(_COMPRESSED)
        or not embeds_root(content, root)
        or digest_bytes(content) != digest.rstrip("x")
    ):
        return digest
    if b"\0" in content:
        return None
    for spelling in _spellings(root):
        content = content.replace(spelling, b"\0")
    return digest_bytes(content) + ("x" if digest.endswith("x") else "")
