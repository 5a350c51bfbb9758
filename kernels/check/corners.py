"""Propagates intervals through elementwise ops.

An op that is monotonic in each operand takes its extremes at the corners of the box that the operands'
intervals form. So the op is evaluated at every combination of their ends, and the results' hull is taken.

Non-monotonic ops need more, in two stages. An interval that contains a *critical point*, such as zero, a
turning point or the end of a domain, is sampled there too. Then `_cover_non_monotonic` handles what no fixed
list of points can: periodic functions, poles, equality, remainders and integer wrap-around.
"""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from kernels.check.accuracy import function_interval
from kernels.check.detours import _cover_non_monotonic
from kernels.check.exact import maximum, minimum
from kernels.check.reference import evaluate, is_approximate
from kernels.check.rounding import widen
from kernels.check.spans import Interval, hull
from kernels.ir.binding import Array
from kernels.ir.graph import Instruction

# Where a function turns or its domain ends. Every op is also sampled at both zeros and at the largest floats.
# gelu's two points are the minima of its two forms.
_CRITICAL_POINTS: Mapping[str, tuple[float, ...]] = {
    "asin": (-1, 1),
    "acos": (-1, 1),
    "atanh": (-1, 1),
    "acosh": (1,),
    "log1p": (-1,),
    "pow": (-1, 1),
    "lgamma": (1.4616321449683623,),
    "gelu": (-0.7517915246935645, -0.7524614220710163),
}


def evaluate_at_point(instruction: Instruction, operands: Sequence[Array]) -> tuple[Array, Interval]:
    """Return the reference value at exact operands, and the interval of correct results there."""
    if is_approximate(instruction):
        return function_interval(instruction, operands)
    value = evaluate(instruction, operands, {})
    return value, Interval.point(widen(value, instruction.result.dtype))


def propagate_elementwise(
    instruction: Instruction, operands: Sequence[Interval], start: Interval
) -> Interval:
    """Return the interval of an elementwise op whose operands are uncertain.

    `start` is its interval at the reference's operands, which stands for the elements that are certain.
    """
    shape, critical_points = start.low.shape, _CRITICAL_POINTS.get(instruction.op, ())
    is_uncertain, needs_interior = np.zeros(shape, bool), np.zeros(shape, bool)
    for interval in operands:
        if not interval.is_point:
            is_uncertain |= interval.is_uncertain
            needs_interior |= _needs_interior_points(interval, critical_points)
    result = [np.array(part) for part in (start.low, start.high, start.nan)]
    # Most elements need only their ends. The few that need more are evaluated apart.
    for places, with_interior in ((is_uncertain & ~needs_interior, False), (needs_interior, True)):
        if places.any():
            # Picking elements out costs more than it saves when most are wanted.
            index = ... if not with_interior and places.mean() > 0.5 else places
            part = _hull_over_samples(
                instruction, [_pick(interval, shape, index) for interval in operands], with_interior
            )
            for whole, picked in zip(result, (part.low, part.high, part.nan), strict=True):
                whole[index] = picked
    return Interval(*result)


def allow_either_nan_sign(
    instruction: Instruction, operands: Sequence[Interval], interval: Interval
) -> Interval:
    """Widen the interval of `signbit` or `copysign` where the operand whose sign it reads may be NaN.

    The number rules do not fix the sign of a NaN that an op made. Other ops are left alone.
    """
    if instruction.op not in ("signbit", "copysign"):
        return interval
    unsigned = np.broadcast_to(operands[-1].nan, interval.low.shape)
    if instruction.op == "signbit":
        return interval.including(unsigned, False, True)
    size = np.fmax(np.abs(operands[0].low), np.abs(operands[0].high))
    return interval.including(unsigned, -size, size)


def _pick(interval: Interval, shape: tuple[int, ...], index: object) -> Interval:
    """Return the elements `index` of an interval that is first broadcast to `shape`."""
    return interval.map(lambda array: np.broadcast_to(array, shape)[index])  # type: ignore[call-overload]


def _needs_interior_points(interval: Interval, critical_points: Sequence[float]) -> Array:
    """Return where the ends are not enough: around a critical point, an infinity or a possible NaN."""
    low, high = interval.low, interval.high
    inside = ((low <= 0) & (high >= 0)) | np.isinf(low) | np.isinf(high)
    for point in critical_points:
        inside = inside | ((low <= point) & (high >= point))
    return np.asarray((inside & interval.has_width) | (interval.nan & (low == low)))


def _hull_over_samples(
    instruction: Instruction, operands: Sequence[Interval], with_interior: bool
) -> Interval:
    """Return the hull of the op's intervals at every combination of its operands' sample points."""
    critical_points = _CRITICAL_POINTS.get(instruction.op, ())
    points = [_sample_points(interval, critical_points, with_interior) for interval in operands]
    interval = hull(evaluate_at_point(instruction, corner)[1] for corner in itertools.product(*points))
    return _cover_non_monotonic(instruction, operands, interval)


def _sample_points(interval: Interval, critical_points: Sequence[float], with_interior: bool) -> list[Array]:
    """Return the arrays at which to evaluate an op: the ends and, `with_interior`, the critical points.

    A critical point is clamped into each element's interval, so it repeats an end where it lies outside.
    """
    if interval.is_point:
        return [interval.low]
    points = [interval.low, interval.high]
    if with_interior:
        numbers: Sequence[float] = [0]
        if interval.low.dtype.kind == "f":
            largest = float(np.finfo(interval.low.dtype).max)
            numbers = [-0.0, 0.0, -largest, largest, *critical_points]
            points += [np.where(interval.nan, np.nan, interval.low)] if interval.nan.any() else []
        for number in numbers:
            if ((interval.low <= number) & (interval.high >= number)).any():
                points.append(
                    minimum(maximum(np.array(number, interval.low.dtype), interval.low), interval.high)
                )
    return points
