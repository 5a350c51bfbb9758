"""The latest record of each case, in a file that is appended to after every verdict."""

import json
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from types import MappingProxyType
from typing import NamedTuple

from harness.layout import STATE
from harness.storage import write_atomically

_HEADER = b"harness journal 7 of %d"
_DECODER = json.JSONDecoder()
_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=dict)
_EMPTY: Mapping[str, str] = MappingProxyType({})


class Record(NamedTuple):
    """Only a pass that may be reused has a `key`. Any other record says in `note` why it has none."""

    note: str = ""
    key: str = ""
    parts: Mapping[str, str] = _EMPTY
    outputs: Mapping[str, str] = _EMPTY
    # What it was seen to depend on, as `DependencyStore` packs it.
    dependencies: Sequence[str | Sequence[str]] = ()
    # For a case that a CMake target waits for, the digests of the files that it wrote.
    written: Mapping[str, str] = _EMPTY
    # Part of the key of the case's verdict stages. Dropping it puts them all out of reach.
    epoch: str = ""
    tests: Sequence[Sequence[str]] = ()
    seconds: float = 0.0
    # Loads the passes of the case's pieces, which outlive a failure of the whole.
    ticket: str = ""
    details: str = ""
    coverage: Sequence[str] = ()
    # When it started and ended, in nanoseconds.
    ran: Sequence[int] = (0, 0)
    # Which of its inner tests the pass is of, as `Case.part` says it.
    part: str = ""
    # What a CMake call built.
    targets: Sequence[str] = ()
    # The key under which signals kept it from being observed. Trying again would only run it twice.
    unobservable: str = ""
    # The key under which it last failed, or was forgotten. No shared cache may bring a pass of that back.
    refuted: str = ""
    # If the pass was made in another checkout: its name in the shared cache, or else the worker's.
    borrowed: str = ""

    @property
    def is_hollow(self) -> bool:
        """It passed elsewhere and brought no outputs, so whatever else it does has not happened here."""
        return bool(self.borrowed) and not self.outputs


class _Records(Mapping[str, Record]):
    """Parses a line only when its record is wanted: a run may select few of the cases that have one."""

    def __init__(self, lines: Mapping[str, bytes]) -> None:
        self._lines = lines

    def __getitem__(self, case_id: str) -> Record:
        return Record._make(_DECODER.raw_decode(self._lines[case_id].decode(), 9)[0][1:])

    def __contains__(self, case_id: object) -> bool:
        return case_id in self._lines

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)


def _id_in(line: bytes) -> str:
    plain = line[11 : line.index(b'"', 11)]
    return str(json.loads(line[9:])[0]) if b"\\" in plain else plain.decode()


class Journal:
    """Anyone may read it. Only the holder of the project's lock may write."""

    def __init__(self, root: str) -> None:
        self._path = f"{root}/{STATE}/journal"
        self._lines: dict[str, bytes] = {}
        self._file: int | None = None
        self.records: Mapping[str, Record] = _Records(self._lines)
        self.damaged = False
        self._read()

    def _read(self) -> None:
        try:
            with open(self._path, "rb") as file:
                header, *lines = file.read().splitlines() or [b""]
        except FileNotFoundError:
            return
        count = header.rpartition(b" ")[2]
        if not count.isdigit() or len(count) > 9 or header != _HEADER % int(count) or len(lines) < int(count):
            self.damaged = True
            return
        for line in lines:
            if line[:9] == b"%08x " % zlib.crc32(line[9:]):
                self._lines[_id_in(line)] = line
            else:
                # The lost line may have erased any pass before it.
                self._lines.clear()
                self.damaged = True

    def put(self, case_id: str, record: Record) -> None:
        body = _ENCODER.encode([case_id, *record]).encode()
        line, earlier = b"%08x %s" % (zlib.crc32(body), body), self._lines.get(case_id)
        try:
            self._append(line + b"\n")
        except OSError as error:
            if earlier and record.refuted:
                # The file must not be believed without the line that erases a pass.
                with suppress(OSError):
                    os.unlink(self._path)
            raise OSError(error.errno, error.strerror, self._path) from None
        finally:
            self._lines[case_id] = line

    def _append(self, content: bytes) -> None:
        if self._file is None:
            self._rewrite()
            self._file = os.open(self._path, os.O_WRONLY | os.O_APPEND)
        while content:
            content = content[os.write(self._file, content) :]

    def forget(self, case_id: str) -> None:
        if record := self.records.get(case_id):
            self.put(case_id, Record("it was forgotten", refuted=record.key or record.refuted))

    def close(self) -> None:
        """Drops superseded lines, so that cutting the file short can never bring an erased pass back."""
        if self._file is not None:
            os.close(self._file)
        if self._file is not None or self.damaged:
            self._rewrite()
        self._file = None

    def _rewrite(self) -> None:
        write_atomically(self._path, b"\n".join([_HEADER % len(self._lines), *self._lines.values(), b""]))
