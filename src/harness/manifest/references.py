"""Replaces `${{ name }}` by what it names."""

import re
from collections.abc import Mapping

from harness.errors import choices
from harness.manifest.nodes import MOST_BYTES, MOST_LEVELS, MOST_NODES, Node, Style
from harness.manifest.shell import Script, Unquotable

_REFERENCE = re.compile(r"\$\{\{\s*([^{}]*?)\s*\}\}")


class BadReference(Exception):
    def __init__(self, node: Node, what: str, advice: str = "", *, unknown: bool = False) -> None:
        super().__init__(what)
        self.place = node.place
        self.advice = advice
        self.unknown = unknown


def has_references(node: Node) -> bool:
    return isinstance(node.value, str) and not node.expanded and "${{" in node.value


def literal(text: str) -> Node:
    return Node(text, expanded=True)


class Scope:
    """The names that references may use. A param that has no value maps to None."""

    def __init__(self, names: Mapping[str, Node | None]) -> None:
        self._names = names
        self._expanded: dict[str, tuple[Node, int]] = {}
        self._active: list[str] = []
        self._size = 0

    def resolve(self, node: Node, *, shell: bool = False) -> Node:
        """A scalar that is one reference becomes the thing named. In a longer text it is spelled out."""
        if not has_references(node):
            return node
        assert isinstance(node.value, str)
        pieces = _REFERENCE.split(node.value)
        if any("${{" in text for text in pieces[::2]):
            raise BadReference(node, "a ${{ is not closed", " Write ${{ name }}.")
        if len(pieces) == 3 and not pieces[0] and not pieces[2]:
            found = self._look_up(pieces[1], node)
            if not (shell and isinstance(found.value, str)):
                return found if found.file else found._replace(file=node.file, line=node.line)
        script, text = Script(), pieces[0]
        if shell:
            script.add_text(pieces[0])
        for name, after in zip(pieces[1::2], pieces[2::2], strict=True):
            words = self._words(name, node)
            if shell:
                _add_to_script(script, words, name, node)
                script.add_text(after)
            text += " ".join(words) + after
            if len(text) > MOST_BYTES:
                raise BadReference(node, f"the text grows over the limit of {MOST_BYTES >> 20} MB")
        style = Style.BLOCK if node.style is Style.BLOCK else Style.COMPUTED
        return node._replace(value=script.text if shell else text, style=style, expanded=True)

    def _words(self, name: str, at: Node) -> list[str]:
        found = self._look_up(name, at)
        items = found.value if isinstance(found.value, list) else [found]
        words = [item.value for item in items if isinstance(item.value, str)]
        if len(words) < len(items):
            raise BadReference(at, f"'{name}' cannot go into a text", " Only a scalar or a flat list can.")
        return words

    def _look_up(self, reference: str, at: Node) -> Node:
        name, *keys = reference.split(".")
        if name not in self._names:
            raise BadReference(
                at, f"unknown reference '{reference}'", choices(name, self._names), unknown=True
            )
        if name not in self._expanded:
            self._expanded[name] = self._expand_named(name, at)
        found, size = self._expanded[name]
        self._size += size
        if self._size > MOST_NODES:
            raise BadReference(at, "with references expanded, this is over the limit of two million nodes")
        for key in keys:
            known = found.value if isinstance(found.value, dict) else {}
            if key not in known:
                raise BadReference(at, f"unknown reference '{reference}'", choices(key, known))
            found = known[key]
        return found

    def _expand_named(self, name: str, at: Node) -> tuple[Node, int]:
        node = self._names[name]
        if node is None:
            raise BadReference(at, f"the param '{name}' has no value", f" Pass --{name}=VALUE.")
        if name in self._active:
            cycle = " -> ".join([*self._active[self._active.index(name) :], name])
            raise BadReference(at, f"a cycle of references: {cycle}")
        before = self._size
        expanded = self._expand(node, name)
        size, self._size = self._size - before, before
        return expanded, size

    def _expand(self, node: Node, name: str) -> Node:
        if node.expanded:
            return node
        if len(self._active) > MOST_LEVELS:
            raise BadReference(node, f"'{name}' is over the limit of {MOST_LEVELS} levels of nesting")
        self._size += 1
        self._active.append(name)
        try:
            if isinstance(node.value, list):
                return node._replace(value=[self._expand(each, name) for each in node.value], expanded=True)
            if isinstance(node.value, dict):
                children = {key: self._expand(each, name) for key, each in node.value.items()}
                return node._replace(value=children, expanded=True)
            return self.resolve(node)._replace(expanded=True)
        finally:
            self._active.pop()


def _add_to_script(script: Script, words: list[str], name: str, at: Node) -> None:
    try:
        script.add_words(words)
    except Unquotable as where:
        advice = " Put it in `env`, and use that variable."
        raise BadReference(at, f"the value of '{name}' cannot be quoted safely {where}", advice) from None
