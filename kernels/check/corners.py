"""Carries spans through an elementwise op, by trying it at their ends and wherever it turns between them."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from kernels.check.accuracy import approximate
from kernels.check.detours import with_detours
from kernels.check.exact import maximum, minimum
from kernels.check.reference import evaluate, is_approximate
from kernels.check.rounding import widen
from kernels.check.spans import Span, hull
from kernels.ir.binding import Array
from kernels.ir.graph import Instruction

# Where a function turns or its domain ends, apart from zero and the largest floats, which all are tried at.
_TURNS: Mapping[str, tuple[float, ...]] = {
    "asin": (-1, 1),
    "acos": (-1, 1),
    "atanh": (-1, 1),
    "acosh": (1,),
    "log1p": (-1,),
    "pow": (-1, 1),
    "lgamma": (1.4616321449683623,),
    "gelu": (-0.7517915246935645, -0.7524614220710163),
}


def at_point(instruction: Instruction, operands: Sequence[Array]) -> tuple[Array, Span]:
    """The reference value at exact operands, and the span of correct results."""
    if is_approximate(instruction):
        return approximate(instruction, operands)
    value = evaluate(instruction, operands, {})
    return value, Span.point(widen(value, instruction.result.dtype))


def over_spans(instruction: Instruction, operands: Sequence[Span], start: Span) -> Span:
    """Widens `start`, the span at the reference's operands, wherever an operand is in doubt."""
    shape, turns = start.low.shape, _TURNS.get(instruction.op, ())
    doubtful, awkward = np.zeros(shape, bool), np.zeros(shape, bool)
    for span in operands:
        if not span.is_point:
            doubtful |= span.doubtful
            awkward |= _has_more_than_ends(span, turns)
    result = [np.array(part) for part in (start.low, start.high, start.nan)]
    for places, thorough in ((doubtful & ~awkward, False), (awkward, True)):
        if places.any():
            # Picking elements out costs more than it saves when most are wanted.
            index = ... if not thorough and places.mean() > 0.5 else places
            part = _hull_at(instruction, [_pick(span, shape, index) for span in operands], thorough)
            for whole, piece in zip(result, (part.low, part.high, part.nan), strict=True):
                whole[index] = piece
    return Span(*result)


def with_either_nan(instruction: Instruction, operands: Sequence[Span], span: Span) -> Span:
    """The rules do not fix the sign of a NaN that an op made, so reading that sign may go either way."""
    if instruction.op not in ("signbit", "copysign"):
        return span
    unsigned = np.broadcast_to(operands[-1].nan, span.low.shape)
    if instruction.op == "signbit":
        return span.including(unsigned, False, True)
    size = np.fmax(np.abs(operands[0].low), np.abs(operands[0].high))
    return span.including(unsigned, -size, size)


def _pick(span: Span, shape: tuple[int, ...], index: object) -> Span:
    return span.map(lambda array: np.broadcast_to(array, shape)[index])  # type: ignore[call-overload]


def _has_more_than_ends(span: Span, turns: Sequence[float]) -> Array:
    low, high = span.low, span.high
    inside = ((low <= 0) & (high >= 0)) | np.isinf(low) | np.isinf(high)
    for turn in turns:
        inside = inside | ((low <= turn) & (high >= turn))
    return np.asarray((inside & span.wide) | (span.nan & (low == low)))


def _hull_at(instruction: Instruction, operands: Sequence[Span], thorough: bool) -> Span:
    turns = _TURNS.get(instruction.op, ())
    points = [_points(span, turns, thorough) for span in operands]
    span = hull(at_point(instruction, corner)[1] for corner in itertools.product(*points))
    return with_detours(instruction, operands, span)


def _points(span: Span, turns: Sequence[float], thorough: bool) -> list[Array]:
    if span.is_point:
        return [span.low]
    points = [span.low, span.high]
    if thorough:
        numbers: Sequence[float] = [0]
        if span.low.dtype.kind == "f":
            largest = float(np.finfo(span.low.dtype).max)
            numbers = [-0.0, 0.0, -largest, largest, *turns]
            points += [np.where(span.nan, np.nan, span.low)] if span.nan.any() else []
        for number in numbers:
            if ((span.low <= number) & (span.high >= number)).any():
                points.append(minimum(maximum(np.array(number, span.low.dtype), span.low), span.high))
    return points
