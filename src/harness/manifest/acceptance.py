"""Says quickly that typed data meets its schema, so that jsonschema is imported only to explain a fault."""

import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from harness.model import Schema

_TYPES: Mapping[type, tuple[str, ...]] = {
    str: ("string",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
    list: ("array",),
    dict: ("object",),
    type(None): ("null",),
}


class _Unsure(Exception):
    """The schema asks for something that only jsonschema can judge."""


def is_surely_valid(data: Any, schema: Schema) -> bool:
    try:
        return _meets(data, schema)
    except _Unsure:
        return False


def regex_fault(value: object) -> str:
    """Why a text is no regular expression, if it is none."""
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(value if isinstance(value, str) else "")
    except (re.error, OverflowError, ValueError) as error:
        return str(error)
    except RecursionError:
        return "it is nested too deeply"
    return ""


def _meets(data: Any, schema: Schema | bool) -> bool:
    if isinstance(schema, bool):
        return schema
    for keyword, wanted in schema.items():
        if keyword in _RULES:
            applies_to, rule = _RULES[keyword]
            if (not applies_to or type(data) in applies_to) and not rule(data, wanted, schema):
                return False
        elif keyword not in ("description", "title", "default", "then", "else") and keyword[:2] != "x-":
            raise _Unsure
    return True


def _has_type(data: Any, wanted: str | list[str], _: Schema) -> bool:
    own = _TYPES.get(type(data), ())
    if wanted in own or (not isinstance(wanted, str) and any(name in wanted for name in own)):
        return True
    if type(data) is float:  # To JSON Schema, 1.0 is an integer.
        raise _Unsure
    return False


def _is_among(data: Any, wanted: list[Any], _: Schema) -> bool:
    if not isinstance(data, str):  # To Python, True is 1.
        raise _Unsure
    return data in wanted


def _has_properties(data: dict[str, Any], wanted: Schema, _: Schema) -> bool:
    return all(_meets(value, wanted[key]) for key, value in data.items() if key in wanted)


def _has_others(data: dict[str, Any], wanted: Schema, schema: Schema) -> bool:
    if "patternProperties" in schema:
        raise _Unsure
    return all(_meets(data[key], wanted) for key in data.keys() - schema.get("properties", ()))


def _has_items(data: list[Any], wanted: Schema, schema: Schema) -> bool:
    if "prefixItems" in schema:
        raise _Unsure
    if wanted == {"type": "string"} or wanted == {"type": "string", "minLength": 1}:
        return set(map(type, data)) <= {str} and ("minLength" not in wanted or all(data))
    return all(_meets(item, wanted) for item in data)


def _meets_branch(data: Any, condition: Schema, schema: Schema) -> bool:
    return _meets(data, schema.get("then" if _meets(data, condition) else "else", True))


# For each keyword, the types that it applies to (all, if none is given) and whether a value meets it.
_RULES: Mapping[str, tuple[tuple[type, ...], Callable[[Any, Any, Schema], bool]]] = {
    "type": ((), _has_type),
    "enum": ((), _is_among),
    "anyOf": ((), lambda data, options, _: any(_meets(data, option) for option in options)),
    "not": ((), lambda data, unwanted, _: not _meets(data, unwanted)),
    "if": ((), _meets_branch),
    "properties": ((dict,), _has_properties),
    "additionalProperties": ((dict,), _has_others),
    "propertyNames": ((dict,), lambda data, wanted, _: all(_meets(key, wanted) for key in data)),
    "required": ((dict,), lambda data, keys, _: all(key in data for key in keys)),
    "items": ((list,), _has_items),
    "minItems": ((list,), lambda data, least, _: len(data) >= least),
    "maxItems": ((list,), lambda data, most, _: len(data) <= most),
    "minLength": ((str,), lambda data, least, _: len(data) >= least),
    "pattern": ((str,), lambda data, pattern, _: bool(re.search(pattern, data))),
    "format": ((str,), lambda data, name, _: name != "regex" or not regex_fault(data)),
    "minimum": ((int, float), lambda data, least, _: not data < least),
    "maximum": ((int, float), lambda data, most, _: not data > most),
    "exclusiveMinimum": ((int, float), lambda data, bound, _: not data <= bound),
}
