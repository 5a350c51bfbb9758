"""The errors that the package raises."""

import difflib
from collections.abc import Iterable

_LONGEST_COMPARED = 1000


class KernelsError(Exception):
    """The base of every error that is about the user's graph, data or machine."""


class GraphError(KernelsError):
    """A graph, or the data given to it, is wrong. `line` is its line in the text, when it has one."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message if line is None else f"line {line}: {message}")
        self.message = message
        self.line = line


class UnknownName(GraphError, KeyError):
    """A scope or a session holds nothing by that name."""

    __str__ = Exception.__str__


class UnsupportedError(KernelsError):
    """A valid graph needs something that the target lacks."""


class DeviceFault(KernelsError):
    """A running kernel broke one of the device's rules."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or nothing."""
    matches = difflib.get_close_matches(word[:_LONGEST_COMPARED], list(known), n=1)
    return f" Did you mean '{matches[0]}'?" if matches else ""


def suggestion_or_list(word: object, known: Iterable[str], what: str) -> str:
    """A sentence that offers the nearest known word, or else names them all as `what`, such as "inputs"."""
    known = list(known)
    return suggestion(str(word), known) or f" The {what} are {', '.join(known) or 'none'}."
