"""Gives a graph's text one form, however an editor saved it."""

import ast
import textwrap


def clean(text: str) -> str:
    """Every line keeps its number."""
    lines = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    lines = "\n".join(line.rstrip(" \t") for line in lines.split("\n")).rstrip("\n")
    return textwrap.dedent(lines) + "\n"


def side_files(text: str) -> list[str]:
    """Those that the graph's constants name. Text that does not parse fails the case anyway."""
    if "file" not in text and text.isascii():
        return []
    try:
        nodes = list(ast.walk(ast.parse(clean(text))))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    calls = (node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "file")
    return [str(word.value) for call in calls for word in call.args if isinstance(word, ast.Constant)]
