"""Count what references add to a file."""

from harness.manifest.nodes import MAX_NODES, MAX_TEXT_BYTES, Node

# Each case may take this many nodes from references without charge, so that a million small cases still fit.
FREE_NODES_PER_SCOPE = 1000


class LimitError(Exception):
    """An error for references that expand to more than a limit allows."""

    def __init__(self, at: Node, message: str) -> None:
        super().__init__(message)
        self.place = at.place


def max_byte_size(text: str) -> int:
    """Return an upper bound on a string's size in bytes, without encoding it."""
    return len(text) if text.isascii() else 4 * len(text)


def check_size(at: Node, nodes: int, text: int) -> None:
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
        check_size(at, self._nodes, self._text)
