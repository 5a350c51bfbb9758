"""Rewrites what a chip's instructions cannot do into what they can.

`widen_bf16` and `absorb_broadcasts` rewrite a kernel before it is lowered. `peel_axes` is a pass over the
loop nest, which limits the number of axes in each instruction.
"""

import dataclasses
from collections.abc import Sequence

from kernels.device.hardware import Chip
from kernels.ir.dtypes import BF16, F32
from kernels.schedule.affine import Axis, longest_axes
from kernels.schedule.kernel import Constant, Convert, Kernel, Load, Map, Node, Reduce, Store
from kernels.schedule.nest import Compute, Copy, Nest, Statement, rewrite_blocks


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


def peel_axes(nest: Nest, chip: Chip) -> Nest:
    """Peel off the axes that an instruction cannot take, which become loops around it.

    The instruction keeps its innermost axis, and the longest of the others, so that it is issued least often.
    """

    def peel(statement: Statement) -> Statement:
        if not isinstance(statement, Copy | Compute):
            return statement
        kept = _copy_axes(statement, chip) if isinstance(statement, Copy) else _compute_axes(statement)
        peeled = tuple(axis for axis in statement.axes if axis not in kept)
        axes = tuple(axis for axis in statement.axes if axis in kept)
        return dataclasses.replace(statement, axes=axes, peeled=peeled) if peeled else statement

    return dataclasses.replace(nest, body=rewrite_blocks(nest.body, lambda block: map(peel, block)))


def product_axes(product: Reduce, axes: Sequence[Axis]) -> list[Axis]:
    """Choose up to three of `axes` for a matrix instruction: one reduced, and one of each factor alone.

    The innermost axis is always among them.
    """
    left, right = (factor.axes for factor in product.operands)
    chosen = list(axes[-1:])
    for family in (set(product.over), (left - right) & product.axes, (right - left) & product.axes):
        if family.isdisjoint(chosen):
            chosen += longest_axes([axis for axis in axes if axis in family])
    return chosen[:3]


def _compute_axes(compute: Compute) -> list[Axis]:
    """Return the axes that a computation keeps: three for a product, and otherwise two."""
    product = compute.writes[0].node
    if compute.accumulates and isinstance(product, Reduce) and product.is_product:
        return product_axes(product, compute.axes)
    return [*longest_axes(compute.axes[:-1]), *compute.axes[-1:]]


def _copy_axes(copy: Copy, chip: Chip) -> list[Axis]:
    """Return the axes that a copy keeps.

    The DMA pads along single axes, so of the axes in one bound only the innermost can stay.
    """
    axes = list(copy.axes)
    for bound in copy.access.bounds if isinstance(copy.access, Load) else ():
        for axis in [axis for axis in axes if axis in bound.position.axes][:-1]:
            axes.remove(axis)
    return [*longest_axes(axes[:-1], (chip.nddma_axes if copy.nddma else chip.copy_axes) - 1), *axes[-1:]]
