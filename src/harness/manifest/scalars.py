"""Read a scalar as the type that its schema wants."""

import math
import re
import sys
from collections.abc import Set
from typing import Any

from harness.manifest.nodes import Node, Style

# The digits are limited because `int` is slow on a very long string, or rejects it.
_INTEGER = re.compile(r"[-+]?(?:[0-9]{1,400}|0x[0-9a-fA-F]{1,400}|0o[0-7]{1,400})")
_FLOAT = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
_LEADING_ZERO = re.compile(r"[-+]?0[0-9]")
_NON_FINITE = {".inf": math.inf, "+.inf": math.inf, "-.inf": -math.inf, ".nan": math.nan}
# The loose spellings, such as `inf` and `yes`, count only where a string is not allowed.
_LOOSE_NON_FINITE = _NON_FINITE | {word.replace(".", ""): number for word, number in _NON_FINITE.items()}
_BOOLEANS = {"true": True, "false": False}
_LOOSE_BOOLEANS = _BOOLEANS | {"yes": True, "no": False, "on": True, "off": False}


def parse_scalar(node: Node, types: Set[str]) -> Any:
    """Return a scalar as one of these JSON types, or raise ValueError if it can be none of them.

    A quoted scalar or a block is always a string. Where a string is allowed too, ambiguous spellings such as
    `010`, `on` and `inf` stay strings.
    """
    text = node.value
    assert isinstance(text, str)
    takes_text = "string" in types
    if takes_text and text and len(types) == 1:
        return text
    if node.is_null and "null" in types:
        return None
    if node.style is Style.PLAIN or (node.style is Style.COMPUTED and types != {"string"}):
        booleans = _BOOLEANS if takes_text else _LOOSE_BOOLEANS
        if "boolean" in types and text.lower() in booleans:
            return booleans[text.lower()]
        if (
            not (takes_text and _LEADING_ZERO.match(text))
            and (number := _parse_number(text, types)) is not None
        ):
            return number
    if takes_text and (text or node.style is not Style.PLAIN):
        return text
    raise ValueError(text)


def _parse_number(text: str, types: Set[str]) -> float | None:
    if "integer" not in types and "number" not in types:
        return None
    if _INTEGER.fullmatch(text):
        integer = int(text, 0 if "x" in text or "o" in text else 10)
        # It must fit a float, since whatever takes a number may convert it to one.
        return integer if abs(integer) <= sys.float_info.max else None
    if "number" not in types:
        return None
    if _FLOAT.fullmatch(text) and math.isfinite(float(text)):
        return float(text)
    return (_NON_FINITE if "string" in types else _LOOSE_NON_FINITE).get(text.lower())
