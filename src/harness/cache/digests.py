"""Digests of bytes, files and plain data."""

import hashlib
import json
import os
from collections.abc import Mapping
from itertools import chain
from typing import Any

_LENGTH = 32


def digest_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_LENGTH]


def digest_file(path: str | os.PathLike[str]) -> str:
    with open(path, "rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_LENGTH]


def _plain(value: object) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"a {type(value).__name__} is not JSON-like data")


_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=_plain)


def digest_data(value: Any, root: str = "") -> str:
    """Digests JSON-like data. Mentions of `root` count alike, wherever the project is."""
    text = _ENCODER.encode(value)
    if len(root) > 1:
        text = text.replace(_ENCODER.encode(root)[1:-1], "\0")
    return digest_bytes(text.encode())


def digest_parts(parts: Mapping[str, str]) -> str:
    """Like `digest_data` for texts without NUL, and several times faster."""
    return digest_bytes("\0".join(chain.from_iterable(sorted(parts.items()))).encode(errors="surrogatepass"))
