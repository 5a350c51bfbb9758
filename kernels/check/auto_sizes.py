"""Chooses the values of a graph's named sizes at which a kernel is likeliest to go wrong.

Kernels work in vectors and tiles whose widths are powers of two, and their faults lie in the last, partial
one. So each size in turn takes the values around those widths, while the others stay small. The others also
differ from one another, so that a size which is used in the place of another shows.
"""

import itertools
import math
from collections.abc import Iterator

from kernels.check.data import estimate_work
from kernels.ir.binding import Sizes, check_sizes, concrete_shape
from kernels.ir.errors import GraphError
from kernels.ir.graph import Graph

_EDGES = (1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 257)
# For a size that some tensor has as its last axis, which is what a kernel cuts into long blocks.
_LONG_EDGES = (255, 256, 513, 1024, 1025, 4099)
_SMALL = (3, 5, 2, 7, 6)
# For all the sizes at once, so that each has several tiles and a partial one.
_TOGETHER = ((1,), (16,), (64,), (17, 33, 19, 9), (67, 131, 35, 21))
# A graph may need a size to be a multiple of one of these.
_MULTIPLES = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024)
# In elements. An entry that costs more is left out, unless it is among the cheapest few.
_MAX_WORK, _MIN_ENTRIES = 1_000_000, 4


def auto_sizes(graph: Graph) -> list[dict[str, int]]:
    """Return the entries that `sizes: auto` stands for, the cheapest first. They depend only on the graph."""
    fitted = (nearest_valid(graph, wanted) for wanted in _wanted(graph))
    entries = list({tuple(each.values()): each for each in fitted if each is not None}.values())
    if not entries:
        raise GraphError("none of the sizes that `auto` tries suits this graph. List some that do")
    entries.sort(key=lambda sizes: work_at(graph, sizes))
    return entries[:_MIN_ENTRIES] + [
        each for each in entries[_MIN_ENTRIES:] if work_at(graph, each) <= _MAX_WORK
    ]


def _wanted(graph: Graph) -> Iterator[dict[str, int]]:
    names = graph.symbols
    innermost = {name for value in graph.values for size in value.shape[-1:] for name in size.symbols}
    for name in names:
        for number, edge in enumerate((*_EDGES, *(_LONG_EDGES if name in innermost else ()))):
            others = itertools.islice(itertools.cycle(_SMALL), number % len(_SMALL), None)
            yield dict(zip(names, others, strict=False)) | {name: edge}
    for extents in _TOGETHER:
        yield dict(zip(names, itertools.cycle(extents), strict=False))


def work_at(graph: Graph, sizes: Sizes) -> int:
    """Estimate the cost of checking a graph once, in elements."""
    elements = sum(math.prod(concrete_shape(each.shape, sizes)) for each in graph.run_inputs)
    return elements + estimate_work(graph, sizes)


def is_valid(graph: Graph, sizes: Sizes) -> bool:
    """Say whether sizes meet all of a graph's conditions, such as that a reshape divides evenly."""
    try:
        check_sizes(graph, sizes)
    except GraphError:
        return False
    return True


def nearest_valid(graph: Graph, wanted: Sizes) -> dict[str, int] | None:
    """Return sizes that suit a graph and are as near to `wanted` as can easily be found, or None."""
    largest = dict.fromkeys(wanted, max(wanted.values(), default=1))
    candidates = (
        {name: -(-extent // multiple) * multiple for name, extent in start.items()}
        for multiple in (1, *_MULTIPLES)
        for start in (wanted, largest)
    )
    if (found := next((each for each in candidates if is_valid(graph, each)), None)) is None:
        return None
    # Only the sizes that need it stay changed.
    for name, extent in wanted.items():
        if found[name] != extent and is_valid(graph, found | {name: extent}):
            found[name] = extent
    return found
