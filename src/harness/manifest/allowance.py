"""Counts what references bring into a file, so that values cannot multiply without end."""

from harness.manifest.nodes import MAX_NODES, MAX_TEXT_BYTES, Node

# A million cases may each take this many nodes from references.
FREE_NODES_PER_SCOPE = 1000


class LimitError(Exception):
    def __init__(self, at: Node, message: str) -> None:
        super().__init__(message)
        self.place = at.place


def max_byte_size(text: str) -> int:
    """The most bytes that a text can take."""
    return len(text) if text.isascii() else 4 * len(text)


def check_size(at: Node, nodes: int, text: int) -> None:
    if nodes > MAX_NODES:
        raise LimitError(at, "with references expanded, this is over the limit of two million nodes")
    if text > MAX_TEXT_BYTES:
        raise LimitError(
            at, f"with references expanded, this is over the limit of {MAX_TEXT_BYTES >> 20} MB of text"
        )


class Budget:
    def __init__(self) -> None:
        self._nodes = 0
        self._text = 0

    def spend(self, at: Node, nodes: int, text: int) -> None:
        self._nodes += nodes
        self._text += text
        check_size(at, self._nodes, self._text)
