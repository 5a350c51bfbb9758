"""Shows where two contents first differ."""

import re
from itertools import islice

_CONTEXT_LINES = 2
_MAX_SHOWN_LINES = 30
_MAX_SHOWN_WIDTH = 200
# difflib can take cubic time, so it gets only this much of each side.
_MAX_COMPARED_LINES = 200
_MAX_COMPARED_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 16


def describe_difference(old: bytes, new: bytes, old_name: str, new_name: str) -> str:
    """Describe where two contents first differ, in linear time and a bounded number of lines.

    The result is the start of a unified diff. For binary contents it is an offset, and for a difference far
    into a long line it is an excerpt of that line.
    """
    import difflib

    offset = _first_difference(old, new)
    if b"\0" in old or b"\0" in new:
        return f"they have {len(old)} and {len(new)} bytes, and first differ at offset {offset}"
    start = line_start = old.rfind(b"\n", 0, offset) + 1
    if offset - line_start > _MAX_SHOWN_WIDTH // 2:
        number = old.count(b"\n", 0, offset) + 1
        ends = (_decode(each[offset - 40 : offset + 60]).partition("\n")[0] for each in (old, new))
        where = f"in line {number}, at byte {offset - line_start + 1}"
        return f"they first differ {where}:\n-...{next(ends)}\n+...{next(ends)}"
    # Start a few lines earlier, for context, unless those lines are huge.
    for _ in range(_CONTEXT_LINES):
        start = old.rfind(b"\n", 0, max(0, start - 1)) + 1
    start = start if line_start - start < _BLOCK_BYTES else line_start
    sides = [
        _decode(each[start : start + _MAX_COMPARED_BYTES]).splitlines()[:_MAX_COMPARED_LINES]
        for each in (old, new)
    ]
    lines = difflib.unified_diff(sides[0], sides[1], old_name, new_name, n=_CONTEXT_LINES, lineterm="")
    skipped = old.count(b"\n", 0, start)
    shown = (_shift_hunk_header(line, skipped) if line[:2] == "@@" else _truncate(line) for line in lines)
    return "\n".join(islice(shown, _MAX_SHOWN_LINES)) or "only the line endings differ"


def _first_difference(old: bytes, new: bytes) -> int:
    """Return the offset of the first byte that differs, or else the length of the shorter content."""
    end = min(len(old), len(new))
    # Comparing whole blocks is fast. Only the block that differs is gone through byte by byte.
    blocks = (
        at for at in range(0, end, _BLOCK_BYTES) if old[at : at + _BLOCK_BYTES] != new[at : at + _BLOCK_BYTES]
    )
    return next((at for at in range(next(blocks, end), end) if old[at] != new[at]), end)


def _decode(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def _shift_hunk_header(header: str, skipped: int) -> str:
    """Add the lines that were skipped before the diff to the line numbers of a `@@` header."""
    return re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + skipped), header)


def _truncate(line: str) -> str:
    return line if len(line) <= _MAX_SHOWN_WIDTH else f"{line[:_MAX_SHOWN_WIDTH]}..."
