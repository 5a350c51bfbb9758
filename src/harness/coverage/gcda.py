"""Adds up .gcda files, as a program does when it finds an earlier run's, and fits them to another build.

gcov-tool would take a process and a folder for each case. The format is that of gcc's `gcov-io.h`.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence

# The tags of records.
_FUNCTION = 0x01000000
_ARCS = 0x01A10000
_SUMMARY = 0xA1000000
_RECORD = struct.Struct("=Ii")


def gcc_release(content: bytes) -> int:
    """That of a .gcda or .gcno file: `B22*` is 12.2. Zero if it is not gcc's."""
    tens, units = struct.pack(">I", *struct.unpack_from("=I", content.ljust(8), 4))[:2]
    return (tens - ord("A")) * 10 + units - ord("0") if tens >= ord("A") else 0


def sum_counters(contents: Iterable[bytes]) -> list[bytes]:
    sums: dict[tuple[bytes | int, ...], list[list[int]]] = {}
    for content in contents:
        try:
            records = list(_parse(content))
        except struct.error:  # Its process was killed as it wrote.
            continue
        # The file with each list of counters replaced by its length. It is equal for runs of one build.
        skeleton = tuple(each if isinstance(each, bytes) else len(each) for each in records)
        counters = [each for each in records if isinstance(each, list)]
        totals = sums.setdefault(skeleton, [[0] * len(each) for each in counters])
        for total, counts in zip(totals, counters, strict=True):
            if any(counts):
                total[:] = map(int.__add__, total, counts)
    return [_serialize(skeleton, iter(totals)) for skeleton, totals in sums.items()]


def function_ids(notes: bytes) -> list[bytes]:
    """How a .gcno file knows each function: a number, a checksum of its place, and one of its flow."""
    position, unit = _layout(notes)
    # Past the folder's name, and a flag.
    position += 4 + struct.unpack_from("=I", notes, position)[0] * unit + 4
    return [
        notes[start : start + 12]
        for tag, start, _ in _record_ranges(notes, position, unit)
        if tag == _FUNCTION
    ]


def relocate_counters(content: bytes, theirs: Sequence[bytes], notes: bytes) -> bytes | None:
    """Counts from a build of the same source at another path, as if they were of the build of `notes`.

    A function's number and place depend on its file's path. None if the two builds differ in more.
    """
    ours = function_ids(notes)
    if content[4:8] != notes[4:8] or [each[8:] for each in theirs] != [each[8:] for each in ours]:
        return None
    new_ids, result = dict(zip(theirs, ours, strict=True)), bytearray(content)
    result[8:12] = notes[8:12]
    for tag, start, end in _record_ranges(content, *_layout(content)):
        if tag == _FUNCTION and end > start:
            if content[start:end] not in new_ids:
                return None
            result[start:end] = new_ids[content[start:end]]
    return bytes(result)


def _record_ranges(content: bytes, position: int, unit: int) -> Iterator[tuple[int, int, int]]:
    """Each record's tag, and where its data starts and ends. A negative length stands for that many zeros."""
    while position + _RECORD.size <= len(content):
        tag, length = _RECORD.unpack_from(content, position)
        start = position + _RECORD.size
        position = start + max(length, 0) * unit
        yield tag, start, position


def _layout(content: bytes) -> tuple[int, int]:
    """The bytes of the header, and of the unit that records' lengths are in."""
    return (16, 1) if gcc_release(content) >= 12 else (12, 4)


def _parse(content: bytes) -> Iterator[bytes | list[int]]:
    """The counts of each function, and as bytes all else but the number of runs."""
    header, unit = _layout(content)
    # The object's checksum, which gcov passes over, differs from one checkout to the next.
    yield content[:12].ljust(header, b"\0")
    for tag, start, end in _record_ranges(content, header, unit):
        if tag == _ARCS:
            words = struct.unpack_from(f"={(end - start) // 4}I", content, start)
            counts = [low | high << 32 for low, high in zip(words[::2], words[1::2], strict=True)]
            yield counts or [0] * (-_RECORD.unpack_from(content, start - _RECORD.size)[1] * unit // 8)
        elif tag != _SUMMARY:
            yield content[start - _RECORD.size : end]


def _serialize(skeleton: tuple[bytes | int, ...], totals: Iterator[list[int]]) -> bytes:
    assert isinstance(skeleton[0], bytes)
    unit, parts = _layout(skeleton[0])[1], []
    for each in skeleton:
        if isinstance(each, int):
            words = [word & 0xFFFFFFFF for count in next(totals) for word in (count, count >> 32)]
            each = _RECORD.pack(_ARCS, each * 8 // unit) + struct.pack(f"={len(words)}I", *words)
        parts.append(each)
    return b"".join(parts) + bytes(4)
