"""YAML as it was typed, with the place of every value, and the list of what is wrong with it."""

from enum import Enum
from typing import NamedTuple

from harness.errors import HarnessError

MOST_BYTES = 32 << 20
MOST_LEVELS = 100
MOST_NODES = 2_000_000
MOST_CASES = 1_000_000

_MOST_SHOWN = 200


class Style(Enum):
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
        self._messages: dict[tuple[str, str], str] = {}
        self.count = 0
        # Once a file is unreadable, any name may be one that it declares.
        self.knows_all_names = True

    def add(self, place: str, what: str, advice: str = "", within: str = "") -> None:
        self.count += 1
        self._messages.setdefault(
            (place, what), f"{place}: {what}{f' in {within}' if within else ''}.{advice}"
        )

    def add_unknown(self, place: str, what: str, advice: str = "", within: str = "") -> None:
        if self.knows_all_names:
            self.add(place, what, advice, within)

    def raise_any(self) -> None:
        def position(key: tuple[str, str]) -> tuple[str, int, str]:
            file, _, line = key[0].rpartition(":")
            return file, len(line), line

        messages = [self._messages[key] for key in sorted(self._messages, key=position)]
        if len(messages) > _MOST_SHOWN:
            messages[_MOST_SHOWN:] = [f"and {len(messages) - _MOST_SHOWN} more errors"]
        if messages:
            raise HarnessError("\n".join(messages))
