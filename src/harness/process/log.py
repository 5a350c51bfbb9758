"""A case's log, capped in size by keeping its start and its end."""

import os

_KEPT_AT_EACH_END = 1 << 20
_EXCERPT_LINES = 20
_EXCERPT_BYTES = 4000


class Log:
    def __init__(self, path: str) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        self._file = open(path, "wb", buffering=0)  # noqa: SIM115 (it lives until `close`)
        self._room = _KEPT_AT_EACH_END
        self._overflow = 0
        self._tail = bytearray()

    def write(self, content: bytes) -> None:
        head = content[: self._room]
        if head:
            self._file.write(head)
            self._room -= len(head)
        self._overflow += len(content) - len(head)
        self._tail += content
        del self._tail[:-_KEPT_AT_EACH_END]

    def note(self, line: str) -> None:
        start = b"\n" if self._tail and not self._tail.endswith(b"\n") else b""
        self.write(start + line.encode(errors="backslashreplace") + b"\n")

    def excerpt(self) -> str:
        lines = self._tail[-_EXCERPT_BYTES:].decode(errors="replace").splitlines()
        return "\n".join(lines[-_EXCERPT_LINES:])

    def close(self) -> None:
        with self._file:
            if self._overflow > _KEPT_AT_EACH_END:
                self._file.write(b"\n[%d bytes left out]\n" % (self._overflow - _KEPT_AT_EACH_END))
            if self._overflow:
                self._file.write(self._tail[-self._overflow :])
