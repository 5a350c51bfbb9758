"""Gives a graph's text one form, however an editor saved it."""

import textwrap


def clean(text: str) -> str:
    """Every line keeps its number."""
    lines = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    lines = "\n".join(line.rstrip(" \t") for line in lines.split("\n")).rstrip("\x1a\n")
    return textwrap.dedent(lines) + "\n"
