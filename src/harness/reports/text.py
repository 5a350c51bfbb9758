"""Makes whatever a case printed fit to show."""

import re

# What XML 1.0 forbids, which also covers what would upset a terminal.
_UNFIT = "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"
_MAX_LINE, _MAX_LINES, _MAX_BYTES = 1000, 700, 24 << 10
_COLOUR = r"\x1b\[[0-9;]*[mK]"


def printable(text: str) -> str:
    """Drops colour codes, and spells out other control characters and bytes that are not UTF-8."""
    if text.isprintable():
        return text
    return re.sub(_UNFIT, _spell, re.sub(_COLOUR, "", text))


def bounded(message: str) -> str:
    """Return a message of limited length, in lines and in bytes. Its start and its end are kept."""
    if len(message) <= _MAX_LINE:
        return message
    kept = message if len(message) <= 1 << 20 else _middle_cut(message, 1 << 20)
    lines = [_middle_cut(line, _MAX_LINE) for line in printable(kept).split("\n")]
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES // 2 : -_MAX_LINES // 2] = [f"[{len(lines) - _MAX_LINES} lines left out]"]
    return _middle_cut("\n".join(lines), _MAX_BYTES)


def _middle_cut(text: str, most_bytes: int) -> str:
    content, half = text.encode(errors="surrogatepass"), most_bytes // 2
    if len(content) <= most_bytes:
        return text
    start, end = (part.decode(errors="ignore") for part in (content[:half], content[-half:]))
    return f"{start}[{len(content) - most_bytes} bytes left out]{end}"


def _spell(found: re.Match[str]) -> str:
    code = ord(found[0])
    if code < 0x100 or 0xDC80 <= code <= 0xDCFF:
        return f"\\x{code & 0xFF:02x}"
    return f"\\u{code:04x}"


def read_log(root: str, log: str, most: int = -1) -> str:
    """The log, or its last `most` bytes."""
    try:
        with open(f"{root}/{log}", "rb") as file:
            content = file.read()
    except OSError:
        return ""
    return printable((content[-most:] if most > 0 else content).decode(errors="surrogateescape"))
