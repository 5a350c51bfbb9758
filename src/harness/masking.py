"""Keeps the values of secret environment variables and params out of logs, reports and caches.

A variable is a secret by its name, such as `GH_TOKEN`. `Masks` finds and replaces the values in a whole text,
and `MaskedStream` in output that arrives a part at a time.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

MASK = "***"
# The word must end there, so KEYBOARD and TOKENIZERS do not match. `apiKeyId` does.
_SECRET_NAME = re.compile(r"(?i:token|key|secret|passw(or)?d)[sS]?(?![a-z])(?!(?<=[A-Z])[A-Z])")
# A shorter value is a switch or a number, and masking it would garble unrelated text.
_MIN_LENGTH = 4
_SWITCHES = frozenset({"true", "false", "none", "auto"})
# A value of this length is unlikely to turn up in a file by chance.
DISTINCTIVE_LENGTH = 8
# Beside an ellipsis, a value's start or end is masked if at least this many bytes of it show.
_ELLIPSIS, _MIN_FRAGMENT = b"...", 6


def is_secret_name(name: str) -> bool:
    """Return whether a variable's name has the word `token`, `key`, `secret` or `password` in it."""
    return _SECRET_NAME.search(name) is not None


def secret_values(variables: Mapping[str, str | None], min_length: int = _MIN_LENGTH) -> set[str]:
    """Return the values of the variables with secret names, except short values and words such as `true`."""
    return {
        value
        for name, value in variables.items()
        if value and len(value) >= min_length and is_secret_name(name) and value.lower() not in _SWITCHES
    }


class Masks:
    """A set of secret values to find in text, and to replace by `MASK`.

    A value is recognised as it is, as Python, JSON, a shell and a URL quote it, and by each long line of it.
    Masking also covers its ends around a `...`.
    """

    def __init__(self, values: Iterable[str] = ()) -> None:
        self.values = frozenset(values)

    def __bool__(self) -> bool:
        return bool(self.values)

    @cached_property
    def _spellings(self) -> list[bytes]:
        """Every form of every value, the longest first, so that masking one cannot split another."""
        import json
        from urllib.parse import quote, quote_plus

        found = set()
        for value in self.values:
            found |= {value, repr(value)[1:-1], json.dumps(value)[1:-1], value.replace("'", "'\\''")}
            content = os.fsencode(value)
            found |= {repr(content)[2:-1], quote(content), quote(content, safe=""), quote_plus(content)}
            found |= {line.strip() for line in value.splitlines() if len(line.strip()) >= DISTINCTIVE_LENGTH}
        return sorted(map(os.fsencode, found), key=len, reverse=True)

    def occur_in(self, content: bytes) -> bool:
        """Return whether any of the values occurs in the content."""
        return any(spelling in content for spelling in self._spellings)

    def masked_bytes(self, content: bytes) -> bytes:
        """Return the content with each value replaced by `MASK`."""
        for spelling in self._spellings:
            content = content.replace(spelling, MASK.encode())
        for spelling in self._spellings if _ELLIPSIS in content else ():
            content = _mask_fragments(content, spelling)
        return content

    def masked(self, text: str) -> str:
        """Return the text with each value replaced by `MASK`."""
        if not self.values:
            return text
        return self.masked_bytes(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")

    def partial_match_length(self, content: bytes) -> int:
        """Return how many bytes at the end of the content may be the start of a value."""
        longest = 0
        for spelling in self._spellings:
            start = max(0, len(content) - len(spelling) + 1)
            while (start := content.find(spelling[:1], start)) >= 0 and not spelling.startswith(
                content[start:]
            ):
                start += 1
            longest = max(longest, len(content) - start if start >= 0 else 0)
        return longest


def _mask_fragments(content: bytes, value: bytes) -> bytes:
    """Mask the start of a value before `...` and its end after `...`, which is how pytest shortens a text."""
    if len(value) <= DISTINCTIVE_LENGTH or not (
        value[:_MIN_FRAGMENT] in content or value[-_MIN_FRAGMENT:] in content
    ):
        return content
    parts, lengths = content.split(_ELLIPSIS), range(len(value), _MIN_FRAGMENT - 1, -1)
    for index, part in enumerate(parts):
        if index and value[-_MIN_FRAGMENT:] in part[: len(value)]:
            length = next((each for each in lengths if part.startswith(value[-each:])), 0)
            part = MASK.encode() + part[length:] if length else part
        if index < len(parts) - 1 and value[:_MIN_FRAGMENT] in part[-len(value) :]:
            length = next((each for each in lengths if part.endswith(value[:each])), 0)
            part = part[:-length] + MASK.encode() if length else part
        parts[index] = part
    return _ELLIPSIS.join(parts)


class MaskedStream:
    """Masks output on its way to `sink`, even where a value is split between two writes.

    Bytes that may be the start of a value are held back until the next `write` or `close`.
    """

    def __init__(self, masks: Masks, sink: Callable[[bytes], object]) -> None:
        self._masks, self._sink, self._pending = masks, sink, b""

    def write(self, content: bytes) -> None:
        content = self._masks.masked_bytes(self._pending + content)
        end = len(content) - self._masks.partial_match_length(content)
        self._pending = content[end:]
        self._sink(content[:end])

    def close(self) -> None:
        self._sink(self._pending)
