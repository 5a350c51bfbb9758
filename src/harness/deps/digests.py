"""Digests of bytes, files and JSON-like data. A digest is the first 128 bits of SHA-256, in hexadecimal."""

import hashlib
import json
import os
from collections.abc import Mapping
from functools import cache
from itertools import chain
from typing import Any

_LENGTH = 32


def digest_bytes(content: bytes) -> str:
    """Return the digest of the bytes."""
    return hashlib.sha256(content).hexdigest()[:_LENGTH]


def digest_file(path: str | os.PathLike[str]) -> str:
    """Read a file, and return the digest of its content. `FileDigests` does so through a cache."""
    with open(path, "rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_LENGTH]


def _plain(value: object) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"a {type(value).__name__} is not JSON-like data")


_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False, default=_plain)


def data_text(value: Any, root: str = "") -> str:
    """Return the canonical JSON text of a value, which may also hold paths and any mappings.

    A placeholder replaces each occurrence of `root`, so that the text is equal wherever the project lies.
    """
    text = _ENCODER.encode(value)
    return text.replace(_spelling(root), "\1") if len(root) > 1 else text


@cache
def _spelling(root: str) -> str:
    return _ENCODER.encode(root)[1:-1]


def digest_data(value: Any, root: str = "") -> str:
    """Return the digest of a value's `data_text`."""
    return digest_bytes(data_text(value, root).encode())


def digest_parts(parts: Mapping[str, str]) -> str:
    """Return a digest of a mapping of strings without NUL. It is several times faster than `digest_data`."""
    return digest_bytes("\0".join(chain.from_iterable(sorted(parts.items()))).encode(errors="surrogatepass"))
