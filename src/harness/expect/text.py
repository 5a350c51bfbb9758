"""Checks a text against an expectation, with its keys contains, excludes, matches, in_order and golden."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from harness.expect import context
from harness.model import Schema


def _one_or_more(description: str, **constraints: str) -> Schema:
    """Return the schema of a key that takes a string or a list of strings."""
    text = {"type": "string", "minLength": 1, **constraints}
    return {"description": description, "anyOf": [text, {"type": "array", "items": text, "minItems": 1}]}


# The schema of an expectation, for a kind to use in its own.
TEXT_SCHEMA: Schema = {
    "type": "object",
    "additionalProperties": False,
    "properties": {
        "contains": _one_or_more("Texts that must appear."),
        "excludes": _one_or_more("Texts that must not appear."),
        "matches": _one_or_more("Regular expressions that must be found.", format="regex"),
        "in_order": _one_or_more("Texts that must appear one after another."),
        "golden": {"type": "string", "minLength": 1, "description": "A file that holds the exact text."},
    },
}


def golden_files(expected: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the golden files that an expectation names, for `Requirements.files`."""
    return (expected["golden"],) if "golden" in expected else ()


def check_text(
    text: str, expected: Mapping[str, Any], *, label: str, root: Path, update: bool, tmpdir: str = ""
) -> list[str]:
    """Return a message for each way in which `text` fails an expectation of the form `TEXT_SCHEMA`.

    Messages call the text `label`. With `update`, the golden file is not compared, but rewritten once the
    case has passed. In a golden, the paths `root` and `tmpdir` are masked.
    """
    return check_bytes(_encode(text), expected, label, root, update, tmpdir)


def check_bytes(
    content: bytes, expected: Mapping[str, Any], label: str, root: Path, update: bool, tmpdir: str
) -> list[str]:
    """Do as `check_text` does for bytes, without making a copy of what may be large."""

    def listed(key: str) -> list[str]:
        value = expected.get(key, [])
        return [value] if isinstance(value, str) else list(value)

    problems = [
        f"{label} does not contain {part!r}" for part in listed("contains") if _encode(part) not in content
    ]
    problems += [
        f"{label} contains {part!r}, which is excluded"
        for part in listed("excludes")
        if _encode(part) in content
    ]
    if patterns := listed("matches"):
        searched = zip(patterns, context.current().search(patterns, content), strict=True)
        problems += [f"{label} does not match {pattern!r}" for pattern, is_found in searched if not is_found]
    problems += _check_order(content, listed("in_order"), label)
    for name in golden_files(expected):
        # Imported late: even a run with nothing to do loads this module, for its schema.
        from harness.expect.goldens import Goldens

        problems += Goldens(root, tmpdir, update).check_bytes(content, name, label)
    return problems


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _check_order(content: bytes, parts: list[str], label: str) -> Iterator[str]:
    """Yield a message for the first of the parts that does not appear after the one before it."""
    position = 0
    for index, part in enumerate(parts):
        found = content.find(_encode(part), position)
        if found < 0:
            yield f"{label} does not contain {part!r}" + (f" after {parts[index - 1]!r}" if index else "")
            return
        position = found + len(_encode(part))
