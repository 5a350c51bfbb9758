"""Errors that reach the user as a message, never as a traceback."""

from collections.abc import Iterable


class HarnessError(Exception):
    """Bad usage or a bad manifest. The message says where, what, and what to do."""


def missing_extra(what: str, extra: str) -> HarnessError:
    return HarnessError(
        f"{what} needs the extra `{extra}`. In a checkout of fusion-harness, run: pip install '.[{extra}]'"
    )


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def suggestion(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """A sentence to follow "unknown X.": the closest known word if one is close, else `otherwise`."""
    import difflib

    names = list(known)
    close = difflib.get_close_matches(word, names, n=1) or difflib.get_close_matches(word.lower(), names, n=1)
    if close:
        return f" Did you mean '{close[0]}'?"
    return f" {otherwise}" if otherwise else ""


def choices(word: str, known: Iterable[str]) -> str:
    """Like `suggestion`, but lists the known words when none is close."""
    names = sorted(known)
    listing = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return suggestion(word, names, f"Known: {listing}." if names else "None is declared.")
