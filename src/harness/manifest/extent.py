"""Check a YAML stream against the limits."""

from collections.abc import Callable
from typing import Any

import yaml

from harness.manifest.nodes import MAX_DEPTH, MAX_NODES, MAX_TEXT_BYTES

TOO_DEEP = f"the file is over the limit of {MAX_DEPTH} levels of nesting"
_TOO_MANY = "with aliases expanded, the file is over the limit of two million nodes"
_TOO_LONG = f"with aliases expanded, the file is over the limit of {MAX_TEXT_BYTES >> 20} MB of text"
_STARTS = (yaml.SequenceStartEvent, yaml.MappingStartEvent)
_ENDS = (yaml.SequenceEndEvent, yaml.MappingEndEvent)


class ReadError(Exception):
    """An error that ends the reading of a file. Its arguments are the line, the message and the advice."""


def may_exceed_limits(content: bytes) -> bool:
    """Return False if a quick look shows that the file is within the limits on nodes and text.

    This saves nearly every file the extra pass of `check_limits`. Without aliases, every node but the first
    follows a punctuation character, and no such character starts more than two.
    """
    if b"&" in content and b"*" in content:
        return True
    # In `{a, b}`, a comma or the brace starts both a key and an empty value.
    starts_two, starts_one = (b":?{,", b"-[") if b"{" in content else (b":?", b"-[,")
    return 2 * sum(map(content.count, starts_two)) + sum(map(content.count, starts_one)) >= MAX_NODES


def check_limits(next_event: Callable[[], Any], *, has_aliases: bool) -> None:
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
                raise ReadError(event.start_mark.line + 1, TOO_DEEP, "")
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
                    event.start_mark.line + 1, _TOO_LONG if text > MAX_TEXT_BYTES else TOO_DEEP, ""
                )
        elif kind is yaml.DocumentStartEvent:
            nodes += 1
        if nodes > MAX_NODES:
            raise ReadError(event.start_mark.line + 1, _TOO_MANY, "")
