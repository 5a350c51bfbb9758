"""Replaces `${{ name }}` by what it names."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Set
from functools import partial
from itertools import chain
from typing import NamedTuple

from harness.errors import choices
from harness.manifest.allowance import FREE_NODES, Allowance, OverLimit, check_extent, weight
from harness.manifest.nodes import MOST_BYTES, MOST_LEVELS, Advice, Node, Style
from harness.manifest.shell import Script, Unquotable

_REFERENCE = re.compile(r"\$\{\{([^{}]*+)\}\}")
_NO_NAMES: Set[str] = frozenset()


class BadReference(Exception):
    def __init__(self, node: Node, what: str, advice: Advice = "", *, unknown: bool = False) -> None:
        super().__init__(what)
        self.place = node.place
        self.advice = advice
        self.unknown = unknown


class _Expanded(NamedTuple):
    """A value with no references left, its extent, and the names that went into it."""

    node: Node
    nodes: int
    text: int
    height: int
    names: Set[str]


# By the identity of a node's value, which aliases share. The node is held so that no other gets its id.
_Known = dict[int, tuple[Node, _Expanded]]


def has_references(node: Node) -> bool:
    return isinstance(node.value, str) and not node.expanded and "${{" in node.value


def literal(text: str) -> Node:
    return Node(text, expanded=True)


class Scope:
    """The names that references may use. A param that has no value maps to None.

    A value is expanded once for a scope and all those within it, unless it uses a name of their own.
    """

    def __init__(self, names: Mapping[str, Node | None], outer: "Scope | None" = None) -> None:
        self._names: Mapping[str, Node | None] = outer._names if outer else names
        self._own: dict[str, Node | None] = {**outer._own, **names} if outer else {}
        self._known_to_all: _Known = outer._known_to_all if outer else {}
        self._known: _Known = {}
        self._active: list[str] = []
        self._free = FREE_NODES
        self.allowance: Allowance = outer.allowance if outer else Allowance()

    def within(self, names: Mapping[str, Node]) -> "Scope":
        return Scope(names, self)

    def resolve(self, node: Node, *, shell: bool = False) -> Node:
        """A scalar that is one reference becomes the thing named. In a longer text it is spelled out."""
        if not has_references(node):
            return node
        found = self._whole(node, 0)
        if not found or (shell and isinstance(found.node.value, str)):
            return self._spell(node, 0, shell).node
        self._spend(node, found.nodes, found.text)
        return found.node

    def peek(self, node: Node) -> Node:
        """Like `resolve`, but it spells out no text, and what it finds does not count towards a limit."""
        found = self._whole(node, 0) if has_references(node) else None
        return found.node if found else node

    def _spend(self, at: Node, nodes: int, text: int) -> None:
        self.allowance.spend(at, max(0, nodes - self._free), text)
        self._free = max(0, self._free - nodes)

    def _whole(self, node: Node, level: int) -> _Expanded | None:
        reference = _REFERENCE.fullmatch(str(node.value))
        if not reference:
            return None
        found = self._look_up(reference[1], node, level)
        return found if found.node.file else found._replace(node=_placed(found.node, node))

    def _spell(self, node: Node, level: int, shell: bool) -> _Expanded:
        assert isinstance(node.value, str)
        count = node.value.count("${{")
        check_extent(node, count, 0)
        pieces = _REFERENCE.split(node.value)
        texts, references = pieces[::2], pieces[1::2]
        if len(references) < count:
            raise BadReference(node, "a ${{ is not closed", " Write ${{ name }}.")
        nodes, size, height, names = 0, weight(node.value), 0, set[str]()
        words = {}
        for reference, times in Counter(references).items():
            found = self._look_up(reference, node, level)
            nodes, size = nodes + times * found.nodes, size + times * (found.text + found.nodes)
            if size > MOST_BYTES:
                raise OverLimit(node, f"the text grows over the limit of {MOST_BYTES >> 20} MB")
            check_extent(node, nodes, 0)
            words[reference], height = _words(found.node, reference, node), max(height, found.height)
            names |= found.names
        self._spend(node, nodes, size)
        if shell:
            text = _script(texts, references, words, node)
        else:
            spelled = {reference: " ".join(own) for reference, own in words.items()}
            pieces[1::2] = map(spelled.__getitem__, references)
            text = "".join(pieces)
        self._spend(node, 0, max(0, weight(text) - size))
        style = Style.BLOCK if node.style is Style.BLOCK else Style.COMPUTED
        return _Expanded(
            Node(text, node.file, node.line, style, node.key_line, True), 1, weight(text), height, names
        )

    def _look_up(self, written: str, at: Node, level: int) -> _Expanded:
        reference = written.strip()
        name, *keys = reference.split(".", MOST_LEVELS + 1)
        names = self._own if name in self._own else self._names
        if name not in names:
            advice = partial(choices, name, chain(self._own, self._names))
            raise BadReference(at, f"unknown reference '{reference}'", advice, unknown=True)
        if (node := names[name]) is None:
            raise BadReference(at, f"the param '{name}' has no value", f" Pass --{name}=VALUE.")
        if name in self._active:
            cycle = " -> ".join([*self._active[self._active.index(name) :], name])
            raise BadReference(at, f"a cycle of references: {cycle}")
        self._active.append(name)
        try:
            whole = self._expand(node, level)
        finally:
            self._active.pop()
        node = whole.node
        for key in keys:
            known = node.value if isinstance(node.value, dict) else _parts_of_path(node)
            if key not in known:
                raise BadReference(at, f"unknown reference '{reference}'", partial(choices, key, known))
            node = known[key]
        part = self._expand(node, 0) if keys else whole
        return _Expanded(part.node, part.nodes, part.text, whole.height, {name, *whole.names})

    def _expand(self, node: Node, level: int) -> _Expanded:
        if isinstance(node.value, str) and not has_references(node):
            return _Expanded(node, 1, weight(node.value), 0, _NO_NAMES)
        known = self._known.get(id(node.value)) or self._known_to_all.get(id(node.value))
        if known and (id(node.value) in self._known or known[1].names.isdisjoint(self._own)):
            found = known[1]
        else:
            self._check_level(node, level + 1)
            found = self._expand_anew(node, level + 1)
            found = found._replace(height=found.height + 1)
            keep = self._known_to_all if found.names.isdisjoint(self._own) else self._known
            keep[id(node.value)] = node, found
        self._check_level(node, level + found.height)
        if found.node.key_line == node.key_line:
            return found
        return found._replace(node=found.node._replace(key_line=node.key_line))

    def _check_level(self, at: Node, level: int) -> None:
        if level > MOST_LEVELS:
            raise OverLimit(at, f"'{self._active[-1]}' is over the limit of {MOST_LEVELS} levels of nesting")

    def _expand_anew(self, node: Node, level: int) -> _Expanded:
        if isinstance(node.value, str):
            return self._whole(node, level) or self._spell(node, level, False)
        nodes, text, height, names = 1, 0, 0, set[str]()
        children = []
        for child in node.value.values() if isinstance(node.value, dict) else node.value:
            if isinstance(child.value, str) and "${{" not in child.value:
                nodes, text = nodes + 1, text + len(child.value)
            else:
                child, own_nodes, own_text, own_height, own_names = self._expand(child, level)
                nodes, text, height = nodes + own_nodes, text + own_text, max(height, own_height)
                names |= own_names
                check_extent(node, nodes, text)
            children.append(child)
        if isinstance(node.value, list):
            return _Expanded(node._replace(value=children, expanded=True), nodes, text, height, names)
        # In a value, a key is data.
        entries = {
            key: child._replace(expanded=True) if "${{" in key else child
            for key, child in zip(node.value, children, strict=True)
        }
        text += sum(map(len, entries))
        return _Expanded(node._replace(value=entries, expanded=True), nodes, text, height, names)


def _parts_of_path(node: Node) -> dict[str, Node]:
    """Return the keys of a text: for `test/a.c`, `dir` is `test`, `name` is `a.c` and `stem` is `a`."""
    if not isinstance(node.value, str):
        return {}
    directory, name = os.path.split(node.value)
    parts = {"dir": directory or ".", "name": name, "stem": os.path.splitext(name)[0]}
    return {key: node._replace(value=text, expanded=True) for key, text in parts.items()}


def _placed(node: Node, at: Node) -> Node:
    """A built-in value or a param was written nowhere, so all of it takes the place of its reference."""
    value = node.value
    if isinstance(value, list):
        value = [_placed(each, at) for each in value]
    elif isinstance(value, dict):
        value = {key: _placed(each, at) for key, each in value.items()}
    return node._replace(value=value, file=at.file, line=at.line)


def _words(found: Node, reference: str, at: Node) -> list[str]:
    items = found.value if isinstance(found.value, list) else [found]
    words = [item.value for item in items if isinstance(item.value, str)]
    if len(words) < len(items):
        advice = " Only a scalar or a flat list can."
        raise BadReference(at, f"'{reference.strip()}' cannot go into a text", advice)
    return words


def _script(texts: list[str], references: list[str], words: Mapping[str, list[str]], at: Node) -> str:
    script = Script()
    for text, reference in zip(texts, references, strict=False):
        script.add_text(text)
        try:
            script.add_words(words[reference])
        except Unquotable as where:
            what = f"the value of '{reference.strip()}' cannot be quoted safely {where}"
            raise BadReference(at, what, " Put it in `env`, and use that variable.") from None
    return script.text + texts[-1]
