"""Widens a span where an op jumps, wraps or swings between the points at which it was tried."""

import itertools
from collections.abc import Sequence

import numpy as np

from kernels.check.exact import EXACT_OPS
from kernels.check.functions import scipy_special
from kernels.check.rounding import as_bits
from kernels.check.spans import Interval
from kernels.ir.binding import Array
from kernels.ir.dtypes import DType
from kernels.ir.graph import Instruction

# On integers, the first are monotonic unless they wrap around. The second are never assumed to be.
_MAY_WRAP = ("add", "sub", "mul", "neg", "abs", "cast")
_IRREGULAR_ON_INTEGERS = ("div", "floor_div", "remainder", "fmod", "pow", "shift_left", "shift_right")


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
