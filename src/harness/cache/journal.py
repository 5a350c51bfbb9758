"""The journal: the latest record of each task, in a file that is appended to after every verdict.

A record is stored under the task's `Case.cache_id`, which is its id with a suffix for some options. The
invariant is that a failure's record is never lost while an older pass of the same task survives.

The file is `build/harness/journal`:

    harness journal 8 of COUNT
    CRC32 ["CACHE_ID", FIELD, ...]
    ...

8 is the format's version. Each further line is a CRC-32 in eight hexadecimal digits, and the JSON that it
covers: the cache id, then the fields of `Record` in order. The last line for an id wins. The file is
rewritten atomically, with one line for each id, before a run's first append and when that run closes it.
COUNT is the number of records at that time, so it reveals a truncation between two lines. A wrong header or
too few lines discard the whole file. A damaged line discards itself and all lines before it, since it may
have replaced any of them. One loss cannot be detected: that of whole lines at the end, appended by a run that
was then killed.

SQLite writes more slowly, and does not keep the invariant. It has no checksum on its pages, and it silently
drops its write-ahead log from the first damaged frame on, which restores the passes that those frames erased.
These figures are for SQLite 3.40 with that log and `synchronous=OFF`, and for records of 500 bytes:

|                                                          | This format | SQLite                        |
|----------------------------------------------------------|-------------|-------------------------------|
| CPU time to commit 10,000 records one by one             | 130 ms      | 290 ms (810 ms without WAL)   |
| CPU time to open the file and read 10,000 records        | 77 ms       | 47 ms, and 2 ms to import it  |
| Flipped bits that silently altered a pass                | 0 of 200    | 54 of 200                     |
| After a kill, flipped bits that restored an erased pass  | 0 of 200    | 200 of 200, in the log        |
| Reading in a read-only directory                         | works       | fails                         |
"""

import json
import os
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from types import MappingProxyType
from typing import Any, NamedTuple

from harness.layout import STATE
from harness.storage import write_atomically

_HEADER = b"harness journal 8 of %d"
_DECODER = json.JSONDecoder()
_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=dict)
_EMPTY: Mapping[str, str] = MappingProxyType({})


class Record(NamedTuple):
    """What is known about a task's latest run.

    Only a pass that may be reused has a `key`. Any other record says in `note` why it has none, which is
    shown as the reason to run the task. The fields are stored by position, so changing them needs a new
    version in `_HEADER`.
    """

    note: str = ""
    # The digest of the task's key, and the key's parts by label, from which `harness why` names a change.
    key: str = ""
    parts: Mapping[str, str] = _EMPTY
    # The digest of each output pattern after the run.
    outputs: Mapping[str, str] = _EMPTY
    # The dependencies that the key does not cover, as `DependencyStore` packs them.
    dependencies: Sequence[str | Sequence[str]] = ()
    # For a case that a build's target waits for, the digests of the files that it wrote.
    written: Mapping[str, str] = _EMPTY
    # A random salt in the keys of the case's verdict stages. Dropping it invalidates them all.
    epoch: str = ""
    # The fields of each `InnerTest`.
    tests: Sequence[Sequence[Any]] = ()
    seconds: float = 0.0
    # Identifies the stored passes of the case's inner tests, which outlive a failure of the whole case.
    inner_results_id: str = ""
    # These two are as in `Result`.
    details: str = ""
    coverage: Sequence[str] = ()
    # When the run started and ended, as from `time.time_ns`.
    ran: Sequence[int] = (0, 0)
    # Which of the case's inner tests the pass covers, as in `Case.test_subset`. Empty for all.
    part: str = ""
    # For a CMake or Meson build, the targets that it built.
    targets: Sequence[str] = ()
    # The key under which signals kept the task from being observed. Under that key it runs unobserved at
    # once, since another try would only run it twice.
    unobservable_key: str = ""
    # The key under which the task last failed or was forgotten. A shared cache's pass with that key is not
    # fetched.
    invalidated_key: str = ""
    # For a pass that another checkout made, the identity of the run that made it. Otherwise empty.
    fetched_from: str = ""
    # The names of the stages that it used. Any other stage may be pruned.
    stages: Sequence[str] = ()

    @property
    def is_verdict_only(self) -> bool:
        """Whether the pass came from another checkout without outputs, so it had no effect here."""
        return bool(self.fetched_from) and not self.outputs


class _Records(Mapping[str, Record]):
    """A view of the journal that parses a line only on demand, since a run may select few of the tasks."""

    def __init__(self, lines: Mapping[str, bytes]) -> None:
        self._lines = lines

    def __getitem__(self, cache_id: str) -> Record:
        # The JSON starts after the checksum and its space, and its first item is the cache id.
        return Record._make(_DECODER.raw_decode(self._lines[cache_id].decode(), 9)[0][1:])

    def __contains__(self, cache_id: object) -> bool:
        return cache_id in self._lines

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)


def _cache_id_in(line: bytes) -> str:
    """Return a line's cache id, which starts after the checksum and `["`. Only an escaped one is parsed."""
    plain = line[11 : line.index(b'"', 11)]
    return str(json.loads(line[9:])[0]) if b"\\" in plain else plain.decode()


class Journal:
    """The journal of one project. Anyone may read it, but only the holder of the project's lock may write.

    `records` maps cache ids to records. `damaged` says that some or all of the file was discarded.
    `replaced` counts the records that have been replaced since it was opened.
    """

    def __init__(self, root: str) -> None:
        self._path = f"{root}/{STATE}/journal"
        self._lines: dict[str, bytes] = {}
        self._file: int | None = None
        self.records: Mapping[str, Record] = _Records(self._lines)
        self.damaged, self.replaced = False, 0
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
                self._lines[_cache_id_in(line)] = line
            else:
                # The damaged line may have erased any pass before it.
                self._lines.clear()
                self.damaged = True

    def put(self, cache_id: str, record: Record) -> None:
        """Replace a task's record, and write it at once, so that it survives a kill of the process.

        Raise `OSError` if it cannot be written. `records` is updated even then.
        """
        body = _ENCODER.encode([cache_id, *record]).encode()
        line, earlier = b"%08x %s" % (zlib.crc32(body), body), self._lines.get(cache_id)
        try:
            self._append(line + b"\n")
        except OSError as error:
            if earlier and record.invalidated_key:
                # The file may still hold the pass that this record erases, so it must go.
                with suppress(OSError):
                    os.unlink(self._path)
            raise OSError(error.errno, error.strerror, self._path) from None
        finally:
            self._lines[cache_id] = line
            self.replaced += earlier is not None

    def _append(self, content: bytes) -> None:
        if self._file is None:
            self._rewrite()  # Creates the file, and drops a torn last line that a killed run left.
            self._file = os.open(self._path, os.O_WRONLY | os.O_APPEND)
        while content:
            content = content[os.write(self._file, content) :]

    def forget(self, cache_id: str) -> None:
        """Erase a task's pass, if it has a record, and keep a shared cache from restoring that pass."""
        if record := self.records.get(cache_id):
            self.put(
                cache_id, Record("it was forgotten", invalidated_key=record.key or record.invalidated_key)
            )

    def remove(self, cache_ids: Collection[str]) -> None:
        """Remove the records of tasks that no longer exist."""
        for cache_id in cache_ids:
            del self._lines[cache_id]
        if cache_ids:
            self.close()
            self._rewrite()

    def close(self) -> None:
        """Rewrite the file without superseded lines, so that no truncation can restore an erased pass."""
        if self._file is not None:
            os.close(self._file)
        if self._file is not None or self.damaged:
            self._rewrite()
        self._file = None

    def _rewrite(self) -> None:
        write_atomically(self._path, b"\n".join([_HEADER % len(self._lines), *self._lines.values(), b""]))
