"""The scalars of protobuf text."""

import re
from collections.abc import Sequence

import numpy as np

from kernels.ir.constants import Array
from kernels.record.blocks import Scalar

# The keys under which a tensor lists its values. If it has several, the first in this order is used.
VALUE_KEYS = ("value_h", "value_f", "value_i", "value_l", "value_ui", "value_ul")

_INTEGER = re.compile(rb"[-+]?(?:0[xX][0-9a-fA-F]{1,32}|(0[0-7]{1,32})|[0-9]{1,40})")
_FLOAT = re.compile(
    rb"(?i)([-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:e[-+]?[0-9]++)?)f?|[-+]?(?:inf(?:inity)?|nan)"
)
_NAME = re.compile(rb"[A-Za-z_]\w*")
_TRUTHS = {b"true": True, b"True": True, b"false": False, b"False": False}
_ESCAPE = re.compile(rb"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})|(.))", re.S)
_LETTERS = dict(zip(b"abfnrtv\\'\"?", b"\a\b\f\n\r\t\v\\'\"?", strict=True))
_SPELLINGS = {
    **{code: f"\\{code:03o}" for code in (*range(32), *range(127, 256))},
    ord("\n"): "\\n",
    ord('"'): '\\"',
    ord("\\"): "\\\\",
}


def scalar_of(word: bytes) -> Scalar:
    """Convert an unquoted token to an int, a float, a bool or an enum's name, or raise `ValueError`."""
    if match := _INTEGER.fullmatch(word):
        return int(word, 8 if match[1] else 16 if b"x" in word.lower() else 10)
    if match := _FLOAT.fullmatch(word):
        return float(match[1] or word)
    if _NAME.fullmatch(word):
        return _TRUTHS.get(word, word.decode())
    raise ValueError(word)


def numbers_of(key: str, words: Sequence[bytes]) -> Array:
    """Convert the tokens of one `value_*` key to an array of 64-bit numbers.

    A token that is not valid for the key raises `ValueError` or `OverflowError`.
    """
    joined = b" " + b" ".join(words)
    # Python would accept 1_000, which protobuf does not.
    if b"_" in joined:
        raise ValueError(key)
    if key == "value_h":
        return np.array([int(word.strip(b"\"'"), 16) for word in words], np.uint64)
    dtype = np.float64 if key == "value_f" else np.uint64 if key.startswith("value_u") else np.int64
    # Try Python's own conversions first. They are fast, but know neither octal nor a float's `f` suffix.
    try:
        if key == "value_f" or not re.search(rb"[ -]0[0-9]", joined):
            return np.array(list(map(float if key == "value_f" else int, words)), dtype)
    except ValueError:
        pass
    numbers = list(map(scalar_of, words))
    if not all(isinstance(number, int | float if key == "value_f" else int) for number in numbers):
        raise ValueError(key)
    return np.array(numbers, dtype)


def unquoted(word: bytes) -> bytes:
    """Return the bytes of a quoted string, with its escapes decoded. A bad escape raises `ValueError`."""

    def meaning(match: re.Match[bytes]) -> bytes:
        octal, hexadecimal, wide, letter = match.groups()
        if wide:
            return chr(int(wide[1:], 16)).encode("utf-8", "surrogatepass")
        if letter:
            return bytes([_LETTERS.get(letter[0], -1)])
        return bytes([int(octal, 8) if octal else int(hexadecimal, 16)])

    return _ESCAPE.sub(meaning, word[1:-1])


def text_of(content: bytes) -> str:
    """Decode UTF-8, keeping any lone surrogates that `quote` wrote, and replacing invalid bytes."""
    try:
        return content.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        return content.decode("utf-8", "replace")


def quoted(text: str) -> str:
    """Return `text` as a protobuf string, with octal escapes for the bytes that are not printable ASCII."""
    return '"' + text.encode("utf-8", "surrogatepass").decode("latin-1").translate(_SPELLINGS) + '"'
