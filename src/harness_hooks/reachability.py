"""Finds the reachable nodes of a directed graph. It lives here so that the hooks can use it too."""

from __future__ import annotations

from collections.abc import Callable, Iterable


def reachable(start: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    """Return the nodes of `start`, and all that can be reached from them. The graph may have cycles."""
    found = set(start)
    pending = list(found)
    while pending:
        new = set(neighbours(pending.pop())) - found
        found |= new
        pending += new
    return found
