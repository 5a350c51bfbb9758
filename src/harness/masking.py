"""Keeps the values of secret variables and params out of logs, reports and caches."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

MASK = "***"
# The word must end there, so that KEYBOARD and TOKENIZERS say nothing. `apiKeyId` does.
_SECRET_NAME = re.compile(r"(?i:token|key|secret|passw(or)?d)[sS]?(?![a-z])(?!(?<=[A-Z])[A-Z])")
# A shorter value is a switch or a number, and masking it would shred the text around it.
_MIN_LENGTH = 4
_SWITCHES = frozenset({"true", "false", "none", "auto"})
# A value of this length is unlikely to turn up in a file by chance.
DISTINCTIVE_LENGTH = 8
_ELLIPSIS, _MIN_FRAGMENT = b"...", 6


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def secrets_among(variables: Mapping[str, str | None], min_length: int = _MIN_LENGTH) -> set[str]:
    return {
        value
        for name, value in variables.items()
        if value and len(value) >= min_length and is_secret_name(name) and value.lower() not in _SWITCHES
    }


class Masks:
    """Finds values in text: as they are, line by line, quoted in the usual ways, and cut short by `...`."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self.values = frozenset(values)

    def __bool__(self) -> bool:
        return bool(self.values)

    @cached_property
    def _spellings(self) -> list[bytes]:
        import json
        from urllib.parse import quote, quote_plus

        found = set()
        for value in self.values:
            found |= {value, repr(value)[1:-1], json.dumps(value)[1:-1], value.replace("'", "'\\''")}
            content = os.fsencode(value)
            found |= {repr(content)[2:-1], quote(content), quote(content, safe=""), quote_plus(content)}
            found |= {line.strip() for line in value.splitlines() if len(line.strip()) >= DISTINCTIVE_LENGTH}
        return sorted(map(os.fsencode, found), key=len, reverse=True)

    def are_in(self, content: bytes) -> bool:
        return any(spelling in content for spelling in self._spellings)

    def masked_bytes(self, content: bytes) -> bytes:
        for spelling in self._spellings:
            content = content.replace(spelling, MASK.encode())
        for spelling in self._spellings if _ELLIPSIS in content else ():
            content = _mask_fragments(content, spelling)
        return content

    def masked(self, text: str) -> str:
        if not self.values:
            return text
        return self.masked_bytes(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")

    def partial_match_length(self, content: bytes) -> int:
        """Return how many bytes at the end may be the start of a value."""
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
    """Mask the start of the value before `...`, and its end after one, as pytest shortens a long text."""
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
    """Passes output on as it comes, but for an end that may turn out to be the start of a value."""

    def __init__(self, masks: Masks, sink: Callable[[bytes], object]) -> None:
        self._masks, self._sink, self._pending = masks, sink, b""

    def write(self, content: bytes) -> None:
        content = self._masks.masked_bytes(self._pending + content)
        end = len(content) - self._masks.partial_match_length(content)
        self._pending = content[end:]
        self._sink(content[:end])

    def close(self) -> None:
        self._sink(self._pending)
