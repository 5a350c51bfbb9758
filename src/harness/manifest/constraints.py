"""Check typed data against its schema with jsonschema."""

import re
import warnings
from collections.abc import Iterator, Set
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, ValidationError

from harness.errors import choices
from harness.model import Schema

# Only the `regex` format is checked. jsonschema's own check of it lets warnings and some errors escape.
_FORMATS = FormatChecker([])


def find_violations(
    data: Any, schema: Schema, label: str, incomplete: Set[tuple[str | int, ...]]
) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """Yield the key path and a message for each way in which typed data breaks its schema.

    `label` names the data as a whole in messages. `incomplete` holds the paths of values that lost a part to
    an earlier error. Those are not reported again.
    """
    for found in Draft202012Validator(schema, format_checker=_FORMATS).iter_errors(data):
        error = _most_specific(found)
        path = tuple(error.absolute_path)
        if path not in incomplete:
            keys = [key for key in path if isinstance(key, str)]
            yield path, _explain(error, f"'{keys[-1]}'" if keys else label)


def _most_specific(error: ValidationError) -> ValidationError:
    """Return the deepest error among the branches of an `anyOf`, ignoring branches of another type."""
    while relevant := [each for each in error.context if each.validator != "type" or each.path]:
        error = max(relevant, key=lambda each: len(each.path))
    return error


def _explain(error: ValidationError, label: str) -> str:
    """Return a message in a manifest's terms for the common errors, and jsonschema's own for the rest."""
    allowed: Any = error.validator_value
    value: Any = error.instance
    if error.validator == "required":
        return f"missing key '{next(key for key in allowed if key not in value)}'"
    if error.validator == "not" and list(allowed) == ["required"]:
        return f"give only one of the keys {' and '.join(map(repr, allowed['required']))}"
    if error.validator in ("minItems", "minLength", "minProperties") and not value:
        return f"{label} must not be empty"
    if error.validator == "enum":
        advice = choices(str(value), map(str, allowed)).strip(" .")
        return f"{label} cannot be {value!r} ({advice[0].lower()}{advice[1:]})"
    if error.validator == "format":
        return f"{label} is not a valid regular expression ({_regex_error(value)})"
    return f"invalid {label}: {error.message[:200]}"


@_FORMATS.checks("regex")
def _is_regex(value: object) -> bool:
    return not _regex_error(value)


def _regex_error(value: object) -> str:
    """Return why a string is not a valid regular expression, or "" if it is one or is not a string."""
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(value if isinstance(value, str) else "")
    except (re.error, OverflowError, ValueError) as error:
        return str(error)
    except RecursionError:
        return "it is nested too deeply"
    return ""
