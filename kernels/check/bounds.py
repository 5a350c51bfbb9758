"""Each output's reference value, and the span that the number rules leave it in the worst case."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernels.check.accuracy import steps_around
from kernels.check.carrying import ANY_ORDER, moved, reduced
from kernels.check.corners import at_point, over_spans, with_either_nan
from kernels.check.numerics import STRICT, Numerics
from kernels.check.products import PRODUCTS
from kernels.check.reference import evaluate, is_approximate, operands_of
from kernels.check.rounding import bits_of, limits_of, narrow, widen
from kernels.check.spans import Span, hull
from kernels.ir.binding import Array, Sizes, bind
from kernels.ir.dtypes import DType
from kernels.ir.graph import Graph, Instruction, Value
from kernels.ir.ops import OPS
from kernels.ir.parser import parse
from kernels.ir.sizes import shape_text

# A composed op may err as much as these steps may, taken in the type that it computes in.
_STEPS = {
    "softmax": """
powers = exp(x - max(x, {axis}, True))
y = powers / sum(powers, {axis}, True)
""",
    "layer_norm": """
centred = x - mean(x, -1, True)
y = centred * rsqrt(mean(centred * centred, -1, True) + {epsilon}) * scale + bias
""",
}
# It stands for the span of a value that is no longer followed.
_LOST = Span.point(np.zeros(()))


@dataclass(frozen=True)
class Expected:
    """A reference value. `span` is what is allowed around it, or None if only its own bits are."""

    value: Array
    dtype: DType
    span: Span | None = None

    def admits(self, result: Array) -> Array:
        """Which elements of `result` are right."""
        if self.span is None:
            same = np.asarray(bits_of(result) == bits_of(self.value))
            return same if same.all() else same | (np.isnan(result) & np.isnan(self.value))
        got, low, high = widen(result, self.dtype), self.span.low, self.span.high
        inside = (low <= got) & (got <= high)
        if not self.dtype.is_float:
            # A bool that is neither 0 nor 1 compares as true.
            return np.asarray(inside & (bits_of(got) <= 1) if got.dtype == bool else inside)
        wrong_zero = (bits_of(low) == bits_of(high)) & (bits_of(got) != bits_of(low))
        return np.asarray((inside & ~wrong_zero) | (self.span.nan & np.isnan(got)))

    @property
    def admits_anything(self) -> bool:
        """Whether the bound is so wide that no number in any place would be wrong."""
        if self.span is None:
            return False
        low, high = self.span.low, self.span.high
        return bool((((low == self.dtype.lowest) & (high == self.dtype.highest)) | np.isnan(low)).all())


def expect_outputs(
    graph: Graph,
    inputs: Mapping[str, Any],
    results: Mapping[str, Any] | None = None,
    numerics: Numerics = STRICT,
    *,
    gives_up: bool = False,
) -> dict[str, Expected]:
    """Each output's reference value and bound. A value may share memory with an input.

    Where an inexact output is right in `results`, the ops that read it are judged on what they really got.
    If it `gives_up`, whatever follows a product whose span says nothing any more may be anything.
    """
    values, sizes = bind(graph, inputs)
    spans: dict[str, Span] = {}
    expected, outputs = {}, set(graph.outputs)
    read = {value for instruction in graph for value in instruction.reads}
    ops = {instruction.result: instruction.op for instruction in graph}
    with np.errstate(all="ignore"):
        for value in itertools.chain(graph.inputs, _carry(graph, values, spans, sizes, gives_up)):
            name, real = value.name, (results or {}).get(value.name)
            if numerics != STRICT and value.dtype.is_float and spans.get(name) is not _LOST:
                span = spans.get(name) or Span.point(widen(values[name], value.dtype))
                if not (span := _with_allowances(span, value.dtype, ops.get(value, ""), numerics)).is_point:
                    spans[name] = span
            if value in outputs:
                own = spans.get(name)
                own = (
                    Span.point(widen(values[name], value.dtype)).or_anything(np.array(True), value.dtype)
                    if own is _LOST
                    else own
                )
                expected[name] = Expected(values[name], value.dtype, own)
                if spans.get(name, _LOST) is not _LOST and value in read and _is_right(real, expected[name]):
                    values[name] = np.asarray(real)
                    del spans[name]
    return {value.name: expected[value.name] for value in graph.outputs}


def _is_right(result: Any, expected: Expected) -> bool:
    value = expected.value
    is_alike = isinstance(result, np.ndarray) and (result.dtype, result.shape) == (value.dtype, value.shape)
    return is_alike and bool(expected.admits(result).all())


def _with_allowances(span: Span, dtype: DType, op: str, numerics: Numerics) -> Span:
    """Widen the span of a float value that `op` has made, or of an input."""
    if op in numerics.ulps and (steps := numerics.ulps[op] - OPS[op].ulps) > 0:
        # A 16-bit end has been rounded already, so what it came from may have been next to a tie.
        steps += (1 << 23 - dtype.precision) if dtype.wide is not dtype else 0
        wider = hull(steps_around(end, steps, dtype) for end in (span.low, span.high))
        low, high = (widen(narrow(end, dtype), dtype) for end in (wider.low, wider.high))
        span = Span(low, high, span.nan)
    if numerics.flush_subnormals:
        tiny = limits_of(dtype).smallest_normal
        is_subnormal = (span.low < tiny) & (span.high > -tiny) & ((span.low != 0) | (span.high != 0))
        span = span.including(is_subnormal, -0.0, 0.0)
    if numerics.either_zero:
        span = span.including((span.low == 0) | (span.high == 0), -0.0, 0.0)
    return span.settled()


def _has_lost_meaning(span: Span, value: Array) -> bool:
    """Whether most of a large value's span is wider than the value itself."""
    stride = value.size // 1024 | 1
    widths, sizes = (span.high.flat[::stride] - span.low.flat[::stride]), np.abs(value.flat[::stride])
    return value.size >= 1024 and bool((widths > sizes).mean() > 0.5)


def _carry(
    graph: Graph, values: dict[str, Array], spans: dict[str, Span], sizes: Sizes, gives_up: bool = False
) -> Iterator[Value]:
    """Adds each live result in turn to `values`, and to `spans` if it is in any doubt."""
    given = {value.name for value in graph.inputs}
    for instruction in graph.live_instructions():
        name, arrays = instruction.result.name, operands_of(instruction, values)
        known = [spans.get(getattr(operand, "name", "")) for operand in instruction.operands]
        is_lost = any(span is _LOST for span in known)
        if is_lost or (not any(known) and is_exact(instruction)):
            values[name] = evaluate(instruction, arrays, sizes)
            spans |= {name: _LOST} if is_lost else {}
            yield instruction.result
            continue
        wide = [widen(array, of.dtype) for array, of in zip(arrays, instruction.operands, strict=True)]
        operands = [span or Span.point(array) for span, array in zip(known, wide, strict=True)]
        if OPS[instruction.op].family == "elementwise":
            values[name], span = at_point(instruction, wide)
            span = over_spans(instruction, operands, span) if any(known) else span
            if getattr(instruction.operands[-1], "name", "") not in given:
                span = with_either_nan(instruction, operands, span)
        else:
            values[name] = evaluate(instruction, arrays, sizes)
            span = _span_of_many(instruction, wide, operands, values[name], sizes)
        if not (span := span.settled()).is_point:
            is_lost = gives_up and instruction.op in PRODUCTS and _has_lost_meaning(span, values[name])
            spans[name] = _LOST if is_lost else span
        yield instruction.result


def is_exact(instruction: Instruction) -> bool:
    name = instruction.op
    loose = name in (*ANY_ORDER, *_STEPS, "signbit", "copysign") and instruction.operands[0].dtype.is_float
    return not loose and not is_approximate(instruction)


def _span_of_many(
    instruction: Instruction, arrays: Sequence[Array], operands: Sequence[Span], value: Array, sizes: Sizes
) -> Span:
    op, dtype = OPS[instruction.op], instruction.result.dtype
    if op.family == "movement":
        return moved(instruction, operands, sizes)
    if op.family != "composed":
        return reduced(instruction, operands, value)
    values = dict(zip(op.operands, arrays, strict=True))
    spans = {name: span for name, span in zip(op.operands, operands, strict=True) if not span.is_point}
    inputs = [f"{name}: {dtype.wide}{shape_text(x.shape) if x.ndim else ''}" for name, x in values.items()]
    graph = parse("\n".join([*inputs, _STEPS[op.name].format(**instruction.attributes), "return y"]))
    list(_carry(graph, values, spans, {}))
    steps = spans.get("y") or Span.point(values["y"])
    low, high = (widen(narrow(end, dtype), dtype) for end in (steps.low, steps.high))
    return hull([Span(low, high, steps.nan), Span.point(widen(value, dtype))])
