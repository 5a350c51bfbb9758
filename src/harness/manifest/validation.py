"""Apply a JSON Schema to a manifest's values: which types it allows, and whether the result is valid.

The converter uses a schema twice. Before conversion, `Shape` says which types and keys are allowed in each
position, since a scalar has no type until then. After it, `find_violations` has jsonschema check the rest,
such as ranges, choices and required keys, and rewords its messages.
"""

import re
import warnings
from collections.abc import Iterator, Sequence, Set
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, ValidationError

from harness.errors import suggestion_or_list
from harness.manifest.nodes import Node, Style
from harness.model import Schema

_TYPE_NAMES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a mapping",
    "null": "null",
}
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_PYTHON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}

# Only the `regex` format is checked. jsonschema's own check of it lets warnings and some errors escape.
_FORMATS = FormatChecker([])


class Shape:
    """The types and keys that a schema allows in one position, over all its `anyOf` or `oneOf` branches.

    The shapes of keys and items are worked out on first use and kept, so reuse one shape for many values.
    """

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        options = _alternatives(schema)
        self.types = frozenset(name for option in options for name in _allowed_types(option))
        # `schema.py` describes the `x-` keywords.
        self.is_deferred = bool(schema.get("x-deferred"))
        self.is_shell = any(option.get("x-shell") for option in options)
        self.is_trimmed = any(option.get("x-trim") for option in options)
        self.is_bounded = any(key in option for option in options for key in _BOUNDS)
        self._mappings = [option for option in options if "object" in _allowed_types(option)]
        self._lists = [option for option in options if "array" in _allowed_types(option)]
        self._prefix_length = max((len(option.get("prefixItems", ())) for option in self._lists), default=0)
        # Whether all the items of a list have one shape.
        self.is_uniform = not self._prefix_length
        self._key_shapes: dict[str, Shape | None] = {}
        self._item_shapes: dict[int, Shape] = {}
        # The keys and values that have passed `errors`. Most recur in each case of a matrix.
        self._valid: set[tuple[str, str]] = set()

    def errors(self, data: Any) -> list[ValidationError]:
        """Validate typed data. A mapping's values that have passed before are not checked again."""
        validator = Draft202012Validator(self.schema, format_checker=_FORMATS)
        if not (isinstance(data, dict) and "properties" in self.schema):
            return list(validator.iter_errors(data))
        entries = {key: (key, repr(value)) for key, value in data.items()}
        properties = {
            key: True if entries[key] in self._valid else schema
            for key, schema in self.schema["properties"].items()
            if key in entries
        }
        errors = list(validator.descend(data, {**self.schema, "properties": properties}))
        if not errors:
            self._valid.update(entries.values())
        return errors

    def known_keys(self) -> set[str]:
        """Return the keys that the schema lists by name."""
        return {name for option in self._mappings for name in option.get("properties", {})}

    def for_key(self, key: str) -> "Shape | None":
        """Return the shape of a mapping's value under this key, or None if the key is not allowed."""
        if key not in self._key_shapes:
            schema = _property_schema(self._mappings, key)
            self._key_shapes[key] = None if schema is None else Shape(schema)
        return self._key_shapes[key]

    def for_item(self, index: int) -> "Shape":
        """Return the shape of a list's item at this index."""
        # All the items after `prefixItems` share one shape.
        index = index if index < self._prefix_length else self._prefix_length
        if index not in self._item_shapes:
            self._item_shapes[index] = Shape(_item_schema(self._lists, index))
        return self._item_shapes[index]


def _alternatives(schema: Schema) -> list[Schema]:
    """Flatten nested `anyOf` and `oneOf` into branches that each include the keywords around them."""
    branches = schema.get("anyOf") or schema.get("oneOf")
    if not branches:
        return [schema]
    common = {key: value for key, value in schema.items() if key not in ("anyOf", "oneOf")}
    options = []
    for branch in branches:
        both = {**common, **branch}
        if "properties" in common and "properties" in branch:
            both["properties"] = {**common["properties"], **branch["properties"]}
        options += _alternatives(both)
    return options


def _allowed_types(option: Schema) -> Sequence[str]:
    """Return a branch's `type`, or else the types that its other keywords imply."""
    if declared := option.get("type"):
        return [declared] if isinstance(declared, str) else list(declared)
    if "enum" in option or "const" in option:
        return [_PYTHON_TYPES.get(type(each), "array") for each in option.get("enum", [option.get("const")])]
    if "properties" in option:
        return ["object"]
    return ["array"] if "items" in option else list(_TYPE_NAMES)


def _any_of(schemas: Sequence[Schema | bool]) -> Schema:
    """Return a schema that allows what any of these does. The schema `true` allows anything."""
    explicit = [{} if isinstance(each, bool) else each for each in schemas]
    return explicit[0] if len(explicit) == 1 else {"anyOf": explicit}


def _property_schema(options: Sequence[Schema], key: str) -> Schema | None:
    """Return the schema of a key's value, or None for an unknown key.

    Unlike in JSON Schema, a mapping that lists `properties` takes no other keys by default.
    """
    found = []
    for option in options:
        patterns = option.get("patternProperties", {})
        matching = [schema for pattern, schema in patterns.items() if re.search(pattern, key)]
        others = option.get("additionalProperties", "properties" not in option and not patterns)
        schema = option.get("properties", {}).get(key, matching[0] if matching else others)
        if schema is not False:
            found.append(schema)
    return _any_of(found) if found else None


def _item_schema(options: Sequence[Schema], index: int) -> Schema:
    found = []
    for option in options:
        prefix = option.get("prefixItems", ())
        found.append(prefix[index] if index < len(prefix) else option.get("items", True))
    return _any_of(found)


def describe_mismatch(node: Node, types: Set[str]) -> tuple[str, str]:
    """Return words such as "a list, not a mapping", and advice, for a node that has none of the types."""
    wanted = " or ".join(word for name, word in _TYPE_NAMES.items() if name in types)
    if isinstance(node.value, list):
        return f"{wanted}, not a list", ""
    if isinstance(node.value, dict):
        hints = {
            "array": " To make it an item of a list, put it in [ ].",
            "string": " A text with ': ' in it needs quotes.",
        }
        return f"{wanted}, not a mapping", "".join(text for name, text in hints.items() if name in types)
    if not node.value:
        return f"{wanted}, not empty", ""
    advice = ""
    if types == {"array"}:
        advice = " Put it in [ ], with commas between the items." if " " in node.value else " Put it in [ ]."
    elif node.style is Style.QUOTED and types & {"integer", "number", "boolean"}:
        return f"{wanted}, not text", " Take the quotes away."
    return f"{wanted}, not {node.value[:60]!r}", advice


def find_violations(
    data: Any, shape: Shape, label: str, incomplete: Set[tuple[str | int, ...]]
) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """Yield the key path and a message for each way in which typed data breaks its schema.

    `label` names the data as a whole in messages. `incomplete` holds the paths of values that lost a part to
    an earlier error. Those are not reported again.
    """
    for found in shape.errors(data):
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
        advice = suggestion_or_list(str(value), map(str, allowed)).strip(" .")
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
