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

from kernels.check.bounds.function_errors import function_interval
from kernels.check.bounds.interval import Interval, hull
from kernels.check.reference.evaluation import evaluate, is_approximate
from kernels.check.reference.exact import EXACT_OPS, maximum, minimum
from kernels.check.reference.functions import scipy_special
from kernels.check.reference.rounding import as_bits, widen
from kernels.ir.constants import Array
from kernels.ir.dtypes import DType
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

# On integers, the first are monotonic unless they wrap around. The second are never assumed to be.
_MAY_WRAP = ("add", "sub", "mul", "neg", "abs", "cast")
_IRREGULAR_ON_INTEGERS = ("div", "floor_div", "remainder", "fmod", "pow", "shift_left", "shift_right")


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


def _cover_non_monotonic(
    instruction: Instruction, operands: Sequence[Interval], interval: Interval
) -> Interval:
    """Widen `interval` wherever the op may jump, wrap or oscillate between its sample points."""
    name, dtype, x = instruction.op, instruction.result.dtype, operands[0]
    if name in ("eq", "ne"):
        # The operands may be equal wherever their intervals overlap, though no two ends are.
        overlap = (x.low <= operands[1].high) & (operands[1].low <= x.high)
        return interval.including(overlap, name == "eq", name == "eq")
    if dtype.is_integer and instruction.operands[0].dtype.is_integer:
        return interval.unbounded_where(_may_jump_or_wrap(name, operands, dtype), dtype)
    if not dtype.is_float:
        return interval
    match name:
        case "sin" | "cos":
            rising = [np.cos(end) > 0 if name == "sin" else np.sin(end) < 0 for end in _ends(x)]
            # An interval shorter than pi holds a peak or a trough only if the slope changes sign in it.
            long = x.high - x.low > 3
            # A peak is 1, give or take the function's own error.
            peak = 1 + 4 * float(np.finfo(x.low.dtype).eps) * (dtype.wide is dtype)
            interval = interval.including(long | (rising[0] & ~rising[1]), peak, peak)
            return interval.including(long | (~rising[0] & rising[1]), -peak, -peak)
        case "tan":
            before, after = (np.cos(end) > 0 for end in _ends(x))
            return interval.including((x.high - x.low > 3) | (before != after), -np.inf, np.inf)
        case "digamma":
            return interval.unbounded_where(_contains_pole(x), dtype)
        case "lgamma":
            before, after = (scipy_special("digamma", end) > 0 for end in _ends(x))
            return interval.unbounded_where(_contains_pole(x) | ((x.low < 0) & (before != after)), dtype)
        case "pow":
            # A negative base gives either sign, or NaN, as the exponent passes through the integers.
            return interval.unbounded_where(
                np.signbit(x.low) & (x.low == x.low) & operands[1].has_width, dtype
            )
        case "floor_div" | "remainder" | "fmod":
            return _cover_division_jumps(name, x, operands[1], interval, dtype)
    return interval


def _ends(interval: Interval) -> list[Array]:
    return [interval.low.astype(np.float64), interval.high.astype(np.float64)]


def _contains_pole(x: Interval) -> Array:
    """Return where the interval has width and holds a pole of gamma: zero or a negative integer."""
    return np.asarray(x.has_width & (np.ceil(x.low) <= np.minimum(x.high, 0)))


def _cover_division_jumps(name: str, a: Interval, b: Interval, interval: Interval, dtype: DType) -> Interval:
    """Widen the interval of a float `floor_div`, `remainder` or `fmod` where it may cross a jump."""
    corners = itertools.product((a.low, a.high), (b.low, b.high))
    quotients = np.stack([np.abs(x) // np.abs(y) if name == "fmod" else x // y for x, y in corners])
    # A quotient this large is itself rounded, so it no longer tells which tooth of the sawtooth it is on.
    vague = ~(np.abs(quotients) < 2.0 ** (dtype.wide.precision - 3)).all(0)
    has_width = (a.has_width | b.has_width) & (a.low == a.low) & (b.low == b.low)
    crossing = [np.signbit(x.low) != np.signbit(x.high) for x in (a, b)]
    if name == "floor_div":
        return interval.unbounded_where(has_width & (vague | crossing[1]), dtype)
    jumps = vague | crossing[0] | crossing[1] | (quotients != quotients[0]).any(0)
    size = np.maximum(np.abs(b.low), np.abs(b.high))
    return interval.including(has_width & jumps, -size, size)


def _may_jump_or_wrap(name: str, operands: Sequence[Interval], dtype: DType) -> Array:
    """Return where an integer op's results between its operands' ends may lie outside those at the ends."""
    if name not in (*_MAY_WRAP, *_IRREGULAR_ON_INTEGERS) and not name.startswith("bitwise"):
        return np.array(False)
    # An interval of one or two integers has nothing between its ends.
    untried = np.logical_or.reduce(
        [as_bits(np.asarray(interval.high - interval.low)) > 1 for interval in operands]
    )
    if name not in _MAY_WRAP:
        return np.asarray(untried)
    function = EXACT_OPS["copy" if name == "cast" else name]
    results = np.stack([function(*corner) for corner in itertools.product(*map(_ends, operands))])
    # Past 2^53, f64 is too coarse to tell whether a result wraps.
    coarse = np.logical_or.reduce([np.abs(end) >= 2**53 for interval in operands for end in _ends(interval)])
    inside = (results >= max(dtype.lowest, -(2**53))) & (results <= min(dtype.highest, 2**53))
    return np.asarray(untried & (coarse | ~inside.all(0)))
