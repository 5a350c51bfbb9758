"""Reads .gcno files, sums .gcda files, and adapts those to a build of the same sources at another path.

gcov-tool can sum them too, but would take a process and a directory for each case.

The format is that of gcc's `gcov-io.h`, in 32-bit words of the machine's byte order:

    header    magic, gcc's version, the stamp of the compilation and, since gcc 12, a checksum
    record    tag, length, data. The length is in bytes since gcc 12, and in words before
    FUNCTION  the function's id: a number, a checksum of its place, and one of its control flow
    ARCS      its 64-bit counters, low word first. A negative length stands for zeros, with no data
    SUMMARY   the number of runs, which no report uses

A .gcno file has the same header, since gcc 9 the compiler's working directory and a flag, and then records:

    FUNCTION  the function's id, its mangled name, since gcc 9 a flag, and then the name of its file
    LINES     the number of a block, and its lines. A 0 comes before the name of each file, and at the end

A name is its length, and then its bytes padded with zeros. clang writes the format of gcc 4.8, or in later
versions that of gcc 11.1.
"""

import os
import struct
import sys
from collections.abc import Iterable, Iterator, Sequence

# The tags of records.
_FUNCTION = 0x01000000
_ARCS = 0x01A10000
_LINES = 0x01450000
_SUMMARIES = (0xA1000000, 0xA3000000)
_RECORD = struct.Struct("=Ii")


def gcc_release(content: bytes) -> int:
    """Return the major version of the gcc that a .gcda or .gcno file is from, or 0 for a very old one.

    The header spells 12.2 as `B22*`.
    """
    tens, units = struct.pack(">I", *struct.unpack_from("=I", content.ljust(8), 4))[:2]
    return (tens - ord("A")) * 10 + units - ord("0") if tens >= ord("A") else 0


def is_whole(counters: bytes) -> bool:
    """Return whether a .gcda file ends with its closing zeros. If not, its process was killed as it wrote."""
    header, unit = _layout(counters)
    end = max((end for _, _, end in _record_ranges(counters, header, unit)), default=header)
    return end <= len(counters) > header and len(counters) % 4 == 0 and counters.endswith(bytes(4))


def sum_counters(contents: Iterable[bytes]) -> list[bytes]:
    """Add up .gcda files, as a program does when it finds the file of an earlier run.

    Files from different builds of the object cannot be added, so one sum is returned for each build. The
    files must be `is_whole`.
    """
    sums: dict[tuple[bytes | int, ...], list[list[int]]] = {}
    for content in contents:
        records = list(_parse(content))
        # The file with each list of counters replaced by its length. It is equal for runs of one build.
        skeleton = tuple(each if isinstance(each, bytes) else len(each) for each in records)
        counters = [each for each in records if isinstance(each, list)]
        totals = sums.setdefault(skeleton, [[0] * len(each) for each in counters])
        for total, counts in zip(totals, counters, strict=True):
            if any(counts):
                total[:] = map(int.__add__, total, counts)
    return [_serialize(skeleton, iter(totals)) for skeleton, totals in sums.items()]


def function_ids(notes: bytes) -> list[bytes]:
    """Return the 12-byte id of each function in a .gcno file."""
    return [notes[start : start + 12] for tag, start, _ in _note_ranges(notes) if tag == _FUNCTION]


def is_from_clang(notes: bytes) -> bool:
    """Return whether clang wrote a .gcno file. It repeats the stamp as each function's last checksum."""
    return all(each[8:] == notes[8:12] for each in function_ids(notes))


def belongs_to(counters: bytes, notes: bytes) -> bool:
    """Return whether a .gcda file is from the build of its object that wrote the .gcno file `notes`."""
    ranges = _record_ranges(counters, *_layout(counters))
    ids = {counters[start:end] for tag, start, end in ranges if tag == _FUNCTION and end > start}
    return counters[4:12] == notes[4:12] and ids.issubset(function_ids(notes))


def function_lines(notes: bytes) -> dict[str, set[int]]:
    """Return the lines that each function has in its own file, by its mangled name."""
    found: dict[str, set[int]] = {}
    function = own_file = file = ""
    for tag, start, end in _note_ranges(notes):
        if tag == _FUNCTION:
            function, position = _read_name(notes, start + 12)
            own_file, _ = _read_name(notes, position + 4 * bool(gcc_release(notes)))
            found[function] = set()
        position = start + 4
        while tag == _LINES and position < end:
            (number,), position = struct.unpack_from("=I", notes, position), position + 4
            if not number:
                file, position = _read_name(notes, position)
            elif file == own_file:
                found[function].add(number)
    return found


def _note_ranges(notes: bytes) -> Iterator[tuple[int, int, int]]:
    position, unit = _layout(notes)
    if gcc_release(notes):
        position = _read_name(notes, position)[1] + 4
    return _record_ranges(notes, position, unit)


def _read_name(notes: bytes, position: int) -> tuple[str, int]:
    """Return the name at an offset, and the offset after it."""
    end = position + 4 + int.from_bytes(notes[position : position + 4], sys.byteorder) * _layout(notes)[1]
    return os.fsdecode(notes[position + 4 : end].rstrip(b"\0")), end


def relocate_counters(content: bytes, theirs: Sequence[bytes], notes: bytes) -> bytes | None:
    """Rewrite a .gcda file from another checkout's build so that it matches the .gcno file `notes`.

    `theirs` are the `function_ids` of that other build. A function's number and the checksum of its place
    depend on the path of its source, so they are replaced. Return None if the builds differ in more than
    that: in gcc's version, or in any function's control flow.
    """
    ours = function_ids(notes)
    if content[4:8] != notes[4:8] or [each[8:] for each in theirs] != [each[8:] for each in ours]:
        return None
    new_ids, result = dict(zip(theirs, ours, strict=True)), bytearray(content)
    result[8:12] = notes[8:12]  # gcov rejects counters whose stamp is not that of the notes.
    for tag, start, end in _record_ranges(content, *_layout(content)):
        if tag == _FUNCTION and end > start:
            if content[start:end] not in new_ids:
                return None
            result[start:end] = new_ids[content[start:end]]
    return bytes(result)


def _record_ranges(content: bytes, position: int, unit: int) -> Iterator[tuple[int, int, int]]:
    """Yield each record's tag, and the offsets at which its data starts and ends."""
    while position + _RECORD.size <= len(content):
        tag, length = _RECORD.unpack_from(content, position)
        start = position + _RECORD.size
        position = start + max(length, 0) * unit
        yield tag, start, position


def _layout(content: bytes) -> tuple[int, int]:
    """Return the size in bytes of the header, and of the unit of the records' lengths."""
    return (16, 1) if gcc_release(content) >= 12 else (12, 4)


def _parse(content: bytes) -> Iterator[bytes | list[int]]:
    """Yield the header and records of a .gcda file: counters as lists, the rest as bytes, and no summary."""
    header, unit = _layout(content)
    # The object's checksum, which gcov ignores, differs from one checkout to the next.
    yield content[:12].ljust(header, b"\0")
    for tag, start, end in _record_ranges(content, header, unit):
        if tag == _ARCS:
            words = struct.unpack_from(f"={(end - start) // 4}I", content, start)
            counts = [low | high << 32 for low, high in zip(words[::2], words[1::2], strict=True)]
            yield counts or [0] * (-_RECORD.unpack_from(content, start - _RECORD.size)[1] * unit // 8)
        elif tag not in _SUMMARIES:
            yield content[start - _RECORD.size : end]


def _serialize(skeleton: tuple[bytes | int, ...], totals: Iterator[list[int]]) -> bytes:
    """Return the .gcda file for a skeleton, with the next list of totals in the place of each length."""
    assert isinstance(skeleton[0], bytes)
    unit, parts = _layout(skeleton[0])[1], []
    for each in skeleton:
        if isinstance(each, int):
            words = [word & 0xFFFFFFFF for count in next(totals) for word in (count, count >> 32)]
            each = _RECORD.pack(_ARCS, each * 8 // unit) + struct.pack(f"={len(words)}I", *words)
        parts.append(each)
    return b"".join(parts) + bytes(4)
