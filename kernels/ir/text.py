"""Normalises a graph's text, and lists the side files that it names, without building the graph.

The harness calls `side_files` on every run to find a case's dependencies, so this module must not import
NumPy. `constants.py` describes side files.
"""

import ast
import textwrap


def normalise_text(text: str) -> str:
    """Remove a BOM, trailing blanks and common indentation, and convert every line ending to LF.

    Every line keeps its number, so that errors point to the original text.
    """
    lines = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    lines = "\n".join(line.rstrip(" \t") for line in lines.split("\n")).rstrip("\n")
    return textwrap.dedent(lines) + "\n"


def side_files(text: str) -> list[str]:
    """Return the paths that the text's `file("...")` constants name.

    Text with a syntax error gives an empty list: the parser reports the error when the case runs.
    """
    # Most graphs need no parsing. Python folds some non-ASCII letters to ASCII, so they could spell `file`.
    if "file" not in text and text.isascii():
        return []
    try:
        nodes = list(ast.walk(ast.parse(normalise_text(text))))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    calls = (node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "file")
    return [str(word.value) for call in calls for word in call.args if isinstance(word, ast.Constant)]
