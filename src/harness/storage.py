"""Writes files whole or not at all, and reads them back only if they are intact."""

import errno
import itertools
import os
import pickle
import re
import shutil
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

_MAGIC = b"harness "


def write_atomically(path: str, content: bytes, mode: int = 0o666, *, exact_mode: int | None = None) -> None:
    """The umask applies to `mode`, and not to `exact_mode`."""
    # Processes in different containers may share both a folder and their ids.
    temporary = f"{path}.{threading.get_native_id()}.{os.urandom(4).hex()}.tmp"
    try:
        with open(open_new(temporary, mode if exact_mode is None else 0o600), "wb") as file:
            file.write(content)
            if exact_mode is not None:
                os.fchmod(file.fileno(), exact_mode)
        os.replace(temporary, path)
    except OSError as error:
        with suppress(OSError):
            os.unlink(temporary)
        raise OSError(error.errno, error.strerror, path) from None


def open_new(path: str, mode: int = 0o666) -> int:
    """An empty file to write to. Its folder is made if need be."""
    flags = os.O_RDWR | os.O_CREAT | os.O_TRUNC
    try:
        return os.open(path, flags, mode)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return os.open(path, flags, mode)


def save(path: str, version: str, value: object) -> None:
    body = b"%s\n%s" % (version.encode(), pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
    write_atomically(path, _checksum_header(body) + body)


def warn_of_damage(path: str) -> None:
    """Only of the first in each of the harness's folders: a bad disk may have spoilt thousands."""
    if not next(_tally(re.sub(r"(.*/harness(-cache)?/[^/]+)/.*", r"\1", path))):
        print(f"warning: {path} is damaged. What is damaged will be made again.", file=sys.stderr)


@cache
def _tally(folder: str) -> Iterator[int]:
    return itertools.count()


def load(path: str, version: str, on_damage: Callable[[str], None] = warn_of_damage) -> Any:
    """What `save` wrote under this version, or else None. A damaged file is removed."""
    try:
        with open(path, "rb") as file:
            header, body = file.read(len(_checksum_header(b""))), file.read()
    except OSError:
        return None
    if header != _checksum_header(body):
        with suppress(OSError):
            os.unlink(path)
        on_damage(path)
        return None
    version_line = version.encode() + b"\n"
    return pickle.loads(memoryview(body)[len(version_line) :]) if body.startswith(version_line) else None


def _checksum_header(body: bytes) -> bytes:
    return b"%s%08x " % (_MAGIC, zlib.crc32(body))


def remove_empty_parents(path: str, top: str) -> None:
    """Remove the directories above a path while they are empty, as far as `top`, which stays."""
    with suppress(OSError):
        while (path := os.path.dirname(path)).startswith(f"{top}/"):
            os.rmdir(path)


def remove_tree(path: str) -> None:
    """Removes a folder of ours if it is there, however deep, and whatever a case did to its permissions."""
    if not os.path.lexists(path):
        return
    if os.path.islink(path) or not os.path.isdir(path):
        os.unlink(path)
        return
    try:
        shutil.rmtree(path)
    except (PermissionError, RecursionError):
        import subprocess

        subprocess.run(
            ["sh", "-c", 'chmod -R u+rwx "$0"; rm -rf "$0"', path], capture_output=True, check=False
        )
        if os.path.lexists(path):
            raise PermissionError(errno.EACCES, "It cannot be removed", path) from None
