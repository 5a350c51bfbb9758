"""Checks a text against an expectation: contains, excludes, matches, in_order and golden."""

import codecs
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from harness.model import Schema

_DIFFERENCE_LINES = 30
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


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


def check_text(text: str, expected: Mapping[str, Any], *, label: str, root: Path, update: bool) -> list[str]:
    """Returns a message for each way in which `text`, called `label`, misses the expectation.

    With `update`, the golden file is rewritten instead of compared.
    """

    def listed(key: str) -> list[str]:
        value = expected.get(key, [])
        return [value] if isinstance(value, str) else list(value)

    problems = [f"{label} does not contain {part!r}" for part in listed("contains") if part not in text]
    problems += [
        f"{label} contains {part!r}, which is excluded" for part in listed("excludes") if part in text
    ]
    problems += [
        f"{label} does not match {pattern!r}"
        for pattern in listed("matches")
        if not re.search(pattern, text, re.MULTILINE)
    ]
    problems += _check_order(text, listed("in_order"), label)
    for name in golden_files(expected):
        problems += _check_golden(text, root, name, label, update)
    return problems


def _check_order(text: str, parts: list[str], label: str) -> Iterator[str]:
    position = 0
    for index, part in enumerate(parts):
        found = text.find(part, position)
        if found < 0:
            yield f"{label} does not contain {part!r}" + (f" after {parts[index - 1]!r}" if index else "")
            return
        position = found + len(part)


def _check_golden(text: str, root: Path, name: str, label: str, update: bool) -> Iterator[str]:
    path = root / name
    actual = text.encode(errors="surrogateescape")
    golden = path.read_bytes() if path.is_file() else None
    if actual == golden:
        return
    if update:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(actual)
    elif golden is None:
        yield f"the golden file {name} does not exist. Write it with --update"
    elif golden.startswith(_MARKS) and not actual.startswith(_MARKS):
        yield f"the golden file {name} starts with a byte-order mark. Save it as UTF-8 without one"
    else:
        difference = _difference(golden.decode(errors="surrogateescape"), text, name, label)
        yield f"{label} differs from {name}. If the change is right, accept it with --update\n{difference}"


def _difference(golden: str, text: str, name: str, label: str) -> str:
    import difflib

    lines = difflib.unified_diff(golden.splitlines(), text.splitlines(), name, label, n=2, lineterm="")
    return "\n".join(islice(lines, _DIFFERENCE_LINES)) or "only the line endings differ"
