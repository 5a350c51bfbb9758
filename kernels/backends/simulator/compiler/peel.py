"""Turns the axes that an instruction cannot take into loops around it."""

import dataclasses
from collections.abc import Sequence

from kernels.device.chip import Chip
from kernels.schedule.affine import Axis, longest_axes
from kernels.schedule.kernel import Load, Reduce
from kernels.schedule.nest import Compute, Copy, Nest, Statement, rewrite_blocks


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
