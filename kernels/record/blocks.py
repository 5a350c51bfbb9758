"""A protobuf text as a tree, in which every field knows its file and line."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from kernels.ir.constants import Array
from kernels.ir.errors import KernelsError

Scalar = bool | int | float | str
T = TypeVar("T")

_KINDS = {int: "a whole number", float: "a number", bool: "true or false", str: "a word or quoted text"}


class RecordError(KernelsError):
    """A case file cannot be read or replayed. The message starts with the place."""

    def __init__(self, place: str, message: str) -> None:
        super().__init__(f"{place}: {message}")


class Field(NamedTuple):
    value: Scalar | Block
    line: int


@dataclass(eq=False)
class Block:
    """`runs` hold a tensor's `value_*` entries, which are too many to be fields, in pieces."""

    name: str
    file: str
    line: int
    fields: dict[str, list[Field]] = field(default_factory=dict)
    runs: dict[str, list[Array]] = field(default_factory=dict)

    def place(self, key: str = "") -> str:
        """Where the key first stands, or else where the block opens."""
        return f"{self.file}:{self.fields[key][0].line if self.fields.get(key) else self.line}"

    def error(self, message: str, key: str = "") -> RecordError:
        return RecordError(self.place(key), message)

    def all(self, key: str, kind: type[T]) -> list[T]:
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
        found = self.all(key, kind)
        if len(found) > 1:
            raise RecordError(f"{self.file}:{self.fields[key][1].line}", f"'{key}' is given twice; keep one")
        return found[0] if found else default

    def need(self, key: str, kind: type[T]) -> T:
        if not (found := self.all(key, kind)):
            raise self.error(f"{self.name} has no '{key}'; add it")
        return self.get(key, kind, found[0])

    def child(self, key: str) -> Block:
        """An absent block is an empty one."""
        return self.get(key, Block, Block(key, self.file, self.line))

    def plain(self) -> dict[str, Any]:
        """A key that is repeated gives a list, and a block a dictionary."""
        lists = {
            key: [value.plain() if isinstance(value, Block) else value for value, _ in fields]
            for key, fields in self.fields.items()
        }
        return {key: values[0] if len(values) == 1 else values for key, values in lists.items()}
