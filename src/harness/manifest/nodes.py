"""YAML as it was typed, with the place of every value, and the list of what is wrong with it."""

import time
from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple, NoReturn

from harness.errors import HarnessError

MAX_FILE_BYTES = 32 << 20
MAX_DEPTH = 100
MAX_NODES = 2_000_000
MAX_CASES = 1_000_000
# Of text in a file, with aliases or references expanded.
MAX_TEXT_BYTES = 256 << 20

_MAX_SHOWN_ERRORS = 200
_MAX_ERRORS = 500
_MAX_MESSAGE_PART_LENGTH = 1000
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
        self._errors: dict[tuple[str, str], tuple[str, Advice]] = {}
        self.count = 0
        # Once a file is unreadable, any name may be one that it declares.
        self.knows_all_names = True

    def add(self, place: str, message: str, advice: Advice = "", context: str = "") -> None:
        """Raises all the errors once there are more than anyone would read."""
        self.count += 1
        self._errors.setdefault((place, _truncate(message)), (_truncate(context), advice))
        if len(self._errors) > _MAX_ERRORS:
            raise self._error()

    def add_unknown_name(self, place: str, message: str, advice: Advice = "", context: str = "") -> None:
        if self.knows_all_names:
            self.add(place, message, advice, context)

    def abort(self, place: str, message: str, advice: Advice = "", context: str = "") -> NoReturn:
        """For a limit: to look for further errors would take the time that it is there to save."""
        self._errors = dict(list(self._errors.items())[: _MAX_SHOWN_ERRORS - 1])
        self.add(place, message, advice, context)
        raise self._error()

    def raise_if_any(self) -> None:
        if self._errors:
            raise self._error()

    def _error(self) -> HarnessError:
        def position(key: tuple[str, str]) -> tuple[str, int, str]:
            file, _, line = key[0].rpartition(":")
            return file, len(line), line

        deadline = time.process_time() + _MAX_SUGGESTION_SECONDS
        messages = [
            self._format(*key, deadline) for key in sorted(self._errors, key=position)[:_MAX_SHOWN_ERRORS]
        ]
        if len(self._errors) > _MAX_ERRORS:
            messages.append(f"and over {_MAX_ERRORS - _MAX_SHOWN_ERRORS} more errors")
        elif len(self._errors) > _MAX_SHOWN_ERRORS:
            messages.append(f"and {len(self._errors) - _MAX_SHOWN_ERRORS} more errors")
        return HarnessError("\n".join(messages))

    def _format(self, place: str, message: str, deadline: float) -> str:
        """One line, in which a character that cannot be seen is spelled out."""
        context, advice = self._errors[place, message]
        if callable(advice):
            advice = advice() if time.process_time() < deadline else ""
        text = f"{message}{f' in {context}' if context else ''}.{_truncate(advice)}"
        return f"{place}: " + "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _truncate(text: str) -> str:
    half = _MAX_MESSAGE_PART_LENGTH // 2
    return text if len(text) <= _MAX_MESSAGE_PART_LENGTH else f"{text[:half]}...{text[-half:]}"
