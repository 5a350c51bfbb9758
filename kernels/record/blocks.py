"""The tree that protobuf text is parsed into."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from kernels.ir.constants import Array
from kernels.ir.errors import KernelsError

Scalar = bool | int | float | str
T = TypeVar("T")

_KINDS = {int: "a whole number", float: "a number", bool: "true or false", str: "a word or quoted text"}


class RecordError(KernelsError):
    """A case file that cannot be read or replayed. The message starts with the file and any line number."""

    def __init__(self, place: str, message: str) -> None:
        super().__init__(f"{place}: {message}")


class Field(NamedTuple):
    """One value of a key, with the line that the key is on."""

    value: Scalar | Block
    line: int


@dataclass(eq=False)
class Block:
    """A protobuf message: the fields between a pair of braces, or those of the whole file.

    `fields` lists the values of each key in order. A tensor's `value_*` entries are too many to be fields, so
    `value_chunks` holds them as arrays.
    """

    name: str
    file: str
    line: int
    fields: dict[str, list[Field]] = field(default_factory=dict)
    runs: dict[str, list[Array]] = field(default_factory=dict)

    def place(self, key: str = "") -> str:
        """Return `file:line` for the first occurrence of `key`, or for the block itself if there is none."""
        return f"{self.file}:{self.fields[key][0].line if self.fields.get(key) else self.line}"

    def error(self, message: str, key: str = "") -> RecordError:
        """Return a `RecordError` that points to `key`, or to the block itself."""
        return RecordError(self.place(key), message)

    def all(self, key: str, kind: type[T]) -> list[T]:
        """Return all the values of a key, and check that each has the type `kind`.

        An int is accepted as a float, and 0 or 1 as a bool.
        """
        found: list[Any] = []
        for value, line in self.fields.get(key, ()):
            widens = type(value) is int and (kind is float or (kind is bool and value in (0, 1)))
            if type(value) is not kind and not widens:
                given = "a block" if isinstance(value, Block) else repr(value)[:40]
                wanted = _KINDS.get(kind, "a block")
                raise RecordError(f"{self.file}:{line}", f"'{key}' takes {wanted}, not {given}")
            found.append(kind(value) if widens else value)  # type: ignore[call-arg]
        return found

    def get(self, key: str, kind: type[T], default: T) -> T:
        """Return the value of a key that may occur at most once, or `default` if it is absent."""
        found = self.all(key, kind)
        if len(found) > 1:
            raise RecordError(f"{self.file}:{self.fields[key][1].line}", f"'{key}' is given twice; keep one")
        return found[0] if found else default

    def need(self, key: str, kind: type[T]) -> T:
        """Return the value of a key that must occur exactly once."""
        if not (found := self.all(key, kind)):
            raise self.error(f"{self.name} has no '{key}'; add it")
        return self.get(key, kind, found[0])

    def child(self, key: str) -> Block:
        """Return the nested block called `key`, or an empty block if it is absent."""
        return self.get(key, Block, Block(key, self.file, self.line))

    def plain(self) -> dict[str, Any]:
        """Convert the block to a dictionary. A repeated key gives a list, and a nested block a dictionary."""
        lists = {
            key: [value.plain() if isinstance(value, Block) else value for value, _ in fields]
            for key, fields in self.fields.items()
        }
        return {key: values[0] if len(values) == 1 else values for key, values in lists.items()}
