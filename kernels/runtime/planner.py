"""Gives tensors their offsets in a region, reusing the space of those that are no longer live."""

import bisect
from collections.abc import Iterable, Mapping, Sequence

ALIGNMENT = 64


def padded(size: int) -> int:
    """Round a size in bytes up to the alignment."""
    return -(-size // ALIGNMENT) * ALIGNMENT


def side_by_side(sizes: Mapping[str, int]) -> tuple[dict[str, int], int]:
    """Return offsets for tensors that are all live at once, and their total size."""
    offsets, end = {}, 0
    for name, size in sizes.items():
        offsets[name] = end
        end += padded(size)
    return offsets, end


def by_lifetime(sizes: Mapping[str, int], steps: Sequence[Iterable[str]]) -> tuple[dict[str, int], int]:
    """Return offsets that let tensors share space when they are not live together, and the total size.

    A tensor is live from the first step that names it to the last.
    """
    names = [[name for name in dict.fromkeys(step) if name in sizes] for step in steps]
    last = {name: number for number, step in enumerate(names) for name in step}
    heap, offsets = _Heap(), {}
    for number, step in enumerate(names):
        for name in sorted((name for name in step if name not in offsets), key=lambda name: -sizes[name]):
            offsets[name] = heap.take(padded(sizes[name]))
        for name in (name for name in step if last[name] == number):
            heap.give_back(offsets[name], padded(sizes[name]))
    return offsets, heap.end


class _Heap:
    """A best-fit allocator of offsets. `holes` are (start, end) pairs in order, and no two touch."""

    def __init__(self) -> None:
        self.end = 0
        self.holes: list[tuple[int, int]] = []

    def take(self, size: int) -> int:
        """Return the offset of a new block, from the smallest hole that fits.

        If none does, the region grows, starting in any hole at its end.
        """
        fitting = [hole for hole in self.holes if hole[1] - hole[0] >= size]
        final = [hole for hole in self.holes[-1:] if hole[1] == self.end]
        start, end = hole = min(
            fitting or final or [(self.end, self.end)], key=lambda hole: hole[1] - hole[0]
        )
        if hole in self.holes:
            self.holes.remove(hole)
        if start + size < end:
            bisect.insort(self.holes, (start + size, end))
        self.end = max(self.end, start + size)
        return start

    def give_back(self, start: int, size: int) -> None:
        """Free a block, and join it to the holes that it touches."""
        touching = [hole for hole in self.holes if hole[1] == start or hole[0] == start + size]
        if size:
            self.holes = [hole for hole in self.holes if hole not in touching]
            edges = [start, start + size, *(edge for hole in touching for edge in hole)]
            bisect.insort(self.holes, (min(edges), max(edges)))
