"""Recognises masks, lengths and labels among a graph's inputs, and draws meaningful values for them.

Random numbers make poor values for these. A mask that holds a 2 can outweigh the scores that it is applied
to, and a random length is nearly always out of range. The graph does not declare such *roles*, so they are
inferred from how an input is used, and from its name.
"""

import math
import re
from typing import NamedTuple

import numpy as np

from kernels.check.inputs.graph_analysis import COMPARISONS, SUMS, Dataflow, truth_operands
from kernels.check.reference.movement import has_indices
from kernels.check.reference.rounding import cast
from kernels.ir.binding import Sizes, concrete_shape
from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.dtypes import BOOL, F64, DType
from kernels.ir.graph import Graph, Instruction, Literal, Value

# A factor at least this negative turns a value into an additive mask, as in (1 - mask) * -10000.
_MAX_MASKING_FACTOR = -1000
# As in `mask`, `attention_mask` and `attnMask2`, but not in `masked_scores` or `unmasked`.
_MASK_WORD = re.compile(r"((?<![a-zA-Z])mask|Mask)s?(?![a-z])|(?<![A-Z])MASKS?(?![A-Z])")


class Mask(NamedTuple):
    """The role of a mask: 1 for an element that is kept, and 0 for one that is hidden.

    A mask that `is_added` to scores holds 0 and -inf instead.
    """

    is_added: bool = False


class LengthOrLabel(NamedTuple):
    """The role of a length or a label, which runs from `low` to `high` inclusive.

    `special` has the literals that the graph also compares it with, such as an ignored label.
    """

    low: int
    high: int
    special: tuple[int, ...]


def infer_role(graph: Graph, flow: Dataflow, value: Value, sizes: Sizes) -> Mask | LengthOrLabel | None:
    """Return the role of an input, or None if it is ordinary data.

    A mask must feed a sum, and is one of: a bool; an input that is named as a mask and is applied to
    other data; an integer that is used as a truth value or in `1 - x`; or an input whose `1 - x` is
    multiplied by a large negative number.
    """
    uses = list(flow.first_uses(value))
    if value.dtype.is_integer and (role := _infer_length_or_label(flow, value, uses, sizes)):
        return role
    if not uses or not flow.reaches(value, SUMS) or any(has_indices(each) for each, _ in uses):
        return None
    if value.dtype is BOOL:
        return Mask()
    if _MASK_WORD.search(value.name) and any(_applies_a_mask(graph, flow, *use) for use in uses):
        return Mask(is_added=value.dtype.is_float and all(each.op == "add" for each, _ in uses))
    is_truth = all(
        position in truth_operands(each) or (each.op in COMPARISONS and _has_constant(graph, flow, each, 0))
        for each, position in uses
    )
    complements = [
        each.result
        for each, position in uses
        if each.op == "sub" and position == 1 and _has_constant(graph, flow, each, 1)
    ]
    is_penalised = any(
        each.op == "mul"
        and any(number <= _MAX_MASKING_FACTOR for number in _constant_operands(graph, flow, each))
        for complement in complements
        for each, _ in flow.first_uses(complement)
    )
    return Mask() if is_penalised or (value.dtype.is_integer and (is_truth or complements)) else None


def _applies_a_mask(graph: Graph, flow: Dataflow, instruction: Instruction, position: int) -> bool:
    """Say whether an instruction could be using its operand at `position` as a mask, and not as data."""
    if position in truth_operands(instruction) or instruction.op in COMPARISONS:
        return True
    numbers = _constant_operands(graph, flow, instruction)
    if instruction.op == "sub" and numbers == [1]:
        return True
    if instruction.op == "mul" and any(abs(number) >= -_MAX_MASKING_FACTOR for number in numbers):
        return True
    return len(set(instruction.operands)) - len(numbers) > 1


def _constant_operands(graph: Graph, flow: Dataflow, instruction: Instruction) -> list[float]:
    """Return the values of those operands that are literals, or constants of one element."""
    numbers = []
    for origin in map(flow.origin, instruction.operands):
        if isinstance(origin, Literal):
            numbers.append(origin.number)
        elif isinstance(origin, Value) and len(graph.constants.get(origin.name, b"")) == origin.dtype.bytes:
            numbers.append(float(np.frombuffer(graph.constants[origin.name], numpy_dtype(origin.dtype))[0]))
    return numbers


def _has_constant(graph: Graph, flow: Dataflow, instruction: Instruction, number: int) -> bool:
    return number in _constant_operands(graph, flow, instruction)


def _infer_length_or_label(
    flow: Dataflow, value: Value, uses: list[tuple[Instruction, int]], sizes: Sizes
) -> LengthOrLabel | None:
    """Return the role of an integer input that is compared with an `arange`, or else None.

    A label is compared for equality, and a length for order. Both get the same sort of values.
    """
    compared = [
        (each, position, flow.origin(each.operands[1 - position]))
        for each, position in uses
        if each.op in COMPARISONS
    ]
    lowest, highest = value.dtype.lowest, value.dtype.highest
    numbers = (other.number for _, _, other in compared if isinstance(other, Literal))
    special = tuple(int(number) for number in numbers if lowest <= number <= highest)
    for instruction, position, other in compared:
        if isinstance(other, Instruction) and other.op == "arange":
            length, start, step = concrete_shape(
                tuple(other.attributes[key] for key in ("length", "start", "step")), sizes
            )
            ends = sorted((start, start + step * max(length - 1, 0)))
            # For `arange(n) < length` and its opposite, the useful lengths are 1 to n, and not 0 to n - 1.
            shift = int(instruction.op in (("lt", "ge") if position else ("gt", "le")))
            low, high = (int(min(max(end + shift, lowest), highest)) for end in ends)
            return LengthOrLabel(low, high, special)
    return None


def draw_position(
    role: LengthOrLabel, dtype: DType, shape: tuple[int, ...], random: np.random.Generator
) -> Array:
    """Draw lengths or labels, with both ends and the special values among them if there is room.

    One element is always left as it was drawn, and a single element gets a value two thirds of the way up.
    """
    size = math.prod(shape)
    values = random.integers(role.low, role.high, size, endpoint=True)
    if size == 1:
        values[:] = (role.low + 2 * role.high) // 3
    required = [role.high, role.low, *role.special * max(1, size // 8)][: max(size - 1, 0)]
    values[random.permutation(size)[: len(required)]] = required
    return values.astype(numpy_dtype(dtype)).reshape(shape)


def draw_mask(
    role: Mask, dtype: DType, shape: tuple[int, ...], layout: str, random: np.random.Generator
) -> Array:
    """Draw a mask. `layout` is `scattered`, `first` to keep the start of each row, or `last` for its end.

    A row is the last axis longer than 1. Each such row holds both values, so none is wholly hidden, whichever
    value the graph takes to mean hidden.
    """
    length = next((extent for extent in reversed(shape) if extent > 1), 1)
    count, places = math.prod(shape) // length, np.arange(length)
    if layout == "scattered":
        kept = random.permuted(np.tile(places < (length * 2 + 1) // 3, (count, 1)), axis=1)
    else:
        lengths = random.integers(1, max(length, 2), (count, 1))
        # The first row is mostly masked, so that whole tiles of it are.
        lengths[:1] = max(length // 5, 1)
        kept = (places if layout == "first" else places[::-1]) < lengths
    values = np.where(kept, 0, -np.inf) if role.is_added else kept.astype(np.float64)
    return cast(values, F64, dtype).reshape(shape)
