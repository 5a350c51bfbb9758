"""Makes the scheduling choices that are particular to a simulated chip."""

import dataclasses

from kernels.backends.simulator.compiler.legalize import product_axes
from kernels.device.hardware import Chip
from kernels.schedule.affine import Axis, longest_axes
from kernels.schedule.kernel import Kernel, Load, Store
from kernels.schedule.nest import Compute, Copy, Form, Loop, tile_ops_in
from kernels.schedule.schedule import Schedule

# More would only add loops around each instruction, and dimensions to the search for a tiling.
_MAX_UB_AXES = 5


def ub_axes(kernel: Kernel) -> tuple[str, ...]:
    """Choose the axes that a buffer spans, up to `_MAX_UB_AXES`.

    First come the axes that instructions need, then those along which GM is contiguous, then the longest.
    """
    wanted: list[Axis] = list(kernel.axes[-1:])
    for product in (reduce for reduce in kernel.reductions if reduce.is_product):
        wanted += product_axes(product, kernel.in_order(product.axes.union(product.over)))
    for access in (node for node in reversed(kernel.nodes) if isinstance(node, Load | Store)):
        wanted += [axis for axis, stride in access.position.terms if stride.constant == 1][:1]
    wanted += longest_axes(kernel.axes, len(kernel.axes))
    chosen = list(dict.fromkeys(axis.name for axis in wanted))[:_MAX_UB_AXES]
    return tuple(name for name in kernel.order if name in chosen)


def columns_schedule(kernel: Kernel, tiled: Schedule) -> Schedule | None:
    """Return the schedule in which one core takes all the tiles of a row, or None if it would not pay.

    What is constant along a row is then loaded and computed once. That pays if the kernel has two or more
    such inputs, and does not reduce.
    """
    loads = [node for node in kernel.nodes if isinstance(node, Load)] if not kernel.reductions else []
    columns = [
        load for load in loads if load.axes and all(axis.name != kernel.order[-1] for axis in load.axes)
    ]
    if len(columns) < 2:
        return None
    return dataclasses.replace(tiled, cores=tuple(name for name in tiled.cores if name != kernel.order[-1]))


def saves_a_copy(rows: Form, tiled: Form, chip: Chip) -> bool:
    """Say whether the `rows` form has fewer copies in its loops than `tiled`, with no costly shuffle."""
    return _copies_in_loops(rows) < _copies_in_loops(tiled) and not _shuffles_long_pieces(rows, chip)


def _copies_in_loops(form: Form) -> int:
    loops = [statement for nest in form.phases for statement in nest.body if isinstance(statement, Loop)]
    return sum(isinstance(op, Copy) for op in tile_ops_in(loops))


def _shuffles_long_pieces(form: Form, chip: Chip) -> bool:
    """Say whether a form moves a concat's piece to an unaligned offset, and its rows may fill a burst.

    Such a shuffle beats a separate store only for rows that are shorter than a burst.
    """
    moves = (op for op in tile_ops_in(form.phases[0].body) if isinstance(op, Compute) and op.unaligned)
    rows = (move.axes[-1].extent * move.writes[0].node.dtype.bytes for move in moves)
    return any(row.constant is None or row.constant >= chip.burst_bytes for row in rows)
