"""Each output's reference value, and the span that the number rules leave it in the worst case."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernels.check.accuracy import ulp_interval
from kernels.check.carrying import ANY_ORDER, reduction_interval
from kernels.check.corners import allow_either_nan_sign, evaluate_at_point, propagate_elementwise
from kernels.check.movement import evaluate_movement
from kernels.check.numerics import STRICT, Numerics
from kernels.check.products import PRODUCTS
from kernels.check.reference import evaluate, is_approximate, operand_arrays
from kernels.check.rounding import as_bits, float_info, narrow, widen
from kernels.check.spans import Interval, hull
from kernels.ir.binding import Array, Sizes, bind
from kernels.ir.dtypes import DType
from kernels.ir.graph import Graph, Instruction, Value
from kernels.ir.ops import OPS
from kernels.ir.parser import parse
from kernels.ir.sizes import shape_text

# A composed op may err as much as these steps may, taken in the type that it computes in.
_DECOMPOSITIONS = {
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
_UNBOUNDED = Interval.point(np.zeros(()))


@dataclass(frozen=True)
class Expected:
    """A reference value. `span` is what is allowed around it, or None if only its own bits are."""

    value: Array
    dtype: DType
    span: Interval | None = None

    def admits(self, result: Array) -> Array:
        """Which elements of `result` are right."""
        if self.span is None:
            same = np.asarray(as_bits(result) == as_bits(self.value))
            return same if same.all() else same | (np.isnan(result) & np.isnan(self.value))
        got, low, high = widen(result, self.dtype), self.span.low, self.span.high
        inside = (low <= got) & (got <= high)
        if not self.dtype.is_float:
            # A bool that is neither 0 nor 1 compares as true.
            return np.asarray(inside & (as_bits(got) <= 1) if got.dtype == bool else inside)
        wrong_zero = (as_bits(low) == as_bits(high)) & (as_bits(got) != as_bits(low))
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
    stop_when_vacuous: bool = False,
) -> dict[str, Expected]:
    """Each output's reference value and bound. A value may share memory with an input.

    Where an inexact output is right in `results`, the ops that read it are judged on what they really got.
    If it `gives_up`, whatever follows a product whose span says nothing any more may be anything.
    """
    values, sizes = bind(graph, inputs)
    intervals: dict[str, Interval] = {}
    expected, outputs = {}, set(graph.outputs)
    read = {value for instruction in graph for value in instruction.reads}
    ops = {instruction.result: instruction.op for instruction in graph}
    computed = _propagate(graph, values, intervals, sizes, stop_when_vacuous)
    with np.errstate(all="ignore"):
        # `_propagate` pauses after each value, so later ops see the changes that this loop makes to it.
        for value in itertools.chain(graph.inputs, computed):
            name, dtype = value.name, value.dtype
            if numerics != STRICT and dtype.is_float and intervals.get(name) is not _UNBOUNDED:
                strict = intervals.get(name) or Interval.point(widen(values[name], dtype))
                widened = _with_allowances(strict, dtype, ops.get(value, ""), numerics)
                if not widened.is_point:
                    intervals[name] = widened
            if value not in outputs:
                continue
            interval, result = intervals.get(name), (results or {}).get(name)
            if interval is _UNBOUNDED:
                anything = Interval.point(widen(values[name], dtype)).unbounded_where(np.array(True), dtype)
                expected[name] = Expected(values[name], dtype, anything)
                continue
            expected[name] = Expected(values[name], dtype, interval)
            if interval is not None and value in read and _is_right(result, expected[name]):
                values[name] = np.asarray(result)
                del intervals[name]
    return {value.name: expected[value.name] for value in graph.outputs}


def _is_right(result: Any, expected: Expected) -> bool:
    value = expected.value
    is_alike = isinstance(result, np.ndarray) and (result.dtype, result.shape) == (value.dtype, value.shape)
    return is_alike and bool(expected.admits(result).all())


def _with_allowances(interval: Interval, dtype: DType, op: str, numerics: Numerics) -> Interval:
    """Widen the span of a float value that `op` has made, or of an input."""
    if op in numerics.ulps and (steps := numerics.ulps[op] - OPS[op].ulps) > 0:
        # A 16-bit end has been rounded already, so what it came from may have been next to a tie.
        if dtype.wide is not dtype:
            steps += 1 << (23 - dtype.precision)
        wider = hull(ulp_interval(end, steps, dtype) for end in (interval.low, interval.high))
        low, high = (widen(narrow(end, dtype), dtype) for end in (wider.low, wider.high))
        interval = Interval(low, high, interval.nan)
    if numerics.flush_subnormals:
        tiny = float_info(dtype).smallest_normal
        is_subnormal = (
            (interval.low < tiny) & (interval.high > -tiny) & ((interval.low != 0) | (interval.high != 0))
        )
        interval = interval.including(is_subnormal, -0.0, 0.0)
    if numerics.either_zero:
        interval = interval.including((interval.low == 0) | (interval.high == 0), -0.0, 0.0)
    return interval.simplified()


def _is_vacuous(interval: Interval, value: Array) -> bool:
    """Whether most of a large value's span is wider than the value itself."""
    stride = value.size // 1024 | 1
    widths, sizes = (interval.high.flat[::stride] - interval.low.flat[::stride]), np.abs(value.flat[::stride])
    return value.size >= 1024 and bool((widths > sizes).mean() > 0.5)


def _propagate(
    graph: Graph,
    values: dict[str, Array],
    intervals: dict[str, Interval],
    sizes: Sizes,
    stop_when_vacuous: bool = False,
) -> Iterator[Value]:
    """Adds each live result in turn to `values`, and to `spans` if it is in any doubt."""
    given = {value.name for value in graph.inputs}
    for instruction in graph.live_instructions():
        name, arrays = instruction.result.name, operand_arrays(instruction, values)
        known = [intervals.get(getattr(operand, "name", "")) for operand in instruction.operands]
        is_unbounded = any(interval is _UNBOUNDED for interval in known)
        if is_unbounded or (not any(known) and is_exact(instruction)):
            values[name] = evaluate(instruction, arrays, sizes)
            if is_unbounded:
                intervals[name] = _UNBOUNDED
            yield instruction.result
            continue
        wide = [widen(array, of.dtype) for array, of in zip(arrays, instruction.operands, strict=True)]
        operands = [interval or Interval.point(array) for interval, array in zip(known, wide, strict=True)]
        if OPS[instruction.op].family == "elementwise":
            values[name], interval = evaluate_at_point(instruction, wide)
            if any(known):
                interval = propagate_elementwise(instruction, operands, interval)
            if getattr(instruction.operands[-1], "name", "") not in given:
                interval = allow_either_nan_sign(instruction, operands, interval)
        else:
            values[name] = evaluate(instruction, arrays, sizes)
            interval = _array_op_interval(instruction, wide, operands, values[name], sizes)
        if not (interval := interval.simplified()).is_point:
            is_unbounded = (
                stop_when_vacuous and instruction.op in PRODUCTS and _is_vacuous(interval, values[name])
            )
            intervals[name] = _UNBOUNDED if is_unbounded else interval
        yield instruction.result


def is_exact(instruction: Instruction) -> bool:
    if instruction.op in (*ANY_ORDER, *_DECOMPOSITIONS, "signbit", "copysign"):
        return not instruction.operands[0].dtype.is_float
    return not is_approximate(instruction)


def _array_op_interval(
    instruction: Instruction,
    arrays: Sequence[Array],
    operands: Sequence[Interval],
    value: Array,
    sizes: Sizes,
) -> Interval:
    op, dtype = OPS[instruction.op], instruction.result.dtype
    if op.family == "movement":
        return _movement_interval(instruction, operands, sizes)
    if op.family != "composed":
        return reduction_interval(instruction, operands, value)
    values = dict(zip(op.operands, arrays, strict=True))
    intervals = {
        name: interval for name, interval in zip(op.operands, operands, strict=True) if not interval.is_point
    }
    inputs = [f"{name}: {dtype.wide}{shape_text(x.shape) if x.ndim else ''}" for name, x in values.items()]
    graph = parse("\n".join([*inputs, _DECOMPOSITIONS[op.name].format(**instruction.attributes), "return y"]))
    list(_propagate(graph, values, intervals, {}))
    steps = intervals.get("y") or Interval.point(values["y"])
    low, high = (widen(narrow(end, dtype), dtype) for end in (steps.low, steps.high))
    return hull([Interval(low, high, steps.nan), Interval.point(widen(value, dtype))])


def _movement_interval(instruction: Instruction, operands: Sequence[Interval], sizes: Sizes) -> Interval:
    if instruction.op != "gather":
        return _move_intervals(instruction, operands, [], sizes)
    x, indices = operands
    extent = x.low.shape[instruction.attributes["axis"]]
    low, high = (
        np.clip(end.astype(np.float64), -extent, extent - 1).astype(np.intp)
        for end in (indices.low, indices.high)
    )
    offsets = range(int((high - low).max(initial=0)) + 1)
    return hull(
        _move_intervals(instruction, [x], [np.asarray(np.minimum(low + at, high))], sizes) for at in offsets
    )


def _move_intervals(
    instruction: Instruction, operands: Sequence[Interval], indices: list[Array], sizes: Sizes
) -> Interval:
    low = evaluate_movement(instruction, [interval.low for interval in operands] + indices, sizes)
    high = evaluate_movement(instruction, [interval.high for interval in operands] + indices, sizes)
    # The marks travel as NaNs, so that a pad's value marks its places rightly.
    marks = [np.where(interval.nan, np.nan, 0.0) for interval in operands]
    return Interval(low, high, np.isnan(evaluate_movement(instruction, marks + indices, sizes)))
