"""What the harness lends to `check_text` while a case runs. A kind passes it no context, so it looks here."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from harness.masking import Masks


def search_in_process(patterns: Sequence[str], content: bytes) -> list[bool]:
    """Return whether each regular expression is found. Nothing can interrupt this."""
    text = content.decode(errors="surrogateescape")
    return [re.search(pattern, text, re.MULTILINE) is not None for pattern in patterns]


class CheckContext(NamedTuple):
    # The folder where golden updates wait for the case's verdict. Without one they are applied at once.
    proposals_directory: str = ""
    # Masked in goldens, on both sides.
    secrets: Masks = Masks()
    search: Callable[[Sequence[str], bytes], list[bool]] = search_in_process


_CURRENT: ContextVar[CheckContext | None] = ContextVar("check_context", default=None)


def current() -> CheckContext:
    return _CURRENT.get() or CheckContext()


@contextmanager
def use_context(context: CheckContext) -> Iterator[None]:
    token = _CURRENT.set(context)
    try:
        yield
    finally:
        _CURRENT.reset(token)
