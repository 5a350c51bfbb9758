"""Reads protobuf text into Blocks, with no schema, in time and memory that are linear in its length."""

import re
from collections.abc import Iterator

from kernels.record.blocks import Block, Field, RecordError, Scalar
from kernels.record.words import VALUE_KEYS, numbers_of, scalar_of, text_of, unquoted

_DEEPEST = 64
_PIECE = 4096
_BLANKS = rb"(?:\s++|#[^\n]*+)*+"
_STRING = rb""""(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'"""
_TOKEN = re.compile(_BLANKS + rb"([\w.+-]++|" + _STRING + rb"|.|\Z)", re.S)
_KEY = re.compile(rb"[A-Za-z_]\w*")
_CLOSERS = {b"{": b"}", b"<": b">"}
_QUOTES = (b'"', b"'")
# Nearly all of a large file is such runs, which are cut up without a step of Python for each entry.
_RUNS = {
    key: re.compile(rb'(?:%b: *+(?:[\w.+-]++|"\w++")\s++){1,%d}+' % (key.encode(), _PIECE))
    for key in VALUE_KEYS
}


def parse(content: bytes, file: str) -> Block:
    top = Block("the case", file, 1)
    _Parser(content.removeprefix(b"\xef\xbb\xbf"), file).fill(top, b"", 0)
    return top


class _Parser:
    """`token` is the next one to be read. It lies from `start` to `end`, on `line`."""

    def __init__(self, content: bytes, file: str) -> None:
        self.content, self.file = content, file
        self.start = self.end = 0
        self.line, self.token = 1, b""
        self.take()

    def take(self) -> bytes:
        taken, match = self.token, _TOKEN.match(self.content, self.end)
        assert match
        # The end of the file counts as being on its last line of text.
        reach = match.start(1) if match[1] else self.end - 1
        self.line += self.content.count(b"\n", self.start, max(reach, 0))
        self.token, (self.start, self.end) = match[1], match.span(1)
        return taken

    def accept(self, *tokens: bytes) -> bool:
        return self.token in tokens and bool(self.take())

    def unexpected(self, wanted: str) -> RecordError:
        if not self.token:
            message = f"the file ends where {wanted} should be; it may have been cut short"
        elif self.token in _QUOTES:
            message = "this quote is not closed on its line; the file may have been cut short"
        else:
            message = f"expected {wanted}, not {text_of(self.token[:40])!r}"
        return RecordError(f"{self.file}:{self.line}", message)

    def fill(self, block: Block, closer: bytes, depth: int) -> None:
        if depth > _DEEPEST:
            raise block.error(f"blocks nest more than {_DEEPEST} deep")
        is_tensor = depth == 1 and block.name in ("input", "output")
        while self.token != closer:
            if not _KEY.fullmatch(self.token):
                closing = f" or the '{closer.decode()}' of line {block.line}'s {block.name}" if depth else ""
                raise self.unexpected(f"a key{closing}")
            key, line = self.token.decode(), self.line
            if is_tensor and key in VALUE_KEYS:
                block.fields.setdefault(key, [Field("", line)])
                self.values(block, key)
            else:
                self.take()
                fields = block.fields.setdefault(key, [])
                fields += [Field(self.value(key, line, depth), line) for _ in self.entries(key)]
            self.accept(b",", b";")
        self.take()

    def entries(self, key: str) -> Iterator[None]:
        """Stops before each of a key's values: the one, or those of a list in brackets."""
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
        """Reads one piece of a tensor's listed values."""
        start, line, name = self.start, self.line, key.encode()
        words: list[bytes] = []
        if run := _RUNS[key].match(self.content, start):
            words = run[0].replace(name + b":", b" ").split()
            self.end = run.end()
            self.take()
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
            self.end = self.start = start
            self.line = line
            self.take()
            raise self.first_misfit(key, words) from None

    def first_misfit(self, key: str, words: list[bytes]) -> RecordError:
        for word in words:
            while self.token not in (word, b""):
                self.take()
            try:
                numbers_of(key, [word])
            except (ValueError, OverflowError):
                break
        wanted = {"value_h": "quoted hex bits", "value_f": "a number"}.get(key, "a whole number that fits")
        return self.unexpected(f"{wanted} for '{key}'")
