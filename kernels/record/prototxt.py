"""Parses protobuf text into a tree of blocks, with no schema.

    op_name: "abs"                # a field: a key and a scalar
    input {                       # a field whose value is a block
      shape { dims: 2 dims: 3 }   # a repeated key, which may also be written dims: [2, 3]
    }

Every field keeps its line number for error messages. A syntax error raises `RecordError`.

Time and memory are linear in the length of the text. Nearly all of a large file is the `value_*` entries of
its tensors, so those are converted to NumPy arrays in chunks, with no Python object kept for each entry.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from kernels.ir.constants import Array
from kernels.ir.errors import KernelsError

Scalar = bool | int | float | str
T = TypeVar("T")

_KINDS = {int: "a whole number", float: "a number", bool: "true or false", str: "a word or quoted text"}

# The keys under which a tensor lists its values. If it has several, the first in this order is used.
VALUE_KEYS = ("value_h", "value_f", "value_i", "value_l", "value_ui", "value_ul")

_MAX_DEPTH = 64
_CHUNK_SIZE = 4096
# The quantifiers are possessive (`++`, `*+`), so that damaged text cannot cause backtracking.
_BLANKS = rb"(?:\s++|#[^\n]*+)*+"
_STRING = rb""""(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'"""
_TOKEN = re.compile(_BLANKS + rb"([\w.+-]++|" + _STRING + rb"|.|\Z)", re.S)
_KEY = re.compile(rb"[A-Za-z_]\w*")
_CLOSERS = {b"{": b"}", b"<": b">"}
_QUOTES = (b'"', b"'")
# The fast path: each pattern matches a whole chunk of consecutive entries with the same `value_*` key.
_CHUNK_PATTERNS = {
    key: re.compile(rb'(?:%b: *+(?:[\w.+-]++|"\w++")\s++){1,%d}+' % (key.encode(), _CHUNK_SIZE))
    for key in VALUE_KEYS
}

_INTEGER = re.compile(rb"[-+]?(?:0[xX][0-9a-fA-F]{1,32}|(0[0-7]{1,32})|[0-9]{1,40})")
_FLOAT = re.compile(
    rb"(?i)([-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:e[-+]?[0-9]++)?)f?|[-+]?(?:inf(?:inity)?|nan)"
)
_NAME = re.compile(rb"[A-Za-z_]\w*")
_BOOLS = {b"true": True, b"True": True, b"false": False, b"False": False}
_ESCAPE = re.compile(rb"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})|(.))", re.S)
_LETTER_ESCAPES = dict(zip(b"abfnrtv\\'\"?", b"\a\b\f\n\r\t\v\\'\"?", strict=True))
_BYTE_ESCAPES = {
    **{code: f"\\{code:03o}" for code in (*range(32), *range(127, 256))},
    ord("\n"): "\\n",
    ord('"'): '\\"',
    ord("\\"): "\\\\",
}


class RecordError(KernelsError):
    """A case file that cannot be read or replayed. The message starts with the file and any line number."""

    def __init__(self, location: str, message: str) -> None:
        super().__init__(f"{location}: {message}")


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
    value_chunks: dict[str, list[Array]] = field(default_factory=dict)

    def location(self, key: str = "") -> str:
        """Return `file:line` for the first occurrence of `key`, or for the block itself if there is none."""
        return f"{self.file}:{self.fields[key][0].line if self.fields.get(key) else self.line}"

    def error(self, message: str, key: str = "") -> RecordError:
        """Return a `RecordError` that points to `key`, or to the block itself."""
        return RecordError(self.location(key), message)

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

    def require(self, key: str, kind: type[T]) -> T:
        """Return the value of a key that must occur exactly once."""
        if not (found := self.all(key, kind)):
            raise self.error(f"{self.name} has no '{key}'; add it")
        return self.get(key, kind, found[0])

    def child(self, key: str) -> Block:
        """Return the nested block called `key`, or an empty block if it is absent."""
        return self.get(key, Block, Block(key, self.file, self.line))

    def to_dict(self) -> dict[str, Any]:
        """Convert the block to a dictionary. A repeated key gives a list, and a nested block a dictionary."""
        lists = {
            key: [value.to_dict() if isinstance(value, Block) else value for value, _ in fields]
            for key, fields in self.fields.items()
        }
        return {key: values[0] if len(values) == 1 else values for key, values in lists.items()}


def parse(content: bytes, file: str) -> Block:
    """Parse a file's bytes, and return its top-level block. `file` is its name in error messages."""
    top = Block("the case", file, 1)
    _Parser(content.removeprefix(b"\xef\xbb\xbf"), file).fill(top, b"", 0)
    return top


class _Parser:
    """A recursive-descent parser with one token of lookahead.

    `token` is the next token, which is empty at the end of the file. It lies from `start` to `end`, on
    `line`.
    """

    def __init__(self, content: bytes, file: str) -> None:
        self.content, self.file = content, file
        self.start = self.end = 0
        self.line, self.token = 1, b""
        self.take()

    def take(self) -> bytes:
        """Return the current token, and advance to the next."""
        taken, match = self.token, _TOKEN.match(self.content, self.end)
        assert match
        # The end of the file counts as being on its last line of text.
        reach = match.start(1) if match[1] else self.end - 1
        self.line += self.content.count(b"\n", self.start, max(reach, 0))
        self.token, (self.start, self.end) = match[1], match.span(1)
        return taken

    def accept(self, *tokens: bytes) -> bool:
        """Advance if the current token is one of `tokens`, and return whether it was."""
        return self.token in tokens and bool(self.take())

    def unexpected(self, wanted: str) -> RecordError:
        """Return the error for finding the current token in place of `wanted`."""
        if not self.token:
            message = f"the file ends where {wanted} should be; it may have been cut short"
        elif self.token in _QUOTES:
            message = "this quote is not closed on its line; the file may have been cut short"
        else:
            message = f"expected {wanted}, not {decode_text(self.token[:40])!r}"
        return RecordError(f"{self.file}:{self.line}", message)

    def fill(self, block: Block, closer: bytes, depth: int) -> None:
        """Parse fields into `block`, up to and including the token `closer`."""
        if depth > _MAX_DEPTH:
            raise block.error(f"blocks nest more than {_MAX_DEPTH} deep")
        is_tensor = depth == 1 and block.name in ("input", "output")
        while self.token != closer:
            if not _KEY.fullmatch(self.token):
                closing = f" or the '{closer.decode()}' of line {block.line}'s {block.name}" if depth else ""
                raise self.unexpected(f"a key{closing}")
            key, line = self.token.decode(), self.line
            if is_tensor and key in VALUE_KEYS:
                # A placeholder field records the line of the first entry.
                block.fields.setdefault(key, [Field("", line)])
                self.values(block, key)
            else:
                self.take()
                fields = block.fields.setdefault(key, [])
                fields += [Field(self.value(key, line, depth), line) for _ in self.entries(key)]
            self.accept(b",", b";")
        self.take()

    def entries(self, key: str) -> Iterator[None]:
        """Yield once before each of a key's values, which the caller must then consume.

        A key has a single value, or a list of them in square brackets.
        """
        if not self.accept(b":") and self.token not in (*_CLOSERS, b"["):
            raise self.unexpected(f"':' or '{{' after '{key[:40]}'")
        if not self.accept(b"["):
            yield
            return
        while not self.accept(b"]"):
            yield
            if not self.accept(b",") and self.token != b"]":
                raise self.unexpected("',' or ']'")

    def value(self, key: str, line: int, depth: int) -> Scalar | Block:
        """Parse a scalar or a nested block. Adjacent quoted strings are joined."""
        if self.token in _CLOSERS:
            block = Block(key, self.file, line)
            self.fill(block, _CLOSERS[self.take()], depth + 1)
            return block
        try:
            parts = []
            while self.token.startswith(_QUOTES) and len(self.token) > 1:
                parts.append(unquote(self.token))
                self.take()
            if parts:
                return decode_text(b"".join(parts))
            scalar = parse_scalar(self.token)
        except (ValueError, OverflowError):
            raise self.unexpected(f"a value for '{key[:40]}'") from None
        self.take()
        return scalar

    def values(self, block: Block, key: str) -> None:
        """Parse one chunk of a tensor's `value_*` entries into an array."""
        start, line, name = self.start, self.line, key.encode()
        tokens: list[bytes] = []
        if run := _CHUNK_PATTERNS[key].match(self.content, start):
            tokens = run[0].replace(name + b":", b" ").split()
            self.end = run.end()
            self.take()
        # The slow path takes what the pattern does not: lists, comments and separators.
        while self.token == name and len(tokens) < _CHUNK_SIZE:
            self.take()
            for _ in self.entries(key):
                if not self.token.strip(b"{}[]<>,;:\"'"):
                    raise self.unexpected(f"a value for '{key}'")
                tokens.append(self.take())
            self.accept(b",", b";")
        try:
            block.value_chunks.setdefault(key, []).append(parse_numbers(key, tokens))
        except (ValueError, OverflowError):
            # Rewind to the start of the chunk, to find the line of the bad entry.
            self.end = self.start = start
            self.line = line
            self.take()
            raise self.locate_bad_value(key, tokens) from None

    def locate_bad_value(self, key: str, tokens: list[bytes]) -> RecordError:
        """Advance to the first of `tokens` that is not a valid number for `key`, and return its error."""
        for token in tokens:
            while self.token not in (token, b""):
                self.take()
            try:
                parse_numbers(key, [token])
            except (ValueError, OverflowError):
                break
        wanted = {"value_h": "quoted hex bits", "value_f": "a number"}.get(key, "a whole number that fits")
        return self.unexpected(f"{wanted} for '{key}'")


def parse_scalar(token: bytes) -> Scalar:
    """Convert an unquoted token to an int, a float, a bool or an enum's name, or raise `ValueError`."""
    if match := _INTEGER.fullmatch(token):
        return int(token, 8 if match[1] else 16 if b"x" in token.lower() else 10)
    if match := _FLOAT.fullmatch(token):
        return float(match[1] or token)
    if _NAME.fullmatch(token):
        return _BOOLS.get(token, token.decode())
    raise ValueError(token)


def parse_numbers(key: str, tokens: Sequence[bytes]) -> Array:
    """Convert the tokens of one `value_*` key to an array of 64-bit numbers.

    A token that is not valid for the key raises `ValueError` or `OverflowError`.
    """
    joined = b" " + b" ".join(tokens)
    # Python would accept 1_000, which protobuf does not.
    if b"_" in joined:
        raise ValueError(key)
    if key == "value_h":
        return np.array([int(token.strip(b"\"'"), 16) for token in tokens], np.uint64)
    dtype = np.float64 if key == "value_f" else np.uint64 if key.startswith("value_u") else np.int64
    # Try Python's own conversions first. They are fast, but know neither octal nor a float's `f` suffix.
    try:
        if key == "value_f" or not re.search(rb"[ -]0[0-9]", joined):
            return np.array(list(map(float if key == "value_f" else int, tokens)), dtype)
    except ValueError:
        pass
    numbers = list(map(parse_scalar, tokens))
    if not all(isinstance(number, int | float if key == "value_f" else int) for number in numbers):
        raise ValueError(key)
    return np.array(numbers, dtype)


def unquote(token: bytes) -> bytes:
    """Return the bytes of a quoted string, with its escapes decoded. A bad escape raises `ValueError`."""

    def meaning(match: re.Match[bytes]) -> bytes:
        octal, hexadecimal, wide, letter = match.groups()
        if wide:
            return chr(int(wide[1:], 16)).encode("utf-8", "surrogatepass")
        if letter:
            return bytes([_LETTER_ESCAPES.get(letter[0], -1)])
        return bytes([int(octal, 8) if octal else int(hexadecimal, 16)])

    return _ESCAPE.sub(meaning, token[1:-1])


def decode_text(content: bytes) -> str:
    """Decode UTF-8, keeping any lone surrogates that `quote` wrote, and replacing invalid bytes."""
    try:
        return content.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        return content.decode("utf-8", "replace")


def quote(text: str) -> str:
    """Return `text` as a protobuf string, with octal escapes for the bytes that are not printable ASCII."""
    return '"' + text.encode("utf-8", "surrogatepass").decode("latin-1").translate(_BYTE_ESCAPES) + '"'
