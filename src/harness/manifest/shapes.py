"""Asks a JSON Schema which types and keys it allows, through `anyOf` and `oneOf`."""

import re
from collections.abc import Sequence, Set

from harness.manifest.nodes import Node, Style
from harness.model import Schema

_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a mapping",
    "null": "null",
}
_PYTHON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


def alternatives(schema: Schema) -> list[Schema]:
    branches = schema.get("anyOf") or schema.get("oneOf")
    if not branches:
        return [schema]
    common = {key: value for key, value in schema.items() if key not in ("anyOf", "oneOf")}
    options = []
    for branch in branches:
        both = {**common, **branch}
        if "properties" in common and "properties" in branch:
            both["properties"] = {**common["properties"], **branch["properties"]}
        options += alternatives(both)
    return options


def types_of(option: Schema) -> Sequence[str]:
    if declared := option.get("type"):
        return [declared] if isinstance(declared, str) else list(declared)
    if "enum" in option or "const" in option:
        return [_PYTHON_TYPES.get(type(each), "array") for each in option.get("enum", [option.get("const")])]
    if "properties" in option:
        return ["object"]
    return ["array"] if "items" in option else list(_WORDS)


def _either(schemas: Sequence[Schema | bool]) -> Schema:
    """`true` allows anything."""
    spelled = [{} if isinstance(each, bool) else each for each in schemas]
    return spelled[0] if len(spelled) == 1 else {"anyOf": spelled}


def property_schema(options: Sequence[Schema], key: str) -> Schema | None:
    """None for an unknown key. Unlike in JSON Schema, listing `properties` closes a mapping by default."""
    found = []
    for option in options:
        patterns = option.get("patternProperties", {})
        matching = [schema for pattern, schema in patterns.items() if re.search(pattern, key)]
        others = option.get("additionalProperties", "properties" not in option and not patterns)
        schema = option.get("properties", {}).get(key, matching[0] if matching else others)
        if schema is not False:
            found.append(schema)
    return _either(found) if found else None


def item_schema(options: Sequence[Schema], index: int) -> Schema:
    found = []
    for option in options:
        leading = option.get("prefixItems", ())
        found.append(leading[index] if index < len(leading) else option.get("items", True))
    return _either(found)


def describe(node: Node, types: Set[str]) -> tuple[str, str]:
    """For a node that has none of these types: "X, not Y", and advice."""
    wanted = " or ".join(word for name, word in _WORDS.items() if name in types)
    if isinstance(node.value, list):
        return f"{wanted}, not a list", ""
    if isinstance(node.value, dict):
        return (
            f"{wanted}, not a mapping",
            " A text with ': ' in it needs quotes." if "string" in types else "",
        )
    if not node.value:
        return f"{wanted}, not empty", ""
    advice = ""
    if types == {"array"}:
        advice = " Put it in [ ]."
    elif node.style is Style.QUOTED and types & {"integer", "number", "boolean"}:
        return f"{wanted}, not text", " Take the quotes away."
    return f"{wanted}, not {node.value[:60]!r}", advice
