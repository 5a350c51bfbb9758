"""Propagates intervals through a graph, to bound each output in the worst case.

This is interval arithmetic. Inputs are exact, and so is every value until an op has some freedom under the
number rules: a function may be a few ulps off, and a sum may take any order. From there on each element has
an interval, and each op maps its operands' intervals to one that holds all its legal results.

The bound is sound: no correct target falls outside it. But it forgets that errors are correlated and mostly
cancel, so it widens by about √K with each layer of K terms. `noise_bound.py` takes over where it has grown
too wide.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernels.check.bounds.elementwise_intervals import (
    allow_either_nan_sign,
    evaluate_at_point,
    propagate_elementwise,
)
from kernels.check.bounds.function_errors import ulp_interval
from kernels.check.bounds.interval import Interval, hull
from kernels.check.bounds.movement_intervals import movement_interval
from kernels.check.bounds.reduction_intervals import (
    ORDER_DEPENDENT_OPS,
    partial_sum_interval,
    reduction_interval,
)
from kernels.check.bounds.sorting_intervals import sort_interval
from kernels.check.numerics import STRICT, Numerics
from kernels.check.reference.evaluation import evaluate, is_approximate, operand_arrays
from kernels.check.reference.movement import is_movement
from kernels.check.reference.reductions import PRODUCTS
from kernels.check.reference.rounding import as_bits, float_info, narrow, widen
from kernels.check.reference.sums import is_partial_sum
from kernels.ir.binding import Sizes, bind
from kernels.ir.constants import Array
from kernels.ir.dtypes import DType
from kernels.ir.graph import Graph, Instruction, Value
from kernels.ir.ops import OPS
from kernels.ir.parser import parse
from kernels.ir.sizes import shape_text

# A composed op may err as much as these steps do when they run in the type that it computes in.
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
# A sentinel, compared by identity, for a value whose interval is no longer tracked.
_UNBOUNDED = Interval.point(np.zeros(()))


@dataclass(frozen=True)
class Expected:
    """An output's reference value, and the results that are correct in its place.

    `span` is their interval, or None if a result must have the very bits of `value`.
    """

    value: Array
    dtype: DType
    span: Interval | None = None

    def admits(self, result: Array) -> Array:
        """Return a mask of the elements of `result` that are correct.

        Any NaN matches any other. Where the interval is a single zero, its sign must match.
        """
        if self.span is None:
            same = np.asarray(as_bits(result) == as_bits(self.value))
            return same if same.all() else same | (np.isnan(result) & np.isnan(self.value))
        got, low, high = widen(result, self.dtype), self.span.low, self.span.high
        inside = (low <= got) & (got <= high)
        if not self.dtype.is_float:
            # A byte other than 0 or 1 would compare as true, but is no valid bool.
            return np.asarray(inside & (as_bits(got) <= 1) if got.dtype == bool else inside)
        wrong_zero = (as_bits(low) == as_bits(high)) & (as_bits(got) != as_bits(low))
        return np.asarray((inside & ~wrong_zero) | (self.span.nan & np.isnan(got)))

    @property
    def admits_anything(self) -> bool:
        """Whether every element's interval is the whole dtype or only NaN, so that it checks nothing."""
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
    """Return the reference value and the interval of each output, by name.

    A value may share memory with an input. Of `numerics`, only the allowances that widen an interval apply.

    If an inexact output is also read by later ops, and its array in `results` is correct, those ops are
    bounded from that array, which is tighter. With `stop_when_vacuous`, propagation stops at a product whose
    interval has become useless, and all that depends on it is unbounded.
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
    """Widen a float value's interval by the allowances. `op` made the value, or is empty for an input."""
    if op in numerics.ulps and not dtype.is_storage and (steps := numerics.ulps[op] - OPS[op].ulps) > 0:
        # Ulps are those of f32. A 16-bit end has been rounded already, and may have come from next to a tie,
        # so add half of its own ulp.
        if dtype.wide is not dtype:
            steps += 1 << (23 - dtype.precision)
        wider = hull(ulp_interval(end, steps, dtype) for end in (interval.low, interval.high))
        low, high = (widen(narrow(end, dtype), dtype) for end in (wider.low, wider.high))
        interval = Interval(low, high, interval.nan)
    if numerics.flush_subnormals and not dtype.is_storage:
        tiny = float_info(dtype).smallest_normal
        is_subnormal = (
            (interval.low < tiny) & (interval.high > -tiny) & ((interval.low != 0) | (interval.high != 0))
        )
        interval = interval.including(is_subnormal, -0.0, 0.0)
    if numerics.either_zero:
        interval = interval.including((interval.low == 0) | (interval.high == 0), -0.0, 0.0)
    return interval.simplified()


def _is_vacuous(interval: Interval, value: Array) -> bool:
    """Return whether a large value's interval is wider than the value itself in most elements."""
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
    """Evaluate the live instructions in order, and yield each result once it is stored.

    Its array is added to `values`, and its interval to `intervals` unless that is a point.
    """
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
        if OPS[instruction.op].family == "elementwise" and instruction.op != "bitcast":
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
    """Return whether the instruction has just one legal result for given operands."""
    # `signbit` and `copysign` are here because they can read the sign of a NaN, which no rule fixes.
    if instruction.op in (*ORDER_DEPENDENT_OPS, *_DECOMPOSITIONS, "signbit", "copysign") or is_partial_sum(
        instruction
    ):
        return not instruction.operands[0].dtype.is_float
    return not is_approximate(instruction)


def _array_op_interval(
    instruction: Instruction,
    arrays: Sequence[Array],
    operands: Sequence[Interval],
    value: Array,
    sizes: Sizes,
) -> Interval:
    """Return the interval of an op that is not elementwise, whose reference result is `value`."""
    op, dtype = OPS[instruction.op], instruction.result.dtype
    if op.name == "bitcast" or (op.name == "scatter" and not operands[1].is_point):
        # Neither keeps any order: another bit, or another index, can give anything.
        is_open = operands[0].is_uncertain if op.name == "bitcast" else np.array(True)
        return Interval.point(widen(value, dtype)).unbounded_where(is_open, dtype)
    if is_movement(instruction):
        return movement_interval(instruction, operands, sizes)
    if is_partial_sum(instruction):
        return partial_sum_interval(instruction, operands, value, sizes)
    if op.family == "sort":
        return sort_interval(instruction, operands[0], sizes)
    if op.family != "composed":
        return reduction_interval(instruction, operands, value)
    # A composed op: propagate through a small graph of its steps.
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
