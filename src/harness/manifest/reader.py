"""Turns the bytes of a manifest into nodes. It works on the parser's events, so no tag can run code."""

from collections.abc import Callable
from typing import Any, NamedTuple

import yaml

from harness.manifest.nodes import MOST_BYTES, MOST_LEVELS, MOST_NODES, Node, Problems, Style

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_STYLES = {"": Style.PLAIN, None: Style.PLAIN, "|": Style.BLOCK, ">": Style.BLOCK}
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")
_IDLE_TAGS = tuple(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "seq", "map"))
_TOO_DEEP = f"the file is over the limit of {MOST_LEVELS} levels of nesting"
_QUOTE_STAR = " A value that starts with * needs quotes."


class _Unreadable(Exception):
    """Its arguments are the line, what is wrong, and advice."""


class _Anchor(NamedTuple):
    node: Node
    size: int
    height: int


def read(file: str, content: bytes, problems: Problems) -> Node | None:
    """The file's one document, or None if it is empty or cannot be read."""
    try:
        if len(content) > MOST_BYTES:
            raise _Unreadable(1, f"the file is over the limit of {MOST_BYTES >> 20} MB", " Split it.")
        return _Composer(file, _LOADER(content).get_event, problems).document()
    except _Unreadable as error:
        line, what, advice = error.args
    except yaml.reader.ReaderError as error:
        line = content[: error.position].count(b"\n") + 1
        what, advice = f"this is not plain text ({error.reason})", " Save the file as UTF-8."
    except yaml.MarkedYAMLError as error:
        line, what, advice = _explain(error, content)
    problems.add(f"{file}:{line}", what, advice)
    problems.knows_all_names = False
    return None


def _explain(error: yaml.MarkedYAMLError, content: bytes) -> tuple[int, str, str]:
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8"
    lines = content.decode(encoding, errors="replace").splitlines()
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    if "nesting depth" in (error.problem or ""):
        return line, _TOO_DEEP, ""
    text, context = lines[line - 1], error.context or ""
    if "alias" in context:
        advice = _QUOTE_STAR
    elif "${{" in text and "flow" in context:
        advice = " Inside [ ] or { }, a value with ${{ }} needs quotes."
    elif "\t" in text[: len(text) - len(text.lstrip())]:
        advice = " Indent with spaces, not tabs."
    elif any("\xa0" in nearby for nearby in lines[max(0, line - 2) : line]):
        advice = " This line or the one before has a no-break space. Replace it with a plain one."
    elif "mapping values" in (error.problem or ""):
        advice = " Check the indentation. A value with ': ' in it needs quotes."
    elif error.context_mark and error.context_mark.line + 1 != line:
        advice = f" It was found {context} that starts on line {error.context_mark.line + 1}."
    else:
        advice = ""
    return line, f"invalid YAML: {error.problem}", advice


class _Composer:
    def __init__(self, file: str, next_event: Callable[[], Any], problems: Problems) -> None:
        self._file = file
        self._next = next_event
        self._problems = problems
        self._anchors: dict[str, _Anchor] = {}
        self._size = 0
        self._deepest = 0

    def document(self) -> Node | None:
        found = None
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent) and not (node := self._node(event, 0)).is_null:
                if found:
                    raise _Unreadable(node.line, "a second YAML document", " Give it a file of its own.")
                found = node
        return found

    def _node(self, event: Any, level: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            anchor = self._anchors.get(event.anchor or "")
            if anchor is None:
                raise _Unreadable(
                    line, f"the alias *{event.anchor} has no anchor that ends before it", _QUOTE_STAR
                )
            self._grow(anchor.size, level + anchor.height, line)
            return anchor.node
        if event.tag and event.tag not in _TEXT_TAGS + _IDLE_TAGS:
            self._problems.add(
                f"{self._file}:{line}",
                f"unsupported tag '{event.tag}'",
                " A value that starts with ! needs quotes.",
            )
        size_before, deepest_before = self._size, self._deepest
        self._deepest = level
        if isinstance(event, yaml.ScalarEvent):
            self._grow(1, level, line)
            style = Style.QUOTED if event.tag in _TEXT_TAGS else _STYLES.get(event.style, Style.QUOTED)
            node = Node(event.value, self._file, line, style)
        else:
            self._grow(1, level + 1, line)
            children = []
            while not isinstance(child := self._next(), yaml.CollectionEndEvent):
                children.append(self._node(child, level + 1))
            is_list = isinstance(event, yaml.SequenceStartEvent)
            node = Node(children if is_list else self._mapping(children), self._file, line)
        if event.anchor:
            self._anchors[event.anchor] = _Anchor(node, self._size - size_before, self._deepest - level)
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _grow(self, size: int, level: int, line: int) -> None:
        self._size += size
        self._deepest = max(self._deepest, level)
        if level > MOST_LEVELS:
            raise _Unreadable(line, _TOO_DEEP, "")
        if self._size > MOST_NODES:
            raise _Unreadable(
                line, "with aliases expanded, the file is over the limit of two million nodes", ""
            )

    def _mapping(self, children: list[Node]) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key.value, str):
                self._problems.add(key.place, "a key must be text", " Is the $ of a ${{ }} missing?")
            elif key.value == "<<" and key.style is Style.PLAIN:
                for source in value.value if isinstance(value.value, list) else [value]:
                    if isinstance(source.value, dict):
                        merged = source.value | merged
                    else:
                        self._problems.add(key.place, "<< takes a mapping or a list of mappings")
            elif key.value in own:
                first = own[key.value].key_place
                self._problems.add(key.place, f"duplicate key '{key.value}'", f" It is also at {first}.")
            else:
                own[key.value] = Node(value.value, value.file, value.line, value.style, key.line)
        return merged | own
