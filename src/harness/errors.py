"""Define the error that users see as a message, never as a traceback, and helpers that word it."""

from collections.abc import Iterable

# difflib's time grows with the square of a name's length, so a longer word gets no suggestion.
_MAX_WORD_LENGTH = 200
_MAX_LISTED_NAMES = 30


class HarnessError(Exception):
    """A mistake in the usage or in a manifest. The message says where, what, and what to do."""


def missing_extra_error(what: str, extra: str) -> HarnessError:
    """Return the error for a feature, `what`, whose optional dependencies are not installed."""
    return HarnessError(f"{what} needs an extra. Install it with: pip install 'fusion-harness[{extra}]'")


def summary(error: BaseException) -> str:
    """Return an exception's type and message, as in `KeyError: 'x'`."""
    return f"{type(error).__name__}: {error}"


def suggestion(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """Return " Did you mean 'x'?" with the known name closest to `word`, or else `otherwise`.

    A result that is not empty starts with a space, so that it can follow a sentence. If nothing is close, the
    word is tried again in lower case. The search takes 0.2 s among 10,000 similar names, so make a suggestion
    only for an error that is shown.
    """
    import difflib

    names = list(known)
    for spelling in dict.fromkeys((word, word.lower())) if len(word) <= _MAX_WORD_LENGTH else ():
        if close := difflib.get_close_matches(spelling, names, n=1):
            return f" Did you mean '{close[0]}'?"
    return f" {otherwise}" if otherwise else ""


def suggestion_or_list(word: str, known: Iterable[str]) -> str:
    """Return a `suggestion` for `word`, or list the known names if none is close."""
    names = sorted(known)
    listing = ", ".join(names[:_MAX_LISTED_NAMES]) + (", ..." if len(names) > _MAX_LISTED_NAMES else "")
    return suggestion(word, names, f"Known: {listing}." if names else "None is declared.")
