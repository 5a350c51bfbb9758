"""Carries what `check_text` needs from the harness while a case runs.

A kind calls `check_text` without its context, so the harness sets a context variable around the kind's `run`.
The regex server imports this module too, so it must stay light.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from harness.masking import Masks


def search_in_process(patterns: Sequence[str], content: bytes) -> list[bool]:
    """Say for each regular expression whether it is found in the content. Nothing can interrupt this."""
    text = content.decode(errors="surrogateescape")
    return [re.search(pattern, text, re.MULTILINE) is not None for pattern in patterns]


class CheckContext(NamedTuple):
    """The settings of the running case that its checks need. The defaults are for use outside a case."""

    # Where updates to goldens wait for the case's verdict. If it is empty, they are applied at once.
    proposals_directory: str = ""
    # Masked in both the golden and the output before they are compared.
    secrets: Masks = Masks()
    # The main process passes a search that a time-out can stop.
    search: Callable[[Sequence[str], bytes], list[bool]] = search_in_process


_CURRENT: ContextVar[CheckContext | None] = ContextVar("check_context", default=None)


def current() -> CheckContext:
    """Return the running case's context, or the default one."""
    return _CURRENT.get() or CheckContext()


@contextmanager
def use_context(context: CheckContext) -> Iterator[None]:
    """Make a context the current one of this thread, for a `with` block."""
    token = _CURRENT.set(context)
    try:
        yield
    finally:
        _CURRENT.reset(token)
