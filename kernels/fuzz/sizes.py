"""Draws the sizes for one fixed graph, and shrinks those at which it fails."""

import itertools
import random
from collections.abc import Callable, Iterator

from kernels.check.auto_sizes import is_valid, nearest_valid, work_at
from kernels.ir.binding import Sizes
from kernels.ir.errors import KernelsError
from kernels.ir.graph import Graph

# In elements, unless even the smallest sizes cost more.
_MAX_WORK = 500_000
_MAX_BITS = 17
_MAX_DRAWS = 2000
# Every value up to this is tried when a size is shrunk, since most faults need only a certain remainder.
_SCANNED = 72


def random_sizes(graph: Graph, seed: int, lowest: int) -> Iterator[dict[str, int]]:
    """Yield valid sizes without end, none below `lowest`. The first are small, and so quick to shrink."""
    rng = random.Random(seed)
    least = nearest_valid(graph, dict.fromkeys(graph.symbols, 1))
    budget = max(_MAX_WORK, 16 * work_at(graph, least) if least else 0)
    for number in itertools.count():
        bits = min(4 + number // 4, _MAX_BITS)
        drawn = ({name: _extent(rng, bits, lowest) for name in graph.symbols} for _ in range(_MAX_DRAWS))
        valid = (sizes for each in drawn if (sizes := nearest_valid(graph, each)) is not None)
        if (found := next((sizes for sizes in valid if work_at(graph, sizes) <= budget), None)) is None:
            raise KernelsError(
                "no sizes could be found that suit this graph. List some in the case, and run that"
            )
        yield found


def _extent(rng: random.Random, bits: int, lowest: int) -> int:
    """Draw one size: a small one, one near a power of two or a multiple of a tile, or any."""
    power = 1 << rng.randint(2, bits)
    return rng.choice(
        [
            rng.randint(lowest, 9),
            power + rng.randint(-1, 1),
            max(1, (1 << rng.randint(2, min(bits, 8))) * rng.randint(1, 9) + rng.randint(-1, 1)),
            rng.randint(1, power),
        ]
    )


def shrink_sizes(graph: Graph, sizes: Sizes, fails: Callable[[Sizes], bool]) -> dict[str, int]:
    """Return sizes that still fail, and of which no single one could be found to be smaller."""
    best, tried = dict(sizes), set()

    def take(changes: Sizes) -> bool:
        candidate = best | dict(changes)
        is_new = (key := tuple(candidate.values())) not in tried
        tried.add(key)
        if is_smaller := is_new and is_valid(graph, candidate) and fails(candidate):
            best.update(changes)
        return is_smaller

    while True:
        before = dict(best)
        # A quick round first makes each attempt of the thorough one cheap.
        for name in best:
            any(take({name: extent}) for extent in (1, 2, 3) if extent < best[name])
        # Sizes that are equal may have to stay so.
        equal = [[name for name in best if best[name] == extent] for extent in dict.fromkeys(best.values())]
        for names in (*([name] for name in best), *(each for each in equal if len(each) > 1)):
            if len({best[name] for name in names}) == 1:
                any(take(dict.fromkeys(names, extent)) for extent in _smaller(best[names[0]]))
        if best == before:
            return best


def _smaller(extent: int) -> list[int]:
    """Return the values below `extent` that are worth trying, in rising order."""
    powers = [1 << bits for bits in range(extent.bit_length())]
    near_powers = {power + step for power in powers for step in (-1, 0, 1)}
    # These keep its remainder by a tile's width, and close in on a threshold as a bisection would.
    stepped_down = {extent - power for power in powers} | {extent % power for power in powers}
    return sorted(each for each in {*range(1, _SCANNED), *near_powers, *stepped_down} if 0 < each < extent)
