"""Collects one stream of a program's output for a kind to check."""

import os
from typing import BinaryIO

from harness.model import Status
from harness.process.launcher import Aborted

_MAX_CAPTURE_BYTES = 64 << 20
_MAX_BYTES_IN_MEMORY = 1 << 20


class Capture:
    """The whole of one stream of a program's output, up to a limit, for a kind to check.

    Long output goes to an unlinked file in `directory`, so that output which proves too long never fills
    memory.
    """

    def __init__(self, directory: str) -> None:
        self._directory, self._size = directory, 0
        self._buffer = bytearray()
        self._file: BinaryIO | None = None

    def write(self, content: bytes) -> None:
        self._size += len(content)
        if self._size <= _MAX_BYTES_IN_MEMORY:
            self._buffer += content
        elif self._size <= _MAX_CAPTURE_BYTES:
            if self._file is None:
                self._file = open(path := f"{self._directory}/capture-{os.urandom(4).hex()}", "w+b")  # noqa: SIM115
                os.unlink(path)
                self._file.write(self._buffer)
            self._file.write(content)

    def check_size(self) -> None:
        """Raise `Aborted` if there was more output than could be kept."""
        if self._size > _MAX_CAPTURE_BYTES:
            raise Aborted(
                Status.FAILED, f"(printed more than {_MAX_CAPTURE_BYTES >> 20} MB, too much to check)"
            )

    def content(self) -> bytes:
        """Return all that was written. Call `check_size` first."""
        if self._file is None:
            return bytes(self._buffer)
        self._file.seek(0)
        return self._file.read()

    def close(self) -> None:
        if self._file:
            self._file.close()
