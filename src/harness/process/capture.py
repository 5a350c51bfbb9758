"""Collects a stream of a program's output for a kind to check."""

import os
from typing import BinaryIO

from harness.model import Status
from harness.process.launcher import Aborted

_MAX_BYTES = 64 << 20
_MAX_IN_MEMORY = 1 << 20


class Capture:
    """Long output waits in a file in `folder`, so that what turns out to be too long never fills memory."""

    def __init__(self, folder: str) -> None:
        self._folder, self._size = folder, 0
        self._start = bytearray()
        self._rest: BinaryIO | None = None

    def write(self, content: bytes) -> None:
        self._size += len(content)
        if self._size <= _MAX_IN_MEMORY:
            self._start += content
        elif self._size <= _MAX_BYTES:
            if self._rest is None:
                self._rest = open(path := f"{self._folder}/capture-{os.urandom(4).hex()}", "w+b")  # noqa: SIM115
                os.unlink(path)
                self._rest.write(self._start)
            self._rest.write(content)

    def require_fit(self) -> None:
        if self._size > _MAX_BYTES:
            raise Aborted(Status.FAILED, f"(printed more than {_MAX_BYTES >> 20} MB, too much to check)")

    def content(self) -> bytes:
        if self._rest is None:
            return bytes(self._start)
        self._rest.seek(0)
        return self._rest.read()

    def close(self) -> None:
        if self._rest:
            self._rest.close()
