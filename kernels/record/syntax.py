"""Parses protobuf text into a tree of blocks, with no schema.

    op_name: "abs"                # a field: a key and a scalar
    input {                       # a field whose value is a block
      shape { dims: 2 dims: 3 }   # a repeated key, which may also be written dims: [2, 3]
    }

Every field keeps its line number for error messages. A syntax error raises `RecordError`.

Time and memory are linear in the length of the text. Nearly all of a large file is the `value_*` entries of
its tensors, so those are converted to NumPy arrays in chunks, with no Python object kept for each entry.
"""

import re
from collections.abc import Iterator

from kernels.record.blocks import Block, Field, RecordError, Scalar
from kernels.record.words import VALUE_KEYS, numbers_of, scalar_of, text_of, unquoted

_DEEPEST = 64
_PIECE = 4096
# The quantifiers are possessive (`++`, `*+`), so that damaged text cannot cause backtracking.
_BLANKS = rb"(?:\s++|#[^\n]*+)*+"
_STRING = rb""""(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'"""
_TOKEN = re.compile(_BLANKS + rb"([\w.+-]++|" + _STRING + rb"|.|\Z)", re.S)
_KEY = re.compile(rb"[A-Za-z_]\w*")
_CLOSERS = {b"{": b"}", b"<": b">"}
_QUOTES = (b'"', b"'")
# The fast path: each pattern matches a whole chunk of consecutive entries with the same `value_*` key.
_RUNS = {
    key: re.compile(rb'(?:%b: *+(?:[\w.+-]++|"\w++")\s++){1,%d}+' % (key.encode(), _PIECE))
    for key in VALUE_KEYS
}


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
            message = f"expected {wanted}, not {text_of(self.token[:40])!r}"
        return RecordError(f"{self.file}:{self.line}", message)

    def fill(self, block: Block, closer: bytes, depth: int) -> None:
        """Parse fields into `block`, up to and including the token `closer`."""
        if depth > _DEEPEST:
            raise block.error(f"blocks nest more than {_DEEPEST} deep")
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
                parts.append(unquoted(self.token))
                self.take()
            if parts:
                return text_of(b"".join(parts))
            scalar = scalar_of(self.token)
        except (ValueError, OverflowError):
            raise self.unexpected(f"a value for '{key[:40]}'") from None
        self.take()
        return scalar

    def values(self, block: Block, key: str) -> None:
        """Parse one chunk of a tensor's `value_*` entries into an array."""
        start, line, name = self.start, self.line, key.encode()
        words: list[bytes] = []
        if run := _RUNS[key].match(self.content, start):
            words = run[0].replace(name + b":", b" ").split()
            self.end = run.end()
            self.take()
        # The slow path takes what the pattern does not: lists, comments and separators.
        while self.token == name and len(words) < _PIECE:
            self.take()
            for _ in self.entries(key):
                if not self.token.strip(b"{}[]<>,;:\"'"):
                    raise self.unexpected(f"a value for '{key}'")
                words.append(self.take())
            self.accept(b",", b";")
        try:
            block.runs.setdefault(key, []).append(numbers_of(key, words))
        except (ValueError, OverflowError):
            # Rewind to the start of the chunk, to find the line of the bad entry.
            self.end = self.start = start
            self.line = line
            self.take()
            raise self.first_misfit(key, words) from None

    def first_misfit(self, key: str, words: list[bytes]) -> RecordError:
        """Advance to the first of `words` that is not a valid number for `key`, and return its error."""
        for word in words:
            while self.token not in (word, b""):
                self.take()
            try:
                numbers_of(key, [word])
            except (ValueError, OverflowError):
                break
        wanted = {"value_h": "quoted hex bits", "value_f": "a number"}.get(key, "a whole number that fits")
        return self.unexpected(f"{wanted} for '{key}'")
