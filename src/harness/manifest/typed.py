"""Turns nodes into plain data, led by a JSON Schema: substitutes, gives types, and locates what is wrong."""

import json
from typing import Any

from harness.errors import choices
from harness.manifest.constraints import violations
from harness.manifest.nodes import Node, Problems, Style
from harness.manifest.references import BadReference, Scope, has_references
from harness.manifest.scalars import read_scalar
from harness.manifest.shapes import alternatives, describe, item_schema, property_schema, types_of
from harness.model import Schema

KeyPath = tuple[str | int, ...]
_INVALID = object()


class Converter:
    """Converts one thing, such as a case. What is invalid is reported and left out."""

    def __init__(self, scope: Scope, problems: Problems, within: str = "") -> None:
        self._scope = scope
        self._problems = problems
        self._within = within
        self._nodes: dict[KeyPath, Node] = {}
        self._left_out: list[KeyPath] = []

    def report(self, place: str, what: str, advice: str = "") -> None:
        self._problems.add(place, what, advice, self._within)

    def resolve(self, node: Node, *, shell: bool = False) -> Node | None:
        try:
            return self._scope.resolve(node, shell=shell)
        except BadReference as error:
            add = self._problems.add_unknown if error.unknown else self._problems.add
            add(error.place, str(error), error.advice, self._within)
            return None

    def mapping(self, node: Node | None, label: str) -> dict[str, Node]:
        """The entries of a mapping, untouched. Nothing counts as an empty one."""
        if node is None or node.is_null:
            return {}
        if not isinstance(node.value, dict):
            self.report(node.place, f"{label} must be a mapping")
            return {}
        return dict(node.value)

    def convert(self, node: Node, schema: Schema, label: str, default: Any = None) -> Any:
        self._nodes, self._left_out = {}, []
        data = self._convert(node, schema, (), label)
        if data is _INVALID:
            return default
        for path, what in violations(data, schema, label, self._left_out):
            self.report(self._nodes.get(path, node).place, what)
        return data

    def places(self) -> str:
        """For `Case.places`, after `convert`. A value on its parent's line needs no row."""
        rows = []
        for path, node in self._nodes.items():
            parent = self._nodes[path[:-1]]
            if not path or node.style is Style.BLOCK or (node.file, node.line) != (parent.file, parent.line):
                rows.append([path, node.file, node.line, node.style is Style.BLOCK])
        return json.dumps(rows)

    def _convert(self, written: Node, schema: Schema, path: KeyPath, label: str) -> Any:
        if schema.get("x-later"):
            return written
        options = alternatives(schema)
        node = self.resolve(written, shell=any(option.get("x-shell") for option in options))
        data = _INVALID
        if node is not None:
            self._nodes[path] = node
            data = self._convert_shape(node, options, path, label)
        if data is _INVALID:
            self._left_out.append(path)
        return data

    def _convert_shape(self, node: Node, options: list[Schema], path: KeyPath, label: str) -> Any:
        types = {name for option in options for name in types_of(option)}
        if isinstance(node.value, dict) and "object" in types:
            fitting = [option for option in options if "object" in types_of(option)]
            return self._convert_mapping(node.value, fitting, path)
        if isinstance(node.value, list) and "array" in types:
            fitting = [option for option in options if "array" in types_of(option)]
            return self._convert_list(node.value, fitting, path, label)
        if isinstance(node.value, str) and "\0" in node.value:
            self.report(node.place, f"{label} holds a NUL character")
            return _INVALID
        if isinstance(node.value, str):
            try:
                return read_scalar(node, types)
            except ValueError:
                pass
        what, advice = describe(node, types)
        self.report(node.place, f"{label} must be {what}", advice)
        return _INVALID

    def _convert_mapping(self, children: dict[str, Node], options: list[Schema], path: KeyPath) -> Any:
        data = {}
        for written, child in children.items():
            key = written
            if "${{" in written and not child.expanded:
                resolved = self.resolve(Node(written, child.file, child.key_line))
                key = resolved.value if resolved and isinstance(resolved.value, str) else written
            schema = property_schema(options, key)
            if key in data:
                self.report(child.key_place, f"duplicate key '{key}'")
            elif schema is None:
                known = {name for option in options for name in option.get("properties", {})}
                self.report(child.key_place, f"unknown key '{key}'", choices(key, known))
                self._left_out.append((*path, key))
            elif (value := self._convert(child, schema, (*path, key), f"'{key}'")) is not _INVALID:
                data[key] = value
        return data

    def _convert_list(self, children: list[Node], options: list[Schema], path: KeyPath, label: str) -> Any:
        data: list[Any] = []
        for child in children:
            items = [child]
            takes_lists = any(
                "array" in types_of(each) for each in alternatives(item_schema(options, len(data)))
            )
            if has_references(child) and not takes_lists:
                resolved = self.resolve(child)
                if resolved is None:
                    self._left_out.append((*path, len(data)))
                    continue
                items = resolved.value if isinstance(resolved.value, list) else [resolved]
            for item in items:
                schema = item_schema(options, len(data))
                value = self._convert(item, schema, (*path, len(data)), f"each item of {label}")
                if value is not _INVALID:
                    data.append(value)
        return data
