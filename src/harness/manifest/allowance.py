"""Counts what references bring into a file, so that values cannot multiply without end."""

from harness.manifest.nodes import MOST_NODES, MOST_TEXT, Node

# A million cases may each take this many nodes from references.
FREE_NODES = 1000


class OverLimit(Exception):
    def __init__(self, at: Node, what: str) -> None:
        super().__init__(what)
        self.place = at.place


def weight(text: str) -> int:
    """The most bytes that a text can take."""
    return len(text) if text.isascii() else 4 * len(text)


def check_extent(at: Node, nodes: int, text: int) -> None:
    if nodes > MOST_NODES:
        raise OverLimit(at, "with references expanded, this is over the limit of two million nodes")
    if text > MOST_TEXT:
        raise OverLimit(
            at, f"with references expanded, this is over the limit of {MOST_TEXT >> 20} MB of text"
        )


class Allowance:
    def __init__(self) -> None:
        self._nodes = 0
        self._text = 0

    def spend(self, at: Node, nodes: int, text: int) -> None:
        self._nodes += nodes
        self._text += text
        check_extent(at, self._nodes, self._text)
