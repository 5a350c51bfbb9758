"""Makes whatever a case printed fit to show."""

import re

# What XML 1.0 forbids, which also covers what would upset a terminal.
_UNFIT = "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"
_COLOUR = r"\x1b\[[0-9;]*[mK]"


def printable(text: str) -> str:
    """Drops colour codes, and spells out other control characters and bytes that are not UTF-8."""
    if text.isprintable():
        return text
    return re.sub(_UNFIT, _spell, re.sub(_COLOUR, "", text))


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
