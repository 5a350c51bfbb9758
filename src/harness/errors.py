"""Errors that reach the user as a message, never as a traceback."""

from collections.abc import Iterable

# difflib's time grows with the square of a name's length, so a longer word gets no suggestion.
_MAX_WORD_LENGTH = 200
_MAX_LISTED_NAMES = 30


class HarnessError(Exception):
    """Bad usage or a bad manifest. The message says where, what, and what to do."""


def missing_extra(what: str, extra: str) -> HarnessError:
    return HarnessError(f"{what} needs an extra. Install it with: pip install 'fusion-harness[{extra}]'")


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def suggestion(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """A sentence to follow "unknown X.": the closest known word if one is close, else `otherwise`."""
    import difflib

    names = list(known)
    for spelling in dict.fromkeys((word, word.lower())) if len(word) <= _MAX_WORD_LENGTH else ():
        if close := difflib.get_close_matches(spelling, names, n=1):
            return f" Did you mean '{close[0]}'?"
    return f" {otherwise}" if otherwise else ""


def choices(word: str, known: Iterable[str]) -> str:
    """Like `suggestion`, but lists the known words when none is close."""
    names = sorted(known)
    listing = ", ".join(names[:_MAX_LISTED_NAMES]) + (", ..." if len(names) > _MAX_LISTED_NAMES else "")
    return suggestion(word, names, f"Known: {listing}." if names else "None is declared.")
