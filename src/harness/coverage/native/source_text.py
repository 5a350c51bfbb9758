"""Tells what it can of a C or C++ file from its text alone: its exclusions, its code and its conditions."""

import re

_MARKER = re.compile(r"\b(?:LCOV|GCOVR?)_EXCL_(LINE|START|STOP)\b")
# Comments, string and character literals, and preprocessor lines.
_NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'|^[ \t]*#(?:\\\n|[^\n])*""",
    re.DOTALL | re.MULTILINE,
)
# The `) {` that opens a body, a brace, a semicolon, or a keyword that branches.
_TOKEN = re.compile(r"\)[\s\w]*(?:->[^;{}]*)?\{|[{};]|\b(?:if|for|while|switch)\b")
# What can branch: a keyword, an operator, or a macro, which may hide either.
_CONDITION = re.compile(r"\b(?:if|for|while|switch|and|or|assert)\b|&&|\|\||\?|\b[A-Z][A-Z\d_]+\s*\(")
_STATEMENT = re.compile(r"\bfor\s*\([^;{}]*;[^;{}]*;[^;{}]*|[^\s;{}](?:(?!\bfor\b)[^;{}])*")


def excluded_lines(text: str) -> set[int]:
    """Return the numbers of the lines that lcov's or gcovr's exclusion markers leave out."""
    found, is_excluded = set(), False
    for number, line in enumerate(text.split("\n"), 1) if "_EXCL_" in text else ():
        markers = _MARKER.findall(line)
        is_excluded = "START" in markers or (is_excluded and "STOP" not in markers)
        if is_excluded or "LINE" in markers:
            found.add(number)
    return found


def estimate_executable_lines(text: str) -> list[int]:
    """Guess which lines of a file that was never compiled hold code, so that they can count as not run.

    They are the lines where a function opens and, inside one, those with a branch or the end of a statement.
    """
    code = _code_in(text)
    lines: dict[int, None] = {}
    depth, number, position = 0, 1, 0
    for token in _TOKEN.finditer(code):
        number, position = number + code.count("\n", position, token.start()), token.start()
        # Outside a function, a plain brace opens a type, a namespace or an initialiser, and is not counted.
        if token[0].startswith(")") or (token[0] == "{" and depth):
            depth += 1
        elif token[0] == "}":
            depth = max(depth - 1, 0)
        if depth and token[0] not in "{}":
            lines[number] = None
    return list(lines)


def conditional_lines(text: str) -> set[int]:
    """Return the lines of each statement that may branch, other than by an exception."""
    code, lines, number, position = _code_in(text), set[int](), 1, 0
    for statement in _STATEMENT.finditer(code):
        number, position = number + code.count("\n", position, statement.start()), statement.start()
        if _CONDITION.search(statement[0]):
            lines.update(range(number, number + statement[0].count("\n") + 1))
    return lines


def _code_in(text: str) -> str:
    return _NOT_CODE.sub(lambda found: "\n" * found[0].count("\n"), text)
