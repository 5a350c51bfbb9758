"""Writes files atomically, and stores Python values so that damage is detected.

`save` and `load` use this format, which most of the harness's state is in:

    harness CRC32 VERSION
    PICKLE

CRC32 is eight hexadecimal digits, and covers everything after its space. VERSION is any line of text that the
caller chooses. A file of another version is treated as missing. A damaged one is too, and is also removed and
reported. The checksum guards against accidents only: loading a pickle runs code, so the file must be trusted.
"""

import errno
import itertools
import os
import pickle
import re
import shutil
import sys
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, BinaryIO

_MAGIC = b"harness "


def write_atomically(
    path: str, content: bytes | Iterable[bytes], mode: int = 0o666, *, exact_mode: int | None = None
) -> None:
    """Write a file so that a reader sees either its old content or all of the new. Directories are created.

    The umask applies to `mode`, but not to `exact_mode`. An `OSError` names `path`, not the temporary file.
    Nothing is synced to the disk.
    """
    # Processes in different containers may share a directory and have equal ids, hence the random part.
    temporary = f"{path}.{threading.get_native_id()}.{os.urandom(4).hex()}.tmp"
    try:
        with open(open_new(temporary, mode if exact_mode is None else 0o600), "wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
            if exact_mode is not None:
                os.fchmod(file.fileno(), exact_mode)
        os.replace(temporary, path)
    except OSError as error:
        with suppress(OSError):
            os.unlink(temporary)
        raise OSError(error.errno, error.strerror, path) from None


def read_blocks(file: BinaryIO) -> Iterator[bytes]:
    """Yield the rest of a file in blocks, so that one of any size can be copied."""
    while block := file.read(1 << 20):
        yield block


def open_new(path: str, mode: int = 0o666) -> int:
    """Create or empty a file, with any missing directories, and return a read-write descriptor."""
    flags = os.O_RDWR | os.O_CREAT | os.O_TRUNC
    try:
        return os.open(path, flags, mode)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return os.open(path, flags, mode)


def save(path: str, version: str, value: object) -> None:
    """Store a picklable value atomically, with a checksum and a version."""
    body = b"%s\n%s" % (version.encode(), pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
    write_atomically(path, _checksum_header(body) + body)


def warn_of_damage(path: str) -> None:
    """Print a warning about a damaged file.

    Only the first in each of the harness's directories is reported, since a bad disk may have damaged
    thousands.
    """
    if not next(_warning_counter(re.sub(r"(.*/harness(-cache)?/[^/]+)/.*", r"\1", path))):
        print(f"warning: {path} is damaged. What is damaged will be made again.", file=sys.stderr)


@cache
def _warning_counter(folder: str) -> Iterator[int]:
    return itertools.count()


def load(path: str, version: str, on_damage: Callable[[str], None] = warn_of_damage) -> Any:
    """Return the value that `save` stored with this version, or else None.

    A damaged file is removed, and its path is passed to `on_damage`.
    """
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
    """Remove the directories above a path while they are empty, up to but not including `top`."""
    with suppress(OSError):
        while (path := os.path.dirname(path)).startswith(f"{top}/"):
            os.rmdir(path)


def remove_tree(path: str) -> None:
    """Remove a file or a directory tree if it exists, however deep it is and whatever its permissions are.

    It checks no ownership, so use it only on the harness's own directories. A link is removed, not followed.
    """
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
