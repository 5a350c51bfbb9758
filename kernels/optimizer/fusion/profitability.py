"""What would lower as one kernel, but would then move more bytes or repeat more work than two."""

import itertools

from kernels.device.chip import Device
from kernels.ir.graph import Instruction, Value
from kernels.ir.ops import OPS
from kernels.ir.sizes import product
from kernels.optimizer.fusion.partition import Part, downstream, upstream
from kernels.schedule.group import Group
from kernels.schedule.kernel import Kernel
from kernels.schedule.rules.place import Unfusable

# The share of UB that a matrix may fill and still be cheap for every core to read whole.
_SMALL_MATRIX_FRACTION = 1 / 4

# Each reduction of a long row repeats all the work before it, so the C grows with the square of this.
_MAX_REDUCTION_DEPTH = 8

# The tiles of a kernel's outputs, and of its live values, are in UB together. More make every tile tiny.
MAX_OUTPUTS = 64
MAX_LIVE_VALUES = 512


def is_product(instruction: Instruction) -> bool:
    """A kernel holds one: a second would compete with it for tiles."""
    return OPS[instruction.op].family == "matrix" and len(instruction.operands) == 2


def require_profitable(group: Group, kernel: Kernel, device: Device) -> None:
    """Raises `Unfusable`, with the value that had better go through GM."""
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
    depths: dict[Value, int] = {}
    for instruction in part:
        before = max((depths.get(value, 0) for value in instruction.reads), default=0)
        depths[instruction.result] = before + _is_reduction(instruction)
        if depths[instruction.result] > _MAX_REDUCTION_DEPTH:
            raise Unfusable(max(instruction.reads, key=lambda value: depths.get(value, 0)).name)


def _require_nested_reductions(kernel: Kernel) -> None:
    """Unless one reduction's loops lie inside the other's, one of them is repeated for every tile."""
    reductions = sorted((reduce for reduce in kernel.reductions if reduce.over), key=lambda r: len(r.axes))
    for outer, inner in itertools.pairwise(reductions):
        if not outer.axes <= inner.axes:
            raise Unfusable(outer.origin)


def _require_cheap_prologue(part: Part, operand: Value) -> None:
    """Products and windows read an operand several times, and would work it out as often."""
    sources = upstream(part, {operand})
    steps = [instruction for instruction in part if instruction.result in sources]
    made, elements = {instruction.result for instruction in steps}, product(operand.shape)
    loads = [value for value in sources - made if product(value.shape) == elements]
    widest = max((value.dtype.bytes for value in loads), default=0)
    if len(loads) > 1 or widest > operand.dtype.bytes or any(OPS[each.op].cost != "basic" for each in steps):
        raise Unfusable(operand.name)


def _require_parallel_epilogue(part: Part, multiply: Instruction, device: Device) -> None:
    """What follows a product must leave its tiles free to spread over the cores.

    A reduction along its rows has each core read all of the second matrix. Any other reduction, or a
    broadcast, leaves few cores at work.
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
