"""What a graph goes on to do with each value, as far as it bears on the choice of test data."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from kernels.ir.binding import Sizes, concrete
from kernels.ir.dtypes import BOOL, DType
from kernels.ir.graph import Graph, Instruction
from kernels.ir.ops import AVERAGE_POOLS, CONVOLUTIONS, OPS

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
CLASSIFIERS = ("isnan", "isinf", "isfinite")
SUMS = ("sum", "mean", "segment_sum", "matmul", "softmax", "layer_norm", *CONVOLUTIONS, *AVERAGE_POOLS)


@dataclass(frozen=True, order=True)
class Rows:
    """The shape of a reduction's operand, and the axes that it reduces."""

    shape: tuple[int, ...]
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Use:
    """Everything that happens to a value on its ways to the outputs."""

    fan_in: int = 1  # how many of its elements can meet in one element of an output
    summed: int = 0  # the terms of the longest float sum
    multiplied: int = 0  # the factors of the longest product
    tested: bool = False  # it is compared, classified or taken as a truth
    paired: int = 0  # the elements of its largest comparison with another tensor
    indexes: frozenset[int] = frozenset()  # the extents of the axes that it gathers from
    counts: frozenset[int] = frozenset()  # the limits of the shift counts and integer exponents that it sets
    casts: frozenset[DType] = frozenset()
    ranked: frozenset[Rows] = frozenset()  # by argmax or argmin
    polled: frozenset[Rows] = frozenset()  # by any or all

    def __or__(self, other: Use) -> Use:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Use(*(max(a, b) if isinstance(a, int) else a | b for a, b in pairs))  # type: ignore[arg-type]


def uses_of(graph: Graph, sizes: Sizes) -> dict[str, Use]:
    """The use of each value that an output depends on."""
    uses = {output.name: Use() for output in graph.roots}
    for instruction in reversed(graph.live_instructions()):
        for position, operand in enumerate(instruction.operands):
            if name := getattr(operand, "name", None):
                use = _through(instruction, position, uses[instruction.result.name], sizes)
                uses[name] = uses.get(name, use) | use
    return uses


def terms_of(instruction: Instruction, sizes: Sizes) -> int:
    """How many elements of an operand one element of the result depends on."""
    attributes, op = instruction.attributes, OPS[instruction.op]
    if op.family in ("elementwise", "movement"):
        return 1
    shape = concrete(instruction.operands[0].shape, sizes)
    match op.name:
        case "matmul" | "layer_norm":
            return shape[-1]
        case "conv2d" | "conv3d":
            return math.prod(concrete(instruction.operands[1].shape[1:], sizes))
        case "max_pool2d" | "max_pool3d" | "avg_pool2d" | "avg_pool3d":
            return int(math.prod(attributes["window"]))
        case "segment_sum":
            return max(map(attributes["ids"].count, set(attributes["ids"])), default=0)
    return math.prod(shape[axis] for axis in attributes["axis"])


def truth_positions(instruction: Instruction) -> list[int]:
    """The operands of which only being zero or not matters."""
    roles = OPS[instruction.op].roles(len(instruction.operands))
    to_bool = instruction.op == "cast" and instruction.result.dtype is BOOL
    return [position for position, role in enumerate(roles) if role == "truth" or to_bool]


def _through(instruction: Instruction, position: int, later: Use, sizes: Sizes) -> Use:
    name, dtype = instruction.op, instruction.result.dtype
    first = instruction.operands[0]
    if name == "gather" and position == 1:
        return Use(indexes=frozenset({concrete(first.shape, sizes)[instruction.attributes["axis"]]}))
    if name in ("argmax", "argmin", "any", "all"):
        rows = frozenset({Rows(concrete(first.shape, sizes), instruction.attributes["axis"])})
        if dtype is BOOL:
            return Use(tested=True, polled=rows)
        return Use(fan_in=max(terms_of(instruction, sizes), 1), ranked=rows)
    if name in (*COMPARISONS, *CLASSIFIERS) or position in truth_positions(instruction):
        # Only a truth goes on from here, so no value can swamp a sum or leave a range.
        paired = name in COMPARISONS and len(instruction.reads) == 2
        size = math.prod(concrete(instruction.result.shape, sizes))
        return Use(tested=True, paired=size if paired else 0, polled=later.polled)
    if position == 1 and dtype.is_integer and name in ("shift_left", "shift_right", "pow"):
        return later | Use(counts=frozenset({8 if name == "pow" else dtype.bits}))
    terms = max(terms_of(instruction, sizes), 1)
    return replace(later, fan_in=later.fan_in * terms) | Use(
        summed=terms if name in SUMS and dtype.is_float else 0,
        multiplied=terms if name == "prod" else 0,
        casts=frozenset({dtype} if name == "cast" else ()),
    )
