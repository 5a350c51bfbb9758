"""Makes whatever a case printed safe to show, and limits its length."""

import re

# What XML 1.0 forbids, which also covers what would upset a terminal.
_UNPRINTABLE = "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"
_MAX_LINE_BYTES, _MAX_LINES, _MAX_BYTES = 1000, 700, 24 << 10
_COLOUR = r"\x1b\[[0-9;]*[mK]"


def printable(text: str) -> str:
    """Return the text without colour codes, and with control characters and invalid UTF-8 escaped."""
    if text.isprintable():
        return text
    return re.sub(_UNPRINTABLE, _escape, re.sub(_COLOUR, "", text))


def truncate_message(message: str) -> str:
    """Return a message cut to the limits on line length, lines and bytes. Each cut removes the middle."""
    if len(message) <= _MAX_LINE_BYTES:
        return message
    # A rough first cut bounds the work on a huge message.
    text = message if len(message) <= 1 << 20 else _cut_middle(message, 1 << 20)
    lines = [_cut_middle(line, _MAX_LINE_BYTES) for line in printable(text).split("\n")]
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES // 2 : -_MAX_LINES // 2] = [f"[{len(lines) - _MAX_LINES} lines left out]"]
    return _cut_middle("\n".join(lines), _MAX_BYTES)


def _cut_middle(text: str, max_bytes: int) -> str:
    content, half = text.encode(errors="surrogatepass"), max_bytes // 2
    if len(content) <= max_bytes:
        return text
    start, end = (part.decode(errors="ignore") for part in (content[:half], content[-half:]))
    return f"{start}[{len(content) - max_bytes} bytes left out]{end}"


def _escape(found: re.Match[str]) -> str:
    """Return the escape for one character. A surrogate that stands for a raw byte is shown as that byte."""
    code = ord(found[0])
    if code < 0x100 or 0xDC80 <= code <= 0xDCFF:
        return f"\\x{code & 0xFF:02x}"
    return f"\\u{code:04x}"


def read_log(root: str, log: str, max_bytes: int = -1) -> str:
    """Return a log as printable text, or only its last `max_bytes`. One that cannot be read gives ""."""
    try:
        with open(f"{root}/{log}", "rb") as file:
            content = file.read()
    except OSError:
        return ""
    return printable((content[-max_bytes:] if max_bytes > 0 else content).decode(errors="surrogateescape"))
