"""Convert nodes into plain typed data as a JSON Schema directs, reporting each error at its place.

One walk over the nodes substitutes references, gives each scalar the type that its key wants, and rejects
unknown keys. So `010` or `ON` stays as it was written where a string is wanted. The result is then validated
against the schema.
"""

import json
import math
import re
import sys
from collections.abc import Set
from functools import partial
from typing import Any

from harness.errors import suggestion_or_list
from harness.manifest.nodes import Advice, Node, Problems, Style
from harness.manifest.references import BadReference, LimitError, Scope, has_references
from harness.manifest.shell import ContinuationError, trim_lines, trim_script
from harness.manifest.validation import Shape, describe_mismatch, find_violations
from harness.model import Schema

# The keys and list indices that lead to a value.
KeyPath = tuple[str | int, ...]
# The result for a value that was left out. None will not do, since null is a valid value.
_INVALID = object()
# Looking up an enum's member is slow, and these are needed for every node.
_PLAIN, _BLOCK = Style.PLAIN, Style.BLOCK

# The digits are limited because `int` is slow on a very long string, or rejects it.
_INTEGER = re.compile(r"[-+]?(?:[0-9]{1,400}|0x[0-9a-fA-F]{1,400}|0o[0-7]{1,400})")
_FLOAT = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
_LEADING_ZERO = re.compile(r"[-+]?0[0-9]")
_NON_FINITE = {".inf": math.inf, "+.inf": math.inf, "-.inf": -math.inf, ".nan": math.nan}
# The loose spellings, such as `inf` and `yes`, count only where a string is not allowed.
_LOOSE_NON_FINITE = _NON_FINITE | {word.replace(".", ""): number for word, number in _NON_FINITE.items()}
_BOOLEANS = {"true": True, "false": False}
_LOOSE_BOOLEANS = _BOOLEANS | {"yes": True, "no": False, "on": True, "off": False}


class Converter:
    """A converter for the nodes of one thing, such as a case, in one scope.

    An invalid value is reported and left out, so that loading can go on to find further errors. `context`
    names the thing in messages, as in "case 'a'".
    """

    def __init__(self, scope: Scope, problems: Problems, context: str = "") -> None:
        self._scope = scope
        self._problems = problems
        self._context = context
        # The node at each path, to locate errors. One on its parent's line is left out to save space.
        self._nodes: dict[KeyPath, Node] = {}
        # The paths of the values that were left out, and of all that contain them.
        self._incomplete: set[KeyPath] = set()

    def report(self, place: str, message: str, advice: Advice = "") -> None:
        """Record an error in this converter's context."""
        self._problems.add(place, message, advice, self._context)

    def resolve(self, node: Node, *, shell: bool = False) -> Node | None:
        """Return the node with its references substituted, or report a bad reference and return None."""
        try:
            return self._scope.resolve(node, shell=shell)
        except BadReference as error:
            add = self._problems.add_unknown_name if error.unknown else self._problems.add
            add(error.place, str(error), error.advice, self._context)
            return None
        except LimitError as error:
            self._problems.abort(error.place, str(error), context=self._context)

    def peek(self, node: Node) -> Node:
        """Return the value that the node names if it is exactly one reference, or else the node.

        A bad reference is not reported here, but later when it is resolved.
        """
        try:
            return self._scope.peek(node)
        except BadReference:
            return node
        except LimitError as error:
            self._problems.abort(error.place, str(error), context=self._context)

    def spend(self, text: str, at: Node) -> None:
        """Charge a string that was built from values, such as an id, to the file's budget."""
        try:
            self._scope.budget.spend(at, 0, len(text))
        except LimitError as error:
            self._problems.abort(error.place, str(error), context=self._context)

    def mapping(self, node: Node | None, label: str) -> dict[str, Node]:
        """Return a copy of a mapping's entries, unconverted.

        A missing or null node counts as an empty mapping. So does any other value, which is reported.
        """
        if node is None or node.is_null:
            return {}
        if not isinstance(node.value, dict):
            self.report(node.place, f"{label} must be a mapping")
            return {}
        return dict(node.value)

    def convert(self, node: Node, schema: Schema | Shape, label: str, default: Any = None) -> Any:
        """Return a node as typed data, or `default` if it cannot have any type that the schema allows.

        `label` names the value in messages. A value that only breaks a constraint, such as a range, is
        reported but still returned.
        """
        shape = schema if isinstance(schema, Shape) else Shape(schema)
        self._nodes, self._incomplete = {}, set()
        data = self._convert(node, shape, (), label, None)
        if data is _INVALID:
            return default
        for path, message in find_violations(data, shape, label, self._incomplete):
            while path and path not in self._nodes:
                path = path[:-1]
            self.report(self._nodes.get(path, node).place, message)
        return data

    def places(self) -> str:
        """Return where the values of the last `convert` were written, for `Case.places`.

        The format is a JSON list of rows, each `[key path, file, line, is a block]`.
        """
        return json.dumps(
            [[path, node.file, node.line, node.style is _BLOCK] for path, node in self._nodes.items()]
        )

    def _drop(self, path: KeyPath) -> object:
        """Mark the value at this path, and all that contain it, as incomplete, and return `_INVALID`."""
        self._incomplete.update(path[:length] for length in range(len(path) + 1))
        return _INVALID

    def _convert(self, written: Node, shape: Shape, path: KeyPath, label: str, parent: Node | None) -> Any:
        if shape.is_deferred:
            return written
        is_block = written.style is _BLOCK
        node = self._trim(written, shape) if is_block else written
        if node and has_references(node):
            node = self.resolve(node, shell=shape.is_shell)
        if node is None:
            return self._drop(path)
        if not parent or node.line != parent.line or node.file != parent.file or node.style is _BLOCK:
            self._nodes[path] = node
        if isinstance(node.value, str):
            if "\0" in node.value:
                self.report(node.place, f"{label} holds a NUL character")
                return self._drop(path)
            try:
                value = _parse_scalar(node, shape.types)
                # jsonschema would let NaN pass every bound, so reject it here.
                if value == value or not shape.is_bounded:
                    return value
            except ValueError:
                pass
        elif isinstance(node.value, dict):
            if "object" in shape.types:
                return self._convert_mapping(node, node.value, shape, path)
        elif "array" in shape.types:
            return self._convert_list(node, node.value, shape, path, f"each item of {label}")
        message, advice = describe_mismatch(node, shape.types)
        self.report(node.place, f"{label} must be {message}", advice)
        return self._drop(path)

    def _trim(self, block: Node, shape: Shape) -> Node | None:
        """Return a block without trailing blanks if its schema asks for that, or None after an error."""
        assert isinstance(block.value, str)
        try:
            if shape.is_shell:
                return block._replace(value=trim_script(block.value))
        except ContinuationError as error:
            message = "a blank follows the \\ that should continue this line"
            self.report(
                f"{block.file}:{block.line + error.line}", message, " Delete it, or put it in quotes."
            )
            return None
        return block._replace(value=trim_lines(block.value)) if shape.is_trimmed else block

    def _convert_mapping(self, node: Node, children: dict[str, Node], shape: Shape, path: KeyPath) -> Any:
        data = {}
        for written, child in children.items():
            key = written
            if "${{" in written and not child.expanded:
                resolved = self.resolve(Node(written, child.file, child.key_line))
                key = resolved.value if resolved and isinstance(resolved.value, str) else written
            inner = shape.for_key(key)
            if key in data:
                self.report(child.key_place, f"duplicate key '{key}'")
            elif inner is None:
                self.report(
                    child.key_place,
                    f"unknown key '{key}'",
                    partial(suggestion_or_list, key, shape.known_keys()),
                )
                self._drop((*path, key))
            elif "\0" in key:
                self.report(child.key_place, f"the key '{key}' holds a NUL character")
                self._drop((*path, key))
            elif (value := self._convert(child, inner, (*path, key), f"'{key}'", node)) is not _INVALID:
                data[key] = value
        return data

    def _convert_list(self, node: Node, children: list[Node], shape: Shape, path: KeyPath, label: str) -> Any:
        data: list[Any] = []
        only_strings = shape.is_uniform and shape.for_item(0).types == {"string"}
        for child in children:
            items = [child]
            # A reference to a list is spliced in, unless the item may itself be a list.
            if has_references(child) and "array" not in shape.for_item(len(data)).types:
                resolved = self.resolve(child)
                if resolved is None:
                    self._drop((*path, len(data)))
                    continue
                items = resolved.value if isinstance(resolved.value, list) else [resolved]
            for item in items:
                if only_strings and _is_simple_string(item, node):
                    data.append(item.value)
                    continue
                value = self._convert(item, shape.for_item(len(data)), (*path, len(data)), label, node)
                if value is not _INVALID:
                    data.append(value)
        return data


def _is_simple_string(item: Node, parent: Node) -> bool:
    """Return whether a list item is a plain string that needs no substitution, check or place of its own."""
    text, file, line, style, _, _ = item
    is_word = isinstance(text, str) and text != "" and "$" not in text and "\0" not in text
    return is_word and line == parent.line and file == parent.file and style is _PLAIN


def _parse_scalar(node: Node, types: Set[str]) -> Any:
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
