"""Rejects groups that are legal as one kernel, but would move more bytes or repeat more work than two.

These are heuristics, which need no cost model. docs/compiler/fusion.md lists them.
"""

import itertools

from kernels.device.hardware import Device
from kernels.ir.graph import Instruction, Value
from kernels.ir.ops import OPS
from kernels.ir.sizes import product
from kernels.optimizer.fusion.partition import Part, downstream, upstream
from kernels.schedule.group import Group, Unfusable
from kernels.schedule.kernel import Kernel

# The fraction of UB that a matrix may fill and still be cheap for every core to read whole.
_SMALL_MATRIX_FRACTION = 1 / 4

# Each reduction of a long row recomputes all the work before it, so the C grows with the square of this.
_MAX_REDUCTION_DEPTH = 8

# The tiles of a kernel's outputs, and of its live values, are in UB together. More make every tile tiny.
MAX_OUTPUTS = 64
MAX_LIVE_VALUES = 512


def is_product(instruction: Instruction) -> bool:
    """Say whether an op is a matrix product or a convolution.

    A kernel holds at most one, because two would compete for tiles.
    """
    return OPS[instruction.op].is_product


def require_profitable(group: Group, kernel: Kernel, device: Device) -> None:
    """Raise `Unfusable`, naming the value to cut at, if a group would run better as two kernels."""
    part = group.instructions
    _require_shallow_reductions(part)
    _require_nested_reductions(kernel)
    for instruction in (each for each in part if OPS[each.op].family == "matrix"):
        for operand in instruction.reads:
            _require_cheap_prologue(part, operand)
        if is_product(instruction):
            _require_parallel_epilogue(part, instruction, device)


def _is_reduction(instruction: Instruction) -> bool:
    return OPS[instruction.op].family == "reduction"


def _reduced_axes(reduction: Instruction) -> tuple[int, ...]:
    axis = reduction.attributes.get("axis", 0)
    return (axis,) if isinstance(axis, int) else tuple(axis)


def _require_shallow_reductions(part: Part) -> None:
    """Reject a long chain of reductions that each depend on the one before."""
    depths: dict[Value, int] = {}
    for instruction in part:
        before = max((depths.get(value, 0) for value in instruction.reads), default=0)
        depths[instruction.result] = before + _is_reduction(instruction)
        if depths[instruction.result] > _MAX_REDUCTION_DEPTH:
            raise Unfusable(max(instruction.reads, key=lambda value: depths.get(value, 0)).name)


def _require_nested_reductions(kernel: Kernel) -> None:
    """Reject reductions whose loops do not nest, since one would be repeated for every tile of the other."""
    reductions = sorted((reduce for reduce in kernel.reductions if reduce.over), key=lambda r: len(r.axes))
    for outer, inner in itertools.pairwise(reductions):
        if not outer.axes <= inner.axes:
            raise Unfusable(outer.origin)


def _require_cheap_prologue(part: Part, operand: Value) -> None:
    """Reject a costly computation of an operand that a product or a window reads many times.

    It would be redone for each read. A cheap one has only basic ops, and loads at most one full-size tensor,
    whose dtype is no wider than the operand's.
    """
    sources = upstream(part, {operand})
    steps = [instruction for instruction in part if instruction.result in sources]
    made, elements = {instruction.result for instruction in steps}, product(operand.shape)
    loads = [value for value in sources - made if product(value.shape) == elements]
    widest = max((value.dtype.bytes for value in loads), default=0)
    if len(loads) > 1 or widest > operand.dtype.bytes or any(OPS[each.op].cost != "basic" for each in steps):
        raise Unfusable(operand.name)


def _require_parallel_epilogue(part: Part, multiply: Instruction, device: Device) -> None:
    """Reject an epilogue that keeps a product's tiles from being spread over the cores.

    A reduction along the product's rows makes each core read all of the second matrix, so that must be small.
    Any other reduction, or a broadcast, leaves few cores with work.
    """
    second = multiply.operands[1]
    elements = product(second.shape[-2:] if multiply.op == "matmul" else second.shape).constant or 0
    is_small = elements * second.dtype.bytes <= _SMALL_MATRIX_FRACTION * device.ub_bytes
    after, count = downstream(part, {multiply.result}), product(multiply.result.shape).constant
    for instruction in (each for each in part if each.result in after and each is not multiply):
        if _is_reduction(instruction):
            rank = len(instruction.reads[0].shape)
            if not is_small or (rank > 1 and _reduced_axes(instruction) != (rank - 1,)):
                raise Unfusable(instruction.reads[0].name)
        grows = count and (product(instruction.result.shape).constant or 0) > count
        if grows and OPS[instruction.op].family == "elementwise":
            raise Unfusable(multiply.result.name)
