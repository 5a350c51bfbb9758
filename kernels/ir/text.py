"""Gives a graph's text one form, however an editor saved it."""

import textwrap


def encoding_of(content: bytes) -> str:
    return "utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"


def clean(text: str) -> str:
    """Every line keeps its number."""
    lines = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    lines = "\n".join(line.rstrip(" \t") for line in lines.split("\n")).rstrip("\x1a\n")
    return textwrap.dedent(lines) + "\n"
