"""The exceptions of the `kernels` package, and "Did you mean" hints for their messages.

The harness imports this module on every run, so it must not import NumPy.
"""

from collections.abc import Iterable

# difflib is slow on long strings, and a misspelt word comes straight from the user's file.
_MAX_COMPARED_LENGTH = 1000


class KernelsError(Exception):
    """The base class of every error that is caused by the user's graph, data or machine."""


class GraphError(KernelsError):
    """An invalid graph, or invalid data for a graph.

    `line` is the line of the graph's text, if it is known. `message` is the error without that line number.
    """

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message if line is None else f"line {line}: {message}")
        self.message = message
        self.line = line


class UnknownName(GraphError, KeyError):
    """A lookup of a name that a `Scope` or a `Session` does not hold."""

    # KeyError would print the message in quotes.
    __str__ = Exception.__str__


class UnsupportedError(KernelsError):
    """A valid graph or model that needs a feature which the target or the importer lacks."""


class DeviceFault(KernelsError):
    """A violation of the device's rules by a running kernel, such as an access out of bounds."""


class KernelRunError(Exception):
    """The code under test gave no results that could be judged: it crashed, say, or wrote out of bounds.

    `fault` names the kind of failure, in words that like failures share. `details` is too long for a report,
    such as a traceback.
    """

    def __init__(self, message: str, fault: str = "wrong result", details: str = "") -> None:
        super().__init__(message)
        self.fault, self.details = fault, details


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the known word closest to `word`, or "" if none is close.

    The leading space lets the caller append the result to a finished sentence.
    """
    import difflib

    matches = difflib.get_close_matches(word[:_MAX_COMPARED_LENGTH], list(known), n=1)
    return f" Did you mean '{matches[0]}'?" if matches else ""


def suggestion_or_list(word: object, known: Iterable[str], what: str) -> str:
    """Return a "Did you mean" hint, or if no word is close, a sentence that lists all the known words.

    `what` is their plural noun, such as "inputs".
    """
    known = list(known)
    return suggestion(str(word), known) or f" The {what} are {', '.join(known) or 'none'}."
