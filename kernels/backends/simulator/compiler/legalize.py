"""Rewrites what a chip's instructions cannot do into what they can.

`widen_bf16` and `absorb_broadcasts` rewrite a kernel before it is lowered. `peel_axes` is a pass over the
loop nest, which limits the number of axes in each instruction.
"""

import dataclasses

from kernels.device.chip import Chip
from kernels.ir.dtypes import BF16, F32
from kernels.schedule.kernel import Constant, Convert, Kernel, Load, Map, Node, Reduce, Store


def widen_bf16(kernel: Kernel, chip: Chip) -> Kernel:
    """Compute in f32, between explicit conversions, each bf16 op that the chip lacks. No result changes."""
    widened: dict[Node, Node] = {}

    def widen(node: Node) -> Node:
        if node.dtype is not BF16 or isinstance(node, Constant):
            return node
        return widened.setdefault(node, Convert(F32, (node,)))

    def change(node: Node) -> Node:
        if bf16_op(node) in (None, *chip.bf16_ops):
            return node
        dtype = F32 if node.dtype is BF16 else node.dtype
        wide = dataclasses.replace(node, dtype=dtype, operands=tuple(map(widen, node.operands)))
        return wide if dtype is node.dtype else Convert(node.dtype, (wide,))

    return kernel.rewrite(change)


def bf16_op(node: Node) -> str | None:
    """Return the name of the op that a node does on bf16 values, if any. A conversion does not count."""
    values = [node, *(operand for operand in node.operands if not isinstance(operand, Constant))]
    if not isinstance(node, Map | Reduce) or all(value.dtype is not BF16 for value in values):
        return None
    # Other reductions convert their operand first, so only a product can have bf16 operands.
    return node.function if isinstance(node, Map) else "matmul"


def absorb_broadcasts(kernel: Kernel, chip: Chip) -> Kernel:
    """Let NDDMA expand an input during its load, where the input is only broadcast and stored."""

    def change(node: Node) -> Node:
        match node:
            case Store(operands=(Load(lookup=None) as load,)) if load.axes != node.axes:
                expanded = dataclasses.replace(load, broadcast_axes=node.axes)
                return dataclasses.replace(node, operands=(expanded,))
        return node

    return kernel.rewrite(change) if chip.nddma_axes else kernel
