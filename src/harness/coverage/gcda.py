"""Adds up .gcda files, as a program does when it finds one from an earlier run.

gcov-tool would take a process and a folder for each case. The format is that of gcc's `gcov-io.h`.
"""

import struct
from collections.abc import Iterable, Iterator

_ARCS, _SUMMARY = 0x01A10000, 0xA1000000
_RECORD = struct.Struct("=Ii")


def gcc_release(content: bytes) -> int:
    """That of a .gcda or .gcno file: `B22*` is 12.2. Zero if it is not gcc's."""
    tens, units = struct.pack(">I", *struct.unpack_from("=I", content.ljust(8), 4))[:2]
    return (tens - ord("A")) * 10 + units - ord("0") if tens >= ord("A") else 0


def summed(contents: Iterable[bytes]) -> list[bytes]:
    """One sum for each program that the files are of."""
    sums: dict[tuple[bytes | int, ...], list[list[int]]] = {}
    for content in contents:
        try:
            records = list(_records(content))
        except struct.error:  # Its process was killed as it wrote.
            continue
        outline = tuple(each if isinstance(each, bytes) else len(each) for each in records)
        counters = [each for each in records if isinstance(each, list)]
        for total, own in zip(
            sums.setdefault(outline, [[0] * len(each) for each in counters]), counters, strict=True
        ):
            if any(own):
                total[:] = map(int.__add__, total, own)
    return [_joined(outline, iter(totals)) for outline, totals in sums.items()]


def _layout(content: bytes) -> tuple[int, int]:
    """The bytes of the header, and of the unit that records' lengths are in."""
    return (16, 1) if gcc_release(content) >= 12 else (12, 4)


def _records(content: bytes) -> Iterator[bytes | list[int]]:
    """The counts of each function, and as bytes all else but the number of runs."""
    position, unit = _layout(content)
    yield content[:position]
    while position + _RECORD.size <= len(content):
        tag, length = _RECORD.unpack_from(content, position)
        start = position + _RECORD.size
        # A negative length stands for that many zeros.
        end = start + max(length, 0) * unit
        if tag == _ARCS:
            words = struct.unpack_from(f"={length * unit // 4}I", content, start) if length > 0 else ()
            counts = [low | high << 32 for low, high in zip(words[::2], words[1::2], strict=True)]
            yield counts or [0] * (-length * unit // 8)
        elif tag != _SUMMARY:
            yield content[position:end]
        position = end


def _joined(outline: tuple[bytes | int, ...], totals: Iterator[list[int]]) -> bytes:
    assert isinstance(outline[0], bytes)
    unit, parts = _layout(outline[0])[1], []
    for each in outline:
        if isinstance(each, int):
            words = [word & 0xFFFFFFFF for count in next(totals) for word in (count, count >> 32)]
            each = _RECORD.pack(_ARCS, each * 8 // unit) + struct.pack(f"={len(words)}I", *words)
        parts.append(each)
    return b"".join(parts) + bytes(4)
