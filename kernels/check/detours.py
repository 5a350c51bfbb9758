"""Widens a span where an op jumps, wraps or swings between the points at which it was tried."""

import itertools
from collections.abc import Sequence

import numpy as np

from kernels.check.exact import EXACT
from kernels.check.functions import special
from kernels.check.rounding import bits_of
from kernels.check.spans import Span
from kernels.ir.binding import Array
from kernels.ir.dtypes import DType
from kernels.ir.graph import Instruction

_MAY_WRAP = ("add", "sub", "mul", "neg", "abs", "cast")
_ERRATIC = ("div", "floor_div", "remainder", "fmod", "pow", "shift_left", "shift_right")


def with_detours(instruction: Instruction, operands: Sequence[Span], span: Span) -> Span:
    name, dtype, x = instruction.op, instruction.result.dtype, operands[0]
    if name in ("eq", "ne"):
        overlap = (x.low <= operands[1].high) & (operands[1].low <= x.high)
        return span.including(overlap, name == "eq", name == "eq")
    if dtype.is_integer and instruction.operands[0].dtype.is_integer:
        return span.or_anything(_integer_jumps(name, operands, dtype), dtype)
    if not dtype.is_float:
        return span
    match name:
        case "sin" | "cos":
            rising = [np.cos(end) > 0 if name == "sin" else np.sin(end) < 0 for end in _ends(x)]
            long = x.high - x.low > 3
            # A peak is 1, give or take the function's own error.
            peak = 1 + 4 * float(np.finfo(x.low.dtype).eps) * (dtype.wide is dtype)
            span = span.including(long | (rising[0] & ~rising[1]), peak, peak)
            return span.including(long | (~rising[0] & rising[1]), -peak, -peak)
        case "tan":
            before, after = (np.cos(end) > 0 for end in _ends(x))
            return span.including((x.high - x.low > 3) | (before != after), -np.inf, np.inf)
        case "digamma":
            return span.or_anything(_holds_pole(x), dtype)
        case "lgamma":
            before, after = (special("digamma", end) > 0 for end in _ends(x))
            return span.or_anything(_holds_pole(x) | ((x.low < 0) & (before != after)), dtype)
        case "pow":
            return span.or_anything(np.signbit(x.low) & (x.low == x.low) & operands[1].wide, dtype)
        case "floor_div" | "remainder" | "fmod":
            return _float_division(name, x, operands[1], span, dtype)
    return span


def _ends(span: Span) -> list[Array]:
    return [span.low.astype(np.float64), span.high.astype(np.float64)]


def _holds_pole(x: Span) -> Array:
    return np.asarray(x.wide & (np.ceil(x.low) <= np.minimum(x.high, 0)))


def _float_division(name: str, a: Span, b: Span, span: Span, dtype: DType) -> Span:
    corners = itertools.product((a.low, a.high), (b.low, b.high))
    quotients = np.stack([np.abs(x) // np.abs(y) if name == "fmod" else x // y for x, y in corners])
    # A quotient this large is itself rounded, so it no longer tells which step of the saw it is on.
    vague = ~(np.abs(quotients) < 2.0 ** (dtype.wide.precision - 3)).all(0)
    wide = (a.wide | b.wide) & (a.low == a.low) & (b.low == b.low)
    crossing = [np.signbit(x.low) != np.signbit(x.high) for x in (a, b)]
    if name == "floor_div":
        return span.or_anything(wide & (vague | crossing[1]), dtype)
    jumps = vague | crossing[0] | crossing[1] | (quotients != quotients[0]).any(0)
    size = np.maximum(np.abs(b.low), np.abs(b.high))
    return span.including(wide & jumps, -size, size)


def _integer_jumps(name: str, operands: Sequence[Span], dtype: DType) -> Array:
    if name not in (*_MAY_WRAP, *_ERRATIC) and not name.startswith("bitwise"):
        return np.array(False)
    # The ends of a span of two integers are all of it.
    untried = np.logical_or.reduce([bits_of(np.asarray(span.high - span.low)) > 1 for span in operands])
    if name not in _MAY_WRAP:
        return np.asarray(untried)
    function = EXACT["copy" if name == "cast" else name]
    results = np.stack([function(*corner) for corner in itertools.product(*map(_ends, operands))])
    # Past 2^53 the floats used here are too coarse to tell.
    coarse = np.logical_or.reduce([np.abs(end) >= 2**53 for span in operands for end in _ends(span)])
    inside = (results >= max(dtype.lowest, -(2**53))) & (results <= min(dtype.highest, 2**53))
    return np.asarray(untried & (coarse | ~inside.all(0)))
