"""Analyses what a graph does with each value, so that test data can be chosen to suit it.

`Dataflow` answers forward questions about def-use chains, such as whether an input reaches a sum.
`analyse_usage` is a backward dataflow analysis: it summarises in a `Usage` everything that happens to a value
on its way to the outputs.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace

from kernels.check.reference.movement import has_indices, is_movement, is_rearrangement
from kernels.check.reference.reductions import PRODUCTS
from kernels.check.reference.sorting import sorted_axis
from kernels.check.reference.sums import is_partial_sum
from kernels.ir.binding import Sizes, concrete_shape
from kernels.ir.dtypes import BOOL, DType
from kernels.ir.graph import Graph, Instruction, Operand, Value
from kernels.ir.ops import AVERAGE_POOLS, OPS, POSITION_OPS

# An instruction, and the position of a value among its operands.
Use = tuple[Instruction, int]

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
CLASSIFIERS = ("isnan", "isinf", "isfinite")
# The ops that add up many terms.
SUMS = ("sum", "mean", "segment_sum", "cumsum", "softmax", "layer_norm", *PRODUCTS, *AVERAGE_POOLS)


class Dataflow:
    """The def-use chains of a graph's live instructions. `readers` has the uses of each operand."""

    def __init__(self, graph: Graph) -> None:
        self.instructions = graph.live_instructions()
        self._producers = {each.result: each for each in self.instructions}
        self.readers: dict[Operand, list[Use]] = defaultdict(list)
        for instruction in self.instructions:
            for position, operand in enumerate(instruction.operands):
                self.readers[operand].append((instruction, position))

    def first_uses(
        self, value: Value, looks_through: Callable[[Instruction, int], bool] = is_rearrangement
    ) -> Iterator[Use]:
        """Yield the first use on each path from `value`, skipping those that `looks_through` accepts.

        By default it looks through reshapes, casts and other rearrangements.
        """
        pending, seen = [value], {value}
        while pending:
            for instruction, position in self.readers[pending.pop(0)]:
                if not looks_through(instruction, position):
                    yield instruction, position
                elif instruction.result not in seen:
                    seen.add(instruction.result)
                    pending.append(instruction.result)

    def reaches(self, value: Value, ops: Container[str], blocked_by: Container[str] = ()) -> bool:
        """Return whether some path from `value` leads to one of `ops` and through none of `blocked_by`."""
        uses = self.first_uses(value, lambda each, _: each.op not in ops and each.op not in blocked_by)
        return any(instruction.op in ops for instruction, _ in uses)

    def origin(self, operand: Operand) -> Operand | Instruction:
        """Return the input, the literal or the instruction that `operand` is a rearrangement of."""
        while (producer := self._producers.get(operand)) is not None:  # type: ignore[arg-type]
            if not producer.operands or not is_rearrangement(producer):
                return producer
            operand = producer.operands[0]
        return operand


@dataclass(frozen=True, order=True)
class ReducedAxes:
    """The shape of a reduction's operand, and the axes that it reduces."""

    shape: tuple[int, ...]
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Usage:
    """A summary of what happens to a value on all its paths to the outputs."""

    # How many of its elements can meet in one element of an output.
    fan_in: int = 1
    # The number of terms in the longest float sum that it feeds, and of factors in the longest `prod`.
    sum_length: int = 0
    product_length: int = 0
    # Whether it is compared, classified (as by `isnan`) or used as a truth value.
    is_tested: bool = False
    # The number of elements in its largest comparison with another tensor.
    comparison_size: int = 0
    # If it gives the indices of a gather or a scatter, the extents of the axes that they index.
    gather_extents: frozenset[int] = frozenset()
    # If it gives shift counts or integer exponents, the limits below which those are useful.
    count_limits: frozenset[int] = frozenset()
    cast_targets: frozenset[DType] = frozenset()
    # The `argmax` and `argmin` reductions, and the sorts, that it feeds.
    arg_reductions: frozenset[ReducedAxes] = frozenset()
    # The `any` and `all` reductions that it feeds.
    truth_reductions: frozenset[ReducedAxes] = frozenset()

    def __or__(self, other: Usage) -> Usage:
        """Join the usages of two paths: take the maximum of each number, and the union of each set."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Usage(*(max(a, b) if isinstance(a, int) else a | b for a, b in pairs))  # type: ignore[arg-type]


def analyse_usage(graph: Graph, sizes: Sizes) -> dict[str, Usage]:
    """Return the usage of each value that an output depends on, by name."""
    usages = {output.name: Usage() for output in graph.roots}
    for instruction in reversed(graph.live_instructions()):
        for position, operand in enumerate(instruction.operands):
            if name := getattr(operand, "name", None):
                usage = _operand_usage(instruction, position, usages[instruction.result.name], sizes)
                usages[name] = usages.get(name, usage) | usage
    return usages


def count_terms(instruction: Instruction, sizes: Sizes) -> int:
    """Return how many elements of the first operand one element of the result depends on."""
    attributes, op = instruction.attributes, OPS[instruction.op]
    if op.family == "elementwise" or is_movement(instruction):
        return 1
    shape = concrete_shape(instruction.operands[0].shape, sizes)
    match op.name:
        case "matmul" | "layer_norm":
            return shape[-1]
        case "conv2d" | "conv3d":
            return math.prod(concrete_shape(instruction.operands[1].shape[1:], sizes))
        case "conv_transpose2d" | "conv_transpose3d":
            channels, _, *window = concrete_shape(instruction.operands[1].shape, sizes)
            return int(channels // attributes["groups"] * math.prod(window))
        case "cumsum" | "cumprod" | "sort" | "argsort" | "top_values" | "top_indices":
            return shape[sorted_axis(instruction)]
        case "scatter":
            return 1 + math.prod(concrete_shape(instruction.operands[1].shape, sizes)) // max(
                shape[attributes["axis"]], 1
            )
        case "resize":
            return 4
        case "max_pool2d" | "max_pool3d" | "avg_pool2d" | "avg_pool3d":
            return int(math.prod(attributes["window"]))
        case "segment_sum":
            return max(map(attributes["ids"].count, set(attributes["ids"])), default=0)
    return math.prod(shape[axis] for axis in attributes["axis"])


def truth_operands(instruction: Instruction) -> list[int]:
    """Return the positions of the operands that are used as truth values: zero or not zero."""
    roles = OPS[instruction.op].roles(len(instruction.operands))
    to_bool = instruction.op == "cast" and instruction.result.dtype is BOOL
    return [position for position, role in enumerate(roles) if role == "truth" or to_bool]


def _operand_usage(instruction: Instruction, position: int, later: Usage, sizes: Sizes) -> Usage:
    """Return the usage of the operand at `position`, given the `later` usage of the result."""
    name, dtype = instruction.op, instruction.result.dtype
    first = instruction.operands[0]
    if has_indices(instruction) and position == 1:
        return Usage(
            gather_extents=frozenset({concrete_shape(first.shape, sizes)[instruction.attributes["axis"]]})
        )
    if OPS[name].family == "sort":
        # It gets ties. No value can swamp another, so it gets all the edge values too.
        rows = frozenset({ReducedAxes(concrete_shape(first.shape, sizes), (sorted_axis(instruction),))})
        return Usage(arg_reductions=rows) | (Usage() if name in POSITION_OPS else later)
    if name in ("argmax", "argmin", "any", "all"):
        rows = frozenset({ReducedAxes(concrete_shape(first.shape, sizes), instruction.attributes["axis"])})
        if dtype is BOOL:
            return Usage(is_tested=True, truth_reductions=rows)
        return Usage(fan_in=max(count_terms(instruction, sizes), 1), arg_reductions=rows)
    if name in (*COMPARISONS, *CLASSIFIERS) or position in truth_operands(instruction):
        # Only a truth value goes on from here, so the operand cannot dominate a later sum or leave a domain.
        is_paired = name in COMPARISONS and len(instruction.reads) == 2
        size = math.prod(concrete_shape(instruction.result.shape, sizes))
        return Usage(
            is_tested=True, comparison_size=size if is_paired else 0, truth_reductions=later.truth_reductions
        )
    if position == 1 and dtype.is_integer and name in ("shift_left", "shift_right", "pow"):
        return later | Usage(count_limits=frozenset({8 if name == "pow" else dtype.bits}))
    terms = max(count_terms(instruction, sizes), 1)
    return replace(later, fan_in=later.fan_in * terms) | Usage(
        sum_length=terms if (name in SUMS or is_partial_sum(instruction)) and dtype.is_float else 0,
        product_length=terms if name in ("prod", "cumprod") else 0,
        cast_targets=frozenset({dtype} if name == "cast" else ()),
    )
