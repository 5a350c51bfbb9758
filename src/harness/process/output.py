"""Keeps the output of a task's programs, in bounded space however much they print.

`Log` is the file that users read. `Tail` keeps the end of a stream in memory for a message, and `Capture`
keeps a whole stream for a kind to check.
"""

import os
import threading
from typing import BinaryIO

from harness.masking import MaskedStream, Masks
from harness.model import Status
from harness.process.launcher import Aborted
from harness.storage import open_new, write_atomically

_BYTES_KEPT_AT_EACH_END = 1 << 20
_EXCERPT_LINES = 20
_EXCERPT_BYTES = 4000

_MAX_CAPTURE_BYTES = 64 << 20
_MAX_BYTES_IN_MEMORY = 1 << 20


class Tail:
    """The last `max_bytes` of a program's output."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes, self._content = max_bytes, bytearray()

    def write(self, content: bytes) -> None:
        self._content += content
        del self._content[: -self._max_bytes]

    @property
    def text(self) -> str:
        return self._content.decode(errors="surrogateescape")


class Log:
    """A task's log file, with secrets masked. A long log keeps only its start and its end.

    The start is written as it arrives. The end is held in memory, and follows at `close`, after a line that
    says how much was left out. A write error is not the case's fault, so the kind never sees it: `close`
    raises it.
    """

    def __init__(self, path: str, masks: Masks) -> None:
        self._path, self.masks = path, masks
        self._lock = threading.Lock()
        self._file = open_new(path)
        # How many more bytes belong to the start, and how many have come after the start.
        self._head_room = _BYTES_KEPT_AT_EACH_END
        self._overflow = 0
        self._tail = bytearray()
        self._error: OSError | None = None
        # Set by `close` if the task deleted the file.
        self.was_removed = False

    @property
    def is_empty(self) -> bool:
        return not self._tail

    def stream(self) -> MaskedStream:
        """Return a writer for one stream of a program's output, which the caller must close."""
        return MaskedStream(self.masks, self._write)

    def _write(self, content: bytes) -> None:
        with self._lock:  # A case's inner tests may run on several threads.
            head = content[: self._head_room]
            self._write_to_file(head)
            self._head_room -= len(head)
            self._overflow += len(content) - len(head)
            self._tail += content
            del self._tail[:-_BYTES_KEPT_AT_EACH_END]

    def note(self, line: str) -> None:
        """Add a message of the harness's own, on a new line."""
        start = b"\n" if self._tail and not self._tail.endswith(b"\n") else b""
        self._write(start + self.masks.masked(line).encode(errors="backslashreplace") + b"\n")

    def excerpt(self) -> str:
        """Return the last lines, to show with a failure."""
        lines = self._tail[-_EXCERPT_BYTES:].decode(errors="replace").splitlines()
        return "\n".join(lines[-_EXCERPT_LINES:])

    def close(self) -> None:
        """Write the end of the log, restore the file if the task deleted it, and raise any write error."""
        if self._overflow > _BYTES_KEPT_AT_EACH_END:
            self._write_to_file(b"\n[%d bytes left out]\n" % (self._overflow - _BYTES_KEPT_AT_EACH_END))
        if self._overflow:
            self._write_to_file(bytes(self._tail[-self._overflow :]))
        try:
            status = os.fstat(self._file)
            if not status.st_nlink or not os.path.exists(self._path):  # The task has removed `build/`.
                self.was_removed = True
                write_atomically(self._path, os.pread(self._file, status.st_size, 0))
        finally:
            os.close(self._file)
        if self._error:
            raise OSError(self._error.errno, self._error.strerror, self._path)

    def _write_to_file(self, content: bytes) -> None:
        try:
            while content and not self._error:
                content = content[os.write(self._file, content) :]
        except OSError as error:
            self._error = error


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
