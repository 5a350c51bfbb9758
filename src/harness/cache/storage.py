"""Writes files whole or not at all, and reads them back only if they are intact."""

import os
import pickle
import shutil
import threading
import zlib
from contextlib import suppress
from typing import Any

_FORMAT = b"harness 1\n"


def write_atomically(path: str, content: bytes, mode: int = 0o666) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    temporary = f"{path}.{os.getpid()}.{threading.get_native_id()}.tmp"
    with open(temporary, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(content)
    os.replace(temporary, path)


def save(path: str, version: str, value: object) -> None:
    body = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    write_atomically(path, _header(version, body) + body)


def load(path: str, version: str) -> Any:
    """What `save` wrote under this version, or None if it is missing, damaged or of another version."""
    try:
        with open(path, "rb") as file:
            header, body = file.read(len(_header(version, b""))), file.read()
    except OSError:
        return None
    return pickle.loads(body) if header == _header(version, body) else None


def _header(version: str, body: bytes) -> bytes:
    return b"%s%s\n%08x" % (_FORMAT, version.encode(), zlib.crc32(body))


def remove_tree(path: str) -> None:
    """Removes a folder of ours if it is there, even one whose permissions a case has taken away."""
    if not os.path.lexists(path):
        return
    if os.path.islink(path) or not os.path.isdir(path):
        os.unlink(path)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        os.chmod(path, 0o700)
        for parent, folders, _ in os.walk(path):
            for folder in (os.path.join(parent, name) for name in folders):
                if not os.path.islink(folder):
                    with suppress(OSError):
                        os.chmod(folder, 0o700)
        shutil.rmtree(path)
