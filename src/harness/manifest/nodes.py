"""YAML as it was typed, with the place of every value, and the list of what is wrong with it."""

import time
from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple, NoReturn

from harness.errors import HarnessError

MOST_BYTES = 32 << 20
MOST_LEVELS = 100
MOST_NODES = 2_000_000
MOST_CASES = 1_000_000
# Of text in a file, with aliases or references expanded.
MOST_TEXT = 256 << 20

_MOST_SHOWN = 200
_MOST_GATHERED = 500
_LONGEST_PART = 1000
# One suggestion among 10,000 names takes 0.2 s. After this much CPU time, further errors go without.
_MAX_SUGGESTION_SECONDS = 2.0

# A function is called only if its error is shown.
Advice = str | Callable[[], str]


class Style(StrEnum):
    PLAIN = "plain"
    QUOTED = "quoted"
    BLOCK = "block"
    # A param, or the result of a substitution: text wherever text will do.
    COMPUTED = "computed"


class Node(NamedTuple):
    """A scalar is still text here: only a schema can say whether `010` is a number."""

    value: "str | list[Node] | dict[str, Node]"
    file: str = ""
    line: int = 0
    style: Style = Style.COMPUTED
    key_line: int = 0
    # Its references have been replaced, so any `${{` left in it is data.
    expanded: bool = False

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def key_place(self) -> str:
        return f"{self.file}:{self.key_line or self.line}"

    @property
    def is_null(self) -> bool:
        return self.style is Style.PLAIN and self.value in ("", "~", "null", "Null", "NULL")


class Problems:
    """Gathers errors so that they are reported in one go, and a mistake that many cases share only once."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str], tuple[str, Advice]] = {}
        self.count = 0
        # Once a file is unreadable, any name may be one that it declares.
        self.knows_all_names = True

    def add(self, place: str, what: str, advice: Advice = "", within: str = "") -> None:
        """Raises all the errors once there are more than anyone would read."""
        self.count += 1
        self._found.setdefault((place, _clipped(what)), (_clipped(within), advice))
        if len(self._found) > _MOST_GATHERED:
            raise self._error()

    def add_unknown(self, place: str, what: str, advice: Advice = "", within: str = "") -> None:
        if self.knows_all_names:
            self.add(place, what, advice, within)

    def stop(self, place: str, what: str, advice: Advice = "", within: str = "") -> NoReturn:
        """For a limit: to look for further errors would take the time that it is there to save."""
        self._found = dict(list(self._found.items())[: _MOST_SHOWN - 1])
        self.add(place, what, advice, within)
        raise self._error()

    def raise_any(self) -> None:
        if self._found:
            raise self._error()

    def _error(self) -> HarnessError:
        def position(key: tuple[str, str]) -> tuple[str, int, str]:
            file, _, line = key[0].rpartition(":")
            return file, len(line), line

        deadline = time.process_time() + _MAX_SUGGESTION_SECONDS
        messages = [self._message(*key, deadline) for key in sorted(self._found, key=position)[:_MOST_SHOWN]]
        if len(self._found) > _MOST_GATHERED:
            messages.append(f"and over {_MOST_GATHERED - _MOST_SHOWN} more errors")
        elif len(self._found) > _MOST_SHOWN:
            messages.append(f"and {len(self._found) - _MOST_SHOWN} more errors")
        return HarnessError("\n".join(messages))

    def _message(self, place: str, what: str, deadline: float) -> str:
        """One line, in which a character that cannot be seen is spelled out."""
        within, advice = self._found[place, what]
        if callable(advice):
            advice = advice() if time.process_time() < deadline else ""
        text = f"{what}{f' in {within}' if within else ''}.{_clipped(advice)}"
        return f"{place}: " + "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _clipped(text: str) -> str:
    half = _LONGEST_PART // 2
    return text if len(text) <= _LONGEST_PART else f"{text[:half]}...{text[-half:]}"
