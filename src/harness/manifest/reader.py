"""Parse the bytes of a manifest into nodes that know their file and line.

The tree is built from the parser's events, not by PyYAML's constructors. So no tag can run code, a duplicate
key is noticed, and every scalar stays a string until a schema gives it a type.

PyYAML decodes the bytes: UTF-8, or UTF-16 with a byte-order mark, with any line ending.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import yaml

from harness.errors import suggestion_or_list
from harness.manifest.nodes import MAX_DEPTH, MAX_FILE_BYTES, MAX_NODES, MAX_TEXT_BYTES, Node, Problems, Style
from harness.manifest.schema import FILE_KEYS, VERSION

# libyaml is much faster, but PyYAML may be built without it.
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_STYLES = {
    "": Style.PLAIN,
    None: Style.PLAIN,
    "'": Style.QUOTED,
    '"': Style.QUOTED,
    "|": Style.BLOCK,
    ">": Style.BLOCK,
}
# These tags make a scalar a string, as quotes do.
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")
# These are allowed and have no effect, since the schema decides a value's type.
_IGNORED_TAGS = tuple(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "seq", "map"))
_QUOTE_STAR = " A value that starts with * needs quotes."
_QUOTE_BANG = " A value that starts with ! needs quotes."

_TOO_DEEP = f"the file is over the limit of {MAX_DEPTH} levels of nesting"
_TOO_MANY = "with aliases expanded, the file is over the limit of two million nodes"
_TOO_LONG = f"with aliases expanded, the file is over the limit of {MAX_TEXT_BYTES >> 20} MB of text"
_STARTS = (yaml.SequenceStartEvent, yaml.MappingStartEvent)
_ENDS = (yaml.SequenceEndEvent, yaml.MappingEndEvent)


class ReadError(Exception):
    """An error that ends the reading of a file. Its arguments are the line, the message and the advice."""


def parse_manifest(file: str, content: bytes, problems: Problems) -> dict[str, Node]:
    """Return a manifest's top-level keys, reporting and dropping those that are unknown.

    A file that is empty, unreadable or of another `version` has no keys.
    """
    document = read_document(file, content, problems)
    if document is None:
        return {}
    if not isinstance(document.value, dict):
        problems.add(document.place, "a manifest must be a mapping", " It starts with keys such as `suite:`.")
        return {}
    version = document.value.get("version")
    if version and version.value != str(VERSION):
        advice = f" This harness reads version {VERSION}: a higher one needs a newer harness."
        shown = version.value if isinstance(version.value, str) else "?"
        problems.add(version.place, f"unsupported manifest version {shown}", advice)
        problems.knows_all_names = False
        return {}
    for key, node in document.value.items():
        if key not in FILE_KEYS:
            problems.add(node.key_place, f"unknown key '{key}'", partial(suggestion_or_list, key, FILE_KEYS))
    return {key: node for key, node in document.value.items() if key in FILE_KEYS}


def read_document(file: str, content: bytes, problems: Problems) -> Node | None:
    """Return the file's one YAML document, or None if it is empty or an error had to be reported."""
    try:
        if len(content) > MAX_FILE_BYTES:
            raise ReadError(1, f"the file is over the limit of {MAX_FILE_BYTES >> 20} MB", " Split it.")
        # Without a final newline, a `|` block at the end of the file would be a different string.
        newline = "\n".encode(_encoding(content))
        content = content.removesuffix(newline) + newline
        if _may_exceed_limits(content):
            _check_limits(_LOADER(content).get_event, has_aliases=b"*" in content)
        return _Composer(file, _LOADER(content).get_event, problems).document()
    except ReadError as error:
        line, message, advice = error.args
    except yaml.reader.ReaderError as error:
        # The dot stands for the bad character, which may be the first of its line.
        line = len((_decode(content[: error.position]) + ".").splitlines())
        message, advice = f"this is not plain text ({error.reason})", " Save the file as UTF-8."
        if "control" in error.reason and error.character:
            advice = f' Delete it, or write "\\u{error.character:04x}" in double quotes.'
    except yaml.MarkedYAMLError as error:
        line, message, advice = _explain(error, _decode(content).splitlines())
    except UnicodeDecodeError:
        line, message, advice = 1, "a tag holds % escapes that are not UTF-8", _QUOTE_BANG
    problems.add(f"{file}:{line}", message, advice)
    problems.knows_all_names = False
    return None


def _encoding(content: bytes) -> str:
    """Ask PyYAML which encoding it reads the file in."""
    try:
        # The first two bytes decide. Given more, it would fail on a bad byte further on.
        return str(_LOADER(content[:2]).get_event().encoding)
    except yaml.reader.ReaderError:
        return "utf-8"


def _decode(content: bytes) -> str:
    """Return the text as PyYAML sees it, to locate and explain an error."""
    return content.decode(_encoding(content), "replace").removeprefix("\ufeff")


def _explain(error: yaml.MarkedYAMLError, lines: list[str]) -> tuple[int, str, str]:
    """Return the line, message and advice for a syntax error, guessing its cause from the text."""
    # An error at the end of the file is marked after its last line.
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    if "nesting depth" in (error.problem or ""):
        return line, _TOO_DEEP, ""
    above, text = lines[line - 2] if line > 1 else "", lines[line - 1]
    context = error.context or ""
    if "alias" in context:
        advice = _QUOTE_STAR
    elif "${{" in text and "flow" in context:
        advice = " Inside [ ] or { }, a value with ${{ }} needs quotes."
    elif "\t" in text[: len(text) - len(text.lstrip())]:
        advice = " Indent with spaces, not tabs." if text.strip() else " Delete the tab on this empty line."
    elif "\xa0" in above + text:
        advice = " This line or the one before has a no-break space. Replace it with a plain one."
    elif "escape" in (error.problem or "") or "hexdecimal" in (error.problem or ""):
        advice = " In double quotes a \\ starts an escape. Use single quotes."
    elif text.startswith(("<<<<<<<", "=======", ">>>>>>>")) or above.startswith(("<<<<<<<", "=======")):
        advice = " Resolve the merge conflict."
    elif text.startswith("```"):
        advice = " Delete the lines of Markdown's ```."
    elif "mapping values" in (error.problem or ""):
        advice = " Check the indentation. A value with ': ' in it needs quotes."
    elif error.context_mark and error.context_mark.line + 1 != line:
        advice = f" It was found {context} that starts on line {error.context_mark.line + 1}."
    else:
        advice = ""
    return line, f"invalid YAML: {error.problem}", advice


class _Composer:
    """A builder of nodes from the events of one file, which resolves aliases and `<<` merge keys."""

    def __init__(self, file: str, next_event: Callable[[], Any], problems: Problems) -> None:
        self._file = file
        self._next = next_event
        self._problems = problems
        self._anchors: dict[str, Node] = {}

    def document(self) -> Node | None:
        """Return the only document that is not empty, or None if there is none."""
        found = None
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent) and not (node := self._node(event, 1)).is_null:
                if found:
                    raise ReadError(node.line, "a second YAML document", " Give it a file of its own.")
                found = node
        return found

    def _node(self, event: Any, level: int, key_line: int = 0) -> Node:
        kind, line = type(event), event.start_mark.line + 1
        if kind is yaml.AliasEvent:
            node = self._anchors.get(event.anchor)
            if node is None:
                message = f"the alias *{event.anchor} has no anchor that ends before it"
                raise ReadError(line, message, _QUOTE_STAR)
            return node if node.key_line == key_line else node._replace(key_line=key_line)
        if event.tag and event.tag not in _TEXT_TAGS + _IGNORED_TAGS:
            self._problems.add(f"{self._file}:{line}", f"unsupported tag '{event.tag}'", _QUOTE_BANG)
        if kind is yaml.ScalarEvent:
            style = Style.QUOTED if event.tag in _TEXT_TAGS else _STYLES[event.style]
            # This is twice as fast as the class's own constructor.
            node = tuple.__new__(Node, (event.value, self._file, line, style, key_line, False))
        elif level > MAX_DEPTH:
            raise ReadError(line, _TOO_DEEP, "")
        else:
            children = self._list(level + 1) if kind is yaml.SequenceStartEvent else self._mapping(level + 1)
            node = Node(children, self._file, line, Style.COMPUTED, key_line)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _list(self, level: int) -> list[Node]:
        items = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.append(self._node(event, level))
        return items

    def _mapping(self, level: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        sources: list[dict[str, Node]] = []
        while type(event := self._next()) is not yaml.MappingEndEvent:
            # Fast path: nearly every key is a plain string that is not a duplicate, and needs no node.
            is_bare = type(event) is yaml.ScalarEvent and not event.anchor and not event.tag
            if is_bare and event.value != "<<" and event.value not in own:
                own[event.value] = self._node(self._next(), level, event.start_mark.line + 1)
                continue
            key = self._node(event, level)
            value = self._node(self._next(), level, key.line)
            if not isinstance(key.value, str):
                self._problems.add(key.place, "a key must be text", " Is the $ of a ${{ }} missing?")
            elif key.value == "<<" and key.style is Style.PLAIN:
                for source in value.value if isinstance(value.value, list) else [value]:
                    if isinstance(source.value, dict):
                        sources.append(source.value)
                    else:
                        self._problems.add(key.place, "<< takes a mapping or a list of mappings")
            elif key.value in own:
                first = own[key.value].key_place
                self._problems.add(key.place, f"duplicate key '{key.value}'", f" It is also at {first}.")
            else:
                own[key.value] = value
        if not sources:
            return own
        # The mapping's own keys win over merged ones, and an earlier source wins over a later one.
        return {key: node for source in (*reversed(sources), own) for key, node in source.items()}


def _may_exceed_limits(content: bytes) -> bool:
    """Return False if a quick look shows that the file is within the limits on nodes and text.

    This saves nearly every file the extra pass of `_check_limits`. Without aliases, every node but the first
    follows a punctuation character, and no such character starts more than two.
    """
    if b"&" in content and b"*" in content:
        return True
    # In `{a, b}`, a comma or the brace starts both a key and an empty value.
    starts_two, starts_one = (b":?{,", b"-[") if b"{" in content else (b":?", b"-[,")
    return 2 * sum(map(content.count, starts_two)) + sum(map(content.count, starts_one)) >= MAX_NODES


def _check_limits(next_event: Callable[[], Any], *, has_aliases: bool) -> None:
    """Raise `ReadError` if a stream of parser events, with its aliases expanded, exceeds a limit.

    This runs before any node is made, because the nodes would take far more time and memory.
    """
    # Each document after the first counts as a node, even an empty one.
    nodes, text, deepest = -1, 0, 0
    # The nodes, text length and height of each anchor's value.
    anchors: dict[str, tuple[int, int, int]] = {}
    # For each open list or mapping: its anchor, and the three counts before it began.
    opened: list[tuple[str | None, int, int, int]] = []
    scalar = yaml.ScalarEvent
    for event in iter(next_event, None):
        kind = type(event)
        if kind is scalar:
            nodes += 1
            text += len(event.value)
            if has_aliases and event.anchor:
                anchors[event.anchor] = 1, len(event.value), 0
        elif kind in _STARTS:
            opened.append((event.anchor, nodes, text, deepest))
            nodes += 1
            deepest = len(opened)
            if deepest > MAX_DEPTH:
                raise ReadError(event.start_mark.line + 1, _TOO_DEEP, "")
        elif kind in _ENDS:
            anchor, nodes_before, text_before, deepest_before = opened.pop()
            if has_aliases and anchor:
                anchors[anchor] = nodes - nodes_before, text - text_before, deepest - len(opened)
            if deepest_before > deepest:
                deepest = deepest_before
        elif kind is yaml.AliasEvent:
            own_nodes, own_text, height = anchors.get(event.anchor, (1, 0, 0))
            nodes += own_nodes
            text += own_text
            if len(opened) + height > deepest:
                deepest = len(opened) + height
            if deepest > MAX_DEPTH or text > MAX_TEXT_BYTES:
                raise ReadError(
                    event.start_mark.line + 1, _TOO_LONG if text > MAX_TEXT_BYTES else _TOO_DEEP, ""
                )
        elif kind is yaml.DocumentStartEvent:
            nodes += 1
        if nodes > MAX_NODES:
            raise ReadError(event.start_mark.line + 1, _TOO_MANY, "")
