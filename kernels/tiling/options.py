"""The tile lengths and counts that the search tries."""

import math
from collections.abc import Mapping

# The most tilings that are costed at once. A form is surveyed coarsely, then refined around its best point.
_GRID_POINTS = 2048


def ladder(top: int) -> list[int]:
    """1, 2, 3, 4, 6, 8, 12 and so on, ending at `top`."""
    steps = {factor << shift for shift in range(top.bit_length()) for factor in (1, 3)}
    return [*sorted(step for step in steps if step < top), top]


def lengths_across(extent: int) -> list[int]:
    """For a ladder of tile counts. Long ones are rounded up, so that no part vector hides their merit."""
    even = (-(-extent // count) for count in ladder(extent))
    return sorted({min(extent, -(-length // 64) * 64) if length > 128 else length for length in even})


def lengths_near(length: int, extent: int) -> list[int]:
    """Lengths that cut the extent evenly, and round ones, which waste no burst."""
    wanted = [max(1, round(length * 1.07**step)) for step in range(-8, 9)]
    even = {-(-extent // -(-extent // each)) for each in wanted}
    rounded = {-(-each // unit) * unit for each in wanted for unit in (16, 64) if each > unit // 2}
    return sorted({length} | {min(each, extent) for each in even | rounded})


def counts_near(count: int, top: int) -> list[int]:
    return sorted({min(top, max(1, round(count * 1.06**step))) for step in range(-8, 9)})


def thinned(options: Mapping[str, list[int]], keep: Mapping[str, int]) -> dict[str, list[int]]:
    """Evenly spaced values from each list, with its ends and the one to keep, that together fit one grid."""
    counts = {name: len(own) for name, own in options.items()}
    while math.prod(counts.values()) > _GRID_POINTS and max(counts.values()) > 2:
        widest = max(counts, key=counts.__getitem__)
        counts[widest] -= max(1, counts[widest] // 8)
    grid = {}
    for name, own in options.items():
        picks = [own[round(i * (len(own) - 1) / max(counts[name] - 1, 1))] for i in range(counts[name])]
        if keep.get(name) in own:
            picks[min(range(len(picks)), key=lambda i: abs(picks[i] - keep[name]))] = keep[name]
        grid[name] = picks
    return grid
