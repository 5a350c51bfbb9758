"""Checks a text against an expectation: contains, excludes, matches, in_order and golden."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from harness import check_context
from harness.model import Schema


def _one_or_more(description: str, **constraints: str) -> Schema:
    text = {"type": "string", "minLength": 1, **constraints}
    return {"description": description, "anyOf": [text, {"type": "array", "items": text, "minItems": 1}]}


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
    """The files that an expectation names, for `Requirements.files`."""
    return (expected["golden"],) if "golden" in expected else ()


def check_text(
    text: str, expected: Mapping[str, Any], *, label: str, root: Path, update: bool, tmpdir: str = ""
) -> list[str]:
    """Returns a message for each way in which `text`, called `label`, misses the expectation.

    With `update`, the golden file is not compared, but rewritten once the case has passed. There, `root` and
    `tmpdir` are masked.
    """

    def listed(key: str) -> list[str]:
        value = expected.get(key, [])
        return [value] if isinstance(value, str) else list(value)

    problems = [f"{label} does not contain {part!r}" for part in listed("contains") if part not in text]
    problems += [
        f"{label} contains {part!r}, which is excluded" for part in listed("excludes") if part in text
    ]
    if patterns := listed("matches"):
        searched = zip(patterns, check_context.current().search(patterns, text), strict=True)
        problems += [f"{label} does not match {pattern!r}" for pattern, is_found in searched if not is_found]
    problems += _check_order(text, listed("in_order"), label)
    for name in golden_files(expected):
        from harness.goldens import Goldens

        problems += Goldens(root, tmpdir, update).check_bytes(
            text.encode(errors="surrogateescape"), name, label
        )
    return problems


def _check_order(text: str, parts: list[str], label: str) -> Iterator[str]:
    position = 0
    for index, part in enumerate(parts):
        found = text.find(part, position)
        if found < 0:
            yield f"{label} does not contain {part!r}" + (f" after {parts[index - 1]!r}" if index else "")
            return
        position = found + len(part)
