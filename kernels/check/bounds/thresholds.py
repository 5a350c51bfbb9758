"""Derives the error thresholds that are written into a recorded case.

A recording is replayed with the criteria diff1 and diff2, which measure the relative error of a whole tensor
(see docs/kernels/checking.md). Their thresholds come from the widths of the outputs' intervals, so they are
as tight as the number rules allow for those inputs.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np

from kernels.check.bounds.propagation import Expected, expect_outputs, is_exact
from kernels.ir.binding import Sizes, concrete_shape
from kernels.ir.constants import Array
from kernels.ir.dtypes import BF16
from kernels.ir.errors import KernelsError
from kernels.ir.graph import Graph

# The cap: what public cases allow, or two ulps for bf16. A deep graph's interval would let anything pass.
_MAX_THRESHOLD, _MAX_THRESHOLD_BF16 = 0.003, 2.0**-6
# Intervals take about a second for this many elements.
_MAX_ELEMENTS = 1 << 22
# A threshold of zero is reserved for a result that must match bit for bit.
_MIN_THRESHOLD = 1e-30


def thresholds(
    graph: Graph, sizes: Sizes, inputs: Callable[[], Mapping[str, Array]]
) -> dict[str, tuple[float, float]]:
    """Return the thresholds for diff1 and diff2 of each output, by name.

    Unless they reach the cap, they hold between any two correct results, so either may be the baseline. An
    exact output gets zeros. `inputs` is called only if the graph is inexact and small enough to bound.
    """
    inexact: set[str] = set()
    for each in graph.live_instructions():
        if not is_exact(each) or any(value.name in inexact for value in each.reads):
            inexact.add(each.result.name)
    cap = _MAX_THRESHOLD_BF16 if any(value.dtype is BF16 for value in graph.values) else _MAX_THRESHOLD
    limits = {value.name: (cap, cap) if value.name in inexact else (0.0, 0.0) for value in graph.outputs}
    if (
        not inexact
        or sum(math.prod(concrete_shape(value.shape, sizes)) for value in graph.values) > _MAX_ELEMENTS
    ):
        return limits
    try:
        expected = expect_outputs(graph, inputs())
    except KernelsError:
        # For example an index out of range. Such a call is well worth recording, so carry on.
        return limits
    with np.errstate(all="ignore"):
        return {name: _limits(expected[name], cap) for name in limits}


def _limits(expected: Expected, cap: float) -> tuple[float, float]:
    """Return the diff1 and diff2 of two results at opposite ends of the interval, up to `cap`."""
    if expected.span is None:
        return 0.0, 0.0
    finite = np.isfinite(expected.value)
    low, high = (end[finite].astype(np.float64) for end in (expected.span.low, expected.span.high))
    widths, sizes = high - low, np.maximum(np.maximum(low, -high), 0)
    # Scaling keeps the sums of large f64 values finite.
    scale = 1 / max(sizes.max(initial=0), 1)
    widths, sizes = widths * scale, sizes * scale
    diff1 = widths.sum() / (sizes.sum() + 1e-9 * scale)
    diff2 = np.sqrt((widths**2).sum() / ((sizes**2).sum() + 1e-9 * scale**2))
    return _round_up(diff1, cap), _round_up(diff2, cap)


def _round_up(limit: float, cap: float) -> float:
    """Round a threshold up to three significant digits, but not past `cap`."""
    return min(float(f"{max(limit, _MIN_THRESHOLD) * 1.01:.3g}"), cap) if limit < cap else cap
