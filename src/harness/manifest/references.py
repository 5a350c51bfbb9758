"""Substitute `${{ name }}` references, within limits on how much they may expand to.

A string that is exactly one reference becomes the value named, which may be a list or a mapping. In a longer
string a reference is interpolated, and in a shell script it is also quoted. A named value may contain
references itself.

Values that refer to one another can grow exponentially. So each is expanded once and memoized along with its
size, and the size is checked before the value is copied into a case.
"""

import os
import re
from collections import Counter
from collections.abc import Mapping, Set
from functools import partial
from itertools import chain
from typing import NamedTuple

from harness.errors import suggestion_or_list
from harness.manifest.nodes import MAX_DEPTH, MAX_FILE_BYTES, MAX_NODES, MAX_TEXT_BYTES, Advice, Node, Style
from harness.manifest.shell import QuotingError, ScriptBuilder

# Each case may take this many nodes from references without charge, so that a million small cases still fit.
_FREE_NODES_PER_SCOPE = 1000

_REFERENCE = re.compile(r"\$\{\{([^{}]*+)\}\}")
_NO_NAMES: Set[str] = frozenset()


class LimitError(Exception):
    """An error for references that expand to more than a limit allows."""

    def __init__(self, at: Node, message: str) -> None:
        super().__init__(message)
        self.place = at.place


def _max_byte_size(text: str) -> int:
    """Return an upper bound on a string's size in bytes, without encoding it."""
    return len(text) if text.isascii() else 4 * len(text)


def _check_size(at: Node, nodes: int, text: int) -> None:
    """Raise `LimitError`, placed at the node `at`, if these counts of nodes and bytes exceed the limits."""
    if nodes > MAX_NODES:
        raise LimitError(at, "with references expanded, this is over the limit of two million nodes")
    if text > MAX_TEXT_BYTES:
        raise LimitError(
            at, f"with references expanded, this is over the limit of {MAX_TEXT_BYTES >> 20} MB of text"
        )


class Budget:
    """A running total of the nodes and text that references add to one file's cases."""

    def __init__(self) -> None:
        self._nodes = 0
        self._text = 0

    def spend(self, at: Node, nodes: int, text: int) -> None:
        """Add to the totals, and raise `LimitError` if they now exceed the limits."""
        self._nodes += nodes
        self._text += text
        _check_size(at, self._nodes, self._text)


class BadReference(Exception):
    """A reference that cannot be substituted. `unknown` is set if its name is not declared."""

    def __init__(self, node: Node, message: str, advice: Advice = "", *, unknown: bool = False) -> None:
        super().__init__(message)
        self.place = node.place
        self.advice = advice
        self.unknown = unknown


class _Expanded(NamedTuple):
    """A value with no references left, its size, and the names that it depends on."""

    node: Node
    # Its size: the number of nodes, the bytes of text, and the levels of nesting.
    nodes: int
    text: int
    height: int
    names: Set[str]


# Expansions by the `id` of a node's value, which aliases share. The node is kept alive so that its `id` is
# not reused.
_Memo = dict[int, tuple[Node, _Expanded]]


def has_references(node: Node) -> bool:
    """Return whether the node is a string with references still to substitute."""
    return isinstance(node.value, str) and not node.expanded and "${{" in node.value


def literal(text: str) -> Node:
    """Return a node for a string that is taken as it is, even if it contains `${{`."""
    return Node(text, expanded=True)


class Scope:
    """The names that references may use. A param that has no value maps to None.

    The outermost scope holds the project's global names. A child adds local names, such as a case's `name`
    and its matrix keys, which hide global ones. A value is expanded once for the outermost scope and all its
    children, unless it uses a local name.
    """

    def __init__(self, names: Mapping[str, Node | None], outer: "Scope | None" = None) -> None:
        self._globals: Mapping[str, Node | None] = outer._globals if outer else names
        self._locals: dict[str, Node | None] = {**outer._locals, **names} if outer else {}
        # Expansions that use no local name are shared with all related scopes.
        self._global_memo: _Memo = outer._global_memo if outer else {}
        self._local_memo: _Memo = {}
        # The names being expanded, outermost first, to detect a cycle.
        self._active: list[str] = []
        self._free_nodes = _FREE_NODES_PER_SCOPE
        self.budget: Budget = outer.budget if outer else Budget()

    def child(self, names: Mapping[str, Node]) -> "Scope":
        """Return a scope that adds these local names, and shares this scope's budget."""
        return Scope(names, self)

    def resolve(self, node: Node, *, shell: bool = False) -> Node:
        """Return the node with its references substituted, and charge their size to the budget.

        A list or a mapping is returned as it is: the converter resolves each item. With `shell`, a string is
        treated as a script, and values are quoted. Raise `BadReference` or `LimitError`.
        """
        if not has_references(node):
            return node
        found = self._resolve_whole(node, 0)
        if not found or (shell and isinstance(found.node.value, str)):
            return self._interpolate(node, 0, shell).node
        self._spend(node, found.nodes, found.text)
        return found.node

    def peek(self, node: Node) -> Node:
        """Return the value that the node names if it is exactly one reference, or else the node.

        Unlike `resolve`, this does not interpolate the node, and does not charge the value to the budget.
        """
        found = self._resolve_whole(node, 0) if has_references(node) else None
        return found.node if found else node

    def _spend(self, at: Node, nodes: int, text: int) -> None:
        """Charge the budget, using up this scope's free nodes first."""
        self.budget.spend(at, max(0, nodes - self._free_nodes), text)
        self._free_nodes = max(0, self._free_nodes - nodes)

    def _resolve_whole(self, node: Node, level: int) -> _Expanded | None:
        """Return the value named, or None if the string is not exactly one reference."""
        reference = _REFERENCE.fullmatch(str(node.value))
        if not reference:
            return None
        found = self._look_up(reference[1], node, level)
        return found if found.node.file else found._replace(node=_with_place(found.node, node))

    def _interpolate(self, node: Node, level: int, shell: bool) -> _Expanded:
        """Replace each reference in a string by the text of its value."""
        assert isinstance(node.value, str)
        count = node.value.count("${{")
        _check_size(node, count, 0)
        parts = _REFERENCE.split(node.value)
        texts, references = parts[::2], parts[1::2]
        if len(references) < count:
            raise BadReference(node, "a ${{ is not closed", " Write ${{ name }}.")
        # Work out the size before building the string, which may be huge.
        nodes, size, height, names = 0, _max_byte_size(node.value), 0, set[str]()
        words = {}
        for reference, times in Counter(references).items():
            found = self._look_up(reference, node, level)
            nodes, size = nodes + times * found.nodes, size + times * (found.text + found.nodes)
            if size > MAX_FILE_BYTES:
                raise LimitError(node, f"the text grows over the limit of {MAX_FILE_BYTES >> 20} MB")
            _check_size(node, nodes, 0)
            words[reference], height = _words(found.node, reference, node), max(height, found.height)
            names |= found.names
        self._spend(node, nodes, size)
        if shell:
            text = _interpolate_script(texts, references, words, node)
        else:
            joined = {reference: " ".join(own) for reference, own in words.items()}
            parts[1::2] = map(joined.__getitem__, references)
            text = "".join(parts)
        # Quoting may have made it longer than estimated.
        self._spend(node, 0, max(0, _max_byte_size(text) - size))
        style = Style.BLOCK if node.style is Style.BLOCK else Style.COMPUTED
        return _Expanded(
            Node(text, node.file, node.line, style, node.key_line, True),
            1,
            _max_byte_size(text),
            height,
            names,
        )

    def _look_up(self, written: str, at: Node, level: int) -> _Expanded:
        """Return the expanded value of a dotted reference such as `shape.n`, written in the node `at`."""
        reference = written.strip()
        name, *keys = reference.split(".", MAX_DEPTH + 1)
        names = self._locals if name in self._locals else self._globals
        if name not in names:
            advice = partial(suggestion_or_list, name, chain(self._locals, self._globals))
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
            known = node.value if isinstance(node.value, dict) else _path_parts(node)
            if key not in known:
                raise BadReference(
                    at, f"unknown reference '{reference}'", partial(suggestion_or_list, key, known)
                )
            node = known[key]
        part = self._expand(node, 0) if keys else whole
        return _Expanded(part.node, part.nodes, part.text, whole.height, {name, *whole.names})

    def _expand(self, node: Node, level: int) -> _Expanded:
        """Return a value with all the references in it substituted, from the memo if possible."""
        if isinstance(node.value, str) and not has_references(node):
            return _Expanded(node, 1, _max_byte_size(node.value), 0, _NO_NAMES)
        known = self._local_memo.get(id(node.value)) or self._global_memo.get(id(node.value))
        # A global expansion is wrong here if this scope hides one of the names that it used.
        if known and (id(node.value) in self._local_memo or known[1].names.isdisjoint(self._locals)):
            found = known[1]
        else:
            self._check_level(node, level + 1)
            found = self._expand_uncached(node, level + 1)
            found = found._replace(height=found.height + 1)
            memo = self._global_memo if found.names.isdisjoint(self._locals) else self._local_memo
            memo[id(node.value)] = node, found
        self._check_level(node, level + found.height)
        if found.node.key_line == node.key_line:
            return found
        return found._replace(node=found.node._replace(key_line=node.key_line))

    def _check_level(self, at: Node, level: int) -> None:
        if level > MAX_DEPTH:
            raise LimitError(at, f"'{self._active[-1]}' is over the limit of {MAX_DEPTH} levels of nesting")

    def _expand_uncached(self, node: Node, level: int) -> _Expanded:
        if isinstance(node.value, str):
            return self._resolve_whole(node, level) or self._interpolate(node, level, False)
        nodes, text, height, names = 1, 0, 0, set[str]()
        children = []
        for child in node.value.values() if isinstance(node.value, dict) else node.value:
            if isinstance(child.value, str) and "${{" not in child.value:
                nodes, text = nodes + 1, text + len(child.value)
            else:
                child, own_nodes, own_text, own_height, own_names = self._expand(child, level)
                nodes, text, height = nodes + own_nodes, text + own_text, max(height, own_height)
                names |= own_names
                _check_size(node, nodes, text)
            children.append(child)
        if isinstance(node.value, list):
            return _Expanded(node._replace(value=children, expanded=True), nodes, text, height, names)
        # A `${{` in a key of a named value is data. Marking the entry tells the converter so.
        entries = {
            key: child._replace(expanded=True) if "${{" in key else child
            for key, child in zip(node.value, children, strict=True)
        }
        text += sum(map(len, entries))
        return _Expanded(node._replace(value=entries, expanded=True), nodes, text, height, names)


def _path_parts(node: Node) -> dict[str, Node]:
    """Return a string's keys as a path: for `test/a.c`, `dir` is `test`, `name` is `a.c`, `stem` is `a`."""
    if not isinstance(node.value, str):
        return {}
    directory, name = os.path.split(node.value)
    parts = {"dir": directory or ".", "name": name, "stem": os.path.splitext(name)[0]}
    return {key: node._replace(value=text, expanded=True) for key, text in parts.items()}


def _with_place(node: Node, at: Node) -> Node:
    """Give a built-in value or a param, which was written nowhere, the place of its reference."""
    value = node.value
    if isinstance(value, list):
        value = [_with_place(each, at) for each in value]
    elif isinstance(value, dict):
        value = {key: _with_place(each, at) for key, each in value.items()}
    return node._replace(value=value, file=at.file, line=at.line)


def _words(found: Node, reference: str, at: Node) -> list[str]:
    """Return the strings of a scalar or of a flat list. Nothing else can be interpolated."""
    items = found.value if isinstance(found.value, list) else [found]
    words = [item.value for item in items if isinstance(item.value, str)]
    if len(words) < len(items):
        advice = " Only a scalar or a flat list can."
        raise BadReference(at, f"'{reference.strip()}' cannot go into a text", advice)
    return words


def _interpolate_script(
    texts: list[str], references: list[str], words: Mapping[str, list[str]], at: Node
) -> str:
    """Join a script's literal texts with the quoted words of the references between them."""
    script = ScriptBuilder()
    for text, reference in zip(texts, references, strict=False):
        script.add_text(text)
        try:
            script.add_words(words[reference])
        except QuotingError as where:
            message = f"the value of '{reference.strip()}' cannot be quoted safely {where}"
            raise BadReference(at, message, " Put it in `env`, and use that variable.") from None
    return script.text + texts[-1]
