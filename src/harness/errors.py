"""Errors that reach the user as a message, never as a traceback."""

from bisect import bisect_left
from collections.abc import Iterable

# difflib takes tens of microseconds a name, and time that grows with the square of a name's length.
_MOST_COMPARED = 50
_LONGEST_COMPARED = 200
_MOST_LISTED = 30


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
    for spelling in dict.fromkeys((word, word.lower())) if len(word) <= _LONGEST_COMPARED else ():
        likely = names if len(names) <= _MOST_COMPARED else _with_like_ends(spelling, names)
        if close := difflib.get_close_matches(spelling, likely, n=1):
            return f" Did you mean '{close[0]}'?"
    return f" {otherwise}" if otherwise else ""


def choices(word: str, known: Iterable[str]) -> str:
    """Like `suggestion`, but lists the known words when none is close."""
    names = sorted(known)
    listing = ", ".join(names[:_MOST_LISTED]) + (", ..." if len(names) > _MOST_LISTED else "")
    return suggestion(word, names, f"Known: {listing}." if names else "None is declared.")


def _with_like_ends(word: str, names: list[str]) -> list[str]:
    """A few of the names. A slip leaves what is before it and what is after it as they were."""
    lines, backwards = "\n".join(["", *names, ""]), word[::-1]
    by_start = _starting_like(backwards, _starting_like(word, lines)[::-1], 4)[::-1]
    by_end = _starting_like(word, _starting_like(backwards, lines[::-1])[::-1], 4)
    return list(filter(None, dict.fromkeys((by_start + by_end).split("\n"))))


def _starting_like(word: str, lines: str, most: int = 1000) -> str:
    """The lines that share the longest start with the word. Each stands between two line breaks."""
    shared = bisect_left(range(1, len(word) + 1), True, key=lambda length: "\n" + word[:length] not in lines)
    start = "\n" + word[:shared]
    rests = lines[:-1].split(start, most + 1)[1 : most + 1]
    return "".join([start + rest.partition("\n")[0] for rest in rests]) + "\n"
