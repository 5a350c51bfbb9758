"""Define the tree of a parsed manifest, the limits on its size, and the collector of its errors.

The limits keep a small file from using unbounded time or memory through aliases, references or matrices. They
are documented in docs/running/manifests.md.
"""

import time
from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple, NoReturn

from harness.errors import HarnessError

# The size of a manifest, and of one string after its references are substituted.
MAX_FILE_BYTES = 32 << 20
# The nesting of values, references, paths and suite names.
MAX_DEPTH = 100
# The nodes in one file, with aliases or references expanded.
MAX_NODES = 2_000_000
MAX_CASES = 1_000_000
# The text in one file, with aliases or references expanded.
MAX_TEXT_BYTES = 256 << 20

_MAX_SHOWN_ERRORS = 200
_MAX_ERRORS = 500
_MAX_MESSAGE_PART_LENGTH = 1000
# One suggestion among 10,000 names takes 0.2 s. After this much CPU time, further errors go without.
_MAX_SUGGESTION_SECONDS = 2.0

# Sentences that say how to fix an error, starting with a space. Advice that is slow to work out is passed as
# a function, which is called only if its error is shown.
Advice = str | Callable[[], str]


class Style(StrEnum):
    """How a scalar was written, which decides whether it may be read as a number, a boolean or null."""

    PLAIN = "plain"
    QUOTED = "quoted"
    # A `|` or `>` block.
    BLOCK = "block"
    # A param, or the result of a substitution. It takes the type that the schema wants, as a plain scalar
    # does, but is never null. Lists and mappings have this style too.
    COMPUTED = "computed"


class Node(NamedTuple):
    """A YAML value with the place where it was written.

    A scalar is still a string here, because only a schema can say whether `010` is a number. A YAML alias
    shares its `value` object with the anchor. A built-in value or a param has no `file`.
    """

    value: "str | list[Node] | dict[str, Node]"
    file: str = ""
    line: int = 0
    style: Style = Style.COMPUTED
    # The line of its key, if it is a value in a mapping.
    key_line: int = 0
    # Whether its references have been substituted, so that any `${{` left in it is data.
    expanded: bool = False

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def key_place(self) -> str:
        """The place of the key that this value belongs to, or else of the value itself."""
        return f"{self.file}:{self.key_line or self.line}"

    @property
    def is_null(self) -> bool:
        """Whether the value is one of YAML's spellings of null, or was left out."""
        return self.style is Style.PLAIN and self.value in ("", "~", "null", "Null", "NULL")


class Problems:
    """A collector of errors, so that one load can report them all.

    The same message at the same place is shown once, however many cases share the mistake. Each error is one
    line: `PLACE: MESSAGE in CONTEXT. ADVICE`.
    """

    def __init__(self) -> None:
        # The context and advice of each error, by its place and message.
        self._errors: dict[tuple[str, str], tuple[str, Advice]] = {}
        # This counts repeats too, so that a caller can tell whether a step found any error.
        self.count = 0
        # False once a file is unreadable, since any unknown name may be one that the file declares.
        self.knows_all_names = True

    def add(self, place: str, message: str, advice: Advice = "", context: str = "") -> None:
        """Record an error. `context` names what it was found in, such as "case 'a'".

        Once there are more errors than anyone would read, raise them all.
        """
        self.count += 1
        self._errors.setdefault((place, _truncate(message)), (_truncate(context), advice))
        if len(self._errors) > _MAX_ERRORS:
            raise self._error()

    def add_unknown_name(self, place: str, message: str, advice: Advice = "", context: str = "") -> None:
        """Record an error about an unknown name, unless an unreadable file may declare that name."""
        if self.knows_all_names:
            self.add(place, message, advice, context)

    def abort(self, place: str, message: str, advice: Advice = "", context: str = "") -> NoReturn:
        """Record an error and raise it at once, along with those found so far.

        This is for an exceeded limit: looking for further errors would take the time that the limit is there
        to save.
        """
        # Drop enough errors that this one is sure to be shown.
        self._errors = dict(list(self._errors.items())[: _MAX_SHOWN_ERRORS - 1])
        self.add(place, message, advice, context)
        raise self._error()

    def raise_if_any(self) -> None:
        """Raise one `HarnessError` that lists the errors by file and line, if there are any."""
        if self._errors:
            raise self._error()

    def _error(self) -> HarnessError:
        def position(key: tuple[str, str]) -> tuple[str, int, str]:
            file, _, line = key[0].rpartition(":")
            # Sorting by length first puts line 9 before line 10.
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
        """Return an error as one line, with unprintable characters escaped."""
        context, advice = self._errors[place, message]
        if callable(advice):
            advice = advice() if time.process_time() < deadline else ""
        text = f"{message}{f' in {context}' if context else ''}.{_truncate(advice)}"
        return f"{place}: " + "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _truncate(text: str) -> str:
    """Cut the middle out of a text that is too long to show."""
    half = _MAX_MESSAGE_PART_LENGTH // 2
    return text if len(text) <= _MAX_MESSAGE_PART_LENGTH else f"{text[:half]}...{text[-half:]}"
