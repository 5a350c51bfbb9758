"""Gives a manifest's text one form, however an editor saved it."""

import codecs

from harness.manifest.nodes import MOST_BYTES

# UTF-32's little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
SAVE_AS_UTF_8 = " Save the file as UTF-8."


class Unreadable(Exception):
    """Its arguments are the line, what is wrong, and advice."""


def clean(content: bytes) -> bytes:
    """UTF-8 with no BOM and no closing Ctrl-Z, in which every line ends in LF."""
    if len(content) > MOST_BYTES:
        raise Unreadable(1, f"the file is over the limit of {MOST_BYTES >> 20} MB", " Split it.")
    if encoding := next((name for mark, name in _MARKS.items() if content.startswith(mark)), None):
        try:
            content = content.decode(encoding).encode()
        except UnicodeDecodeError as error:
            line = len((content[: error.start].decode(encoding, "replace") + ".").encode().splitlines())
            raise Unreadable(line, f"this is not plain text ({error.reason})", SAVE_AS_UTF_8) from None
    content = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    content = content.removesuffix(b"\x1a\n").rstrip(b"\x1a")
    # Without its line break, a block at the end of the file would be another text.
    return content if content.endswith(b"\n") else content + b"\n"
