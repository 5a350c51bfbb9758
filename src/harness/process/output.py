"""Keeps the output of a task's programs, in bounded space however much they print.

`Log` is the file that users read. `Tail` keeps the end of a stream in memory for a message, and `Capture`
keeps a whole stream for a kind to check.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from harness.masking import MaskedStream, Masks
from harness.model import Status
from harness.process.launcher import Aborted
from harness.storage import open_new, write_atomically

_BYTES_KEPT_AT_EACH_END = 1 << 20
MAX_WHOLE_LOG_BYTES = 200 << 20
_LEFT_OUT = b"\n[%d bytes left out]\n"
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

    The start is written as it arrives. The end is held in memory, and follows at `finish`, after a line that
    says how much was left out. A write error is not the case's fault, so the kind never sees it: `finish`
    raises it. What follows the start also goes to an unlinked file, in case the task fails.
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
        self._spill: BinaryIO | None = None
        self._spilled = 0
        # Set by `finish` if the task deleted the file.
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
            if len(head) < len(content):
                self._write_to_spill(content[len(head) :])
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

    def finish(self) -> None:
        """Write the end of the log, restore the file if the task deleted it, and raise any write error."""
        if self._overflow > _BYTES_KEPT_AT_EACH_END:
            self._write_to_file(_LEFT_OUT % (self._overflow - _BYTES_KEPT_AT_EACH_END))
        if self._overflow:
            self._write_to_file(bytes(self._tail[-self._overflow :]))
        status = os.fstat(self._file)
        if not status.st_nlink or not os.path.exists(self._path):  # The task has removed `build/`.
            self.was_removed = True
            write_atomically(self._path, os.pread(self._file, status.st_size, 0))
        if self._error:
            raise OSError(self._error.errno, self._error.strerror, self._path)

    def whole(self) -> Iterator[bytes]:
        """Yield the whole log in blocks. Past `MAX_WHOLE_LOG_BYTES`, only its end follows."""
        yield os.pread(self._file, _BYTES_KEPT_AT_EACH_END - self._head_room, 0)
        for start in range(0, self._spilled, _BYTES_KEPT_AT_EACH_END):
            assert self._spill
            yield os.pread(self._spill.fileno(), _BYTES_KEPT_AT_EACH_END, start)
        if rest := self._overflow - self._spilled:
            yield _LEFT_OUT % (rest - len(self._tail)) if rest > len(self._tail) else b""
            yield bytes(self._tail[-rest:])

    def close(self) -> None:
        os.close(self._file)
        if self._spill:
            self._spill.close()

    def _write_to_spill(self, content: bytes) -> None:
        """Keep what follows the start, until the limit is reached or the disk is full."""
        if self._spilled == self._overflow < MAX_WHOLE_LOG_BYTES:
            import tempfile

            with suppress(OSError):
                directory = os.path.dirname(self._path)
                self._spill = self._spill or tempfile.TemporaryFile(buffering=0, dir=directory)  # noqa: SIM115
                self._spilled += os.write(self._spill.fileno(), content)
        self._overflow += len(content)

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
