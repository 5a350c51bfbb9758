"""The key `wrapper`: a command that each test is started through, such as an emulator or a board's script."""

import shlex
from pathlib import Path

from harness.model import Case, Schema

WRAPPER_SCHEMA: Schema = {
    "description": "A program, with its arguments, that each test is started through.",
    "anyOf": [{"type": "string", "x-shell": True}, {"type": "array", "items": {"type": "string"}}],
}


def wrapper_command(case: Case, root: Path) -> list[str]:
    """Return the words of the case's wrapper, or none if it has no wrapper.

    A string is split as a shell would split it. A program with a slash in its name is relative to `root`.
    """
    setting = case.settings.get("wrapper", ())
    words = shlex.split(setting) if isinstance(setting, str) else list(setting)
    if words and "/" in words[0]:
        words[0] = str(root / words[0])
    return words


def wrapper_tools(case: Case) -> list[str]:
    """Return the wrapper's program if it is looked up on PATH, so that a missing one blocks the case."""
    return [word for word in wrapper_command(case, Path("/"))[:1] if "/" not in word]
