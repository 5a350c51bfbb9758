"""Lays tiles out in a chip's UB, and copies them from and to GM in the ways that its DMA allows."""

from dataclasses import dataclass

from kernels.device.hardware import Chip
from kernels.ir.dtypes import DType
from kernels.ir.sizes import ONE, ZERO, Size
from kernels.schedule.affine import Affine, Axis
from kernels.schedule.kernel import Load, Reduce, Store
from kernels.schedule.nest import Buffer, Copy, Statement, View
from kernels.schedule.schedule import UNIT
from kernels.schedule.target import Layouts


@dataclass(frozen=True)
class DmaLayouts(Layouts):
    """Copies every operand into a buffer, and every result out of one.

    Computations need each buffer in the kernel's order of axes, but a plain DMA needs the innermost axis to
    be contiguous in GM. Where the two differ, the tile is staged in a second buffer and shuffled.
    """

    device: Chip

    def buffer(self, dtype: DType, axes: tuple[Axis, ...]) -> Buffer:
        """Return a row-major buffer whose rows are padded to the alignment, unless they are packed."""
        row = self.schedule.tile(axes[-1]) if axes else ONE
        aligned = self.device.alignment // dtype.bytes
        pitch = row if self.schedule.packed and len(axes) == 2 else row.round_up(aligned)
        terms = [(axis, ONE) for axis in axes[-1:]]
        for axis in reversed(axes[:-1]):
            terms.append((axis, pitch))
            pitch *= self.schedule.tile(axis)
        return Buffer(dtype, axes, Affine.build(terms), pitch.round_up(aligned) * dtype.bytes)

    def load(self, load: Load, index: tuple[View, ...]) -> tuple[list[Statement], View]:
        """Load a tile with one plain copy if possible, else with NDDMA, else with a copy and a shuffle."""
        axes = self.ub_axes(load.axes)
        tile = self.new_view(load)
        indirect = load.operands[0].axes if load.lookup else frozenset()
        runs = _copy_order(axes, load.position, indirect)
        needs_strides = runs != axes or any(load.position.stride(axis) == ZERO for axis in axes)
        nddma = needs_strides and not load.lookup and self.device.nddma_axes > 0
        if nddma or runs == axes:
            return [Copy(access=load, axes=axes, reads=index, writes=(tile,), nddma=nddma)], tile
        staged = self.new_view(load, runs)
        copy = Copy(access=load, axes=runs, reads=index, writes=(staged,))
        return [copy, self.move((staged,), tile, axes)], tile

    def store(self, store: Store, source: tuple[View, ...], index: tuple[View, ...] = ()) -> list[Statement]:
        """Store a tile straight from its buffer if that has the copy's layout, and else stage it first."""
        axes = self.ub_axes(store.axes)
        runs = _copy_order(axes, store.position)
        if source and source[0].buffer and source[0].buffer.axes == runs:
            return [Copy(access=store, axes=runs, reads=source + index)]
        staged = self.new_view(store.operands[0], runs)
        return [self.move(source, staged, axes), Copy(access=store, axes=runs, reads=(staged, *index))]

    def assemble_concat(self, pieces: list[Store]) -> tuple[Store, list[View]] | None:
        """Assemble a concat in one buffer if its axis is whole in UB."""
        first = pieces[0]
        piece_axes = [axis for piece in pieces for axis in piece.over if axis.name == piece.concat_axis]
        if len(pieces) < 2 or len(piece_axes) != len(pieces) or not self.schedule.is_whole(piece_axes[0]):
            return None
        whole_axis = Axis(piece_axes[0].name, sum((axis.extent for axis in piece_axes), ZERO))

        def renamed(position: Affine, old: Axis, new: Axis, offset: Size = ZERO) -> Affine:
            return Affine.build(
                ((new if axis == old else axis, step) for axis, step in position.terms), offset
            )

        over = tuple(whole_axis if axis == piece_axes[0] else axis for axis in first.over)
        position = renamed(first.position, piece_axes[0], whole_axis)
        whole = Store(first.dtype, first.operands, first.tensor, position, over)
        buffer = self.buffer(first.dtype, self.ub_axes(over))
        views, start = [], ZERO
        for piece, axis in zip(pieces, piece_axes, strict=True):
            offset = start * buffer.layout.stride(whole_axis)
            views.append(View(piece.operands[0], buffer, renamed(buffer.layout, whole_axis, axis, offset)))
            start += axis.extent
        return whole, views

    def uses_matrix_pipe(self, reduce: Reduce) -> bool:
        return reduce.is_product


def _copy_order(
    axes: tuple[Axis, ...], position: Affine, indirect: frozenset[Axis] = frozenset()
) -> tuple[Axis, ...]:
    """Return the axes in the order that a plain copy needs, with one that is contiguous in GM last.

    An axis that a gather's index varies along is not contiguous. If none is, each element is a row of its
    own.
    """
    contiguous = [axis for axis in axes if position.stride(axis) == ONE and axis not in indirect]
    if not axes:
        return axes
    run = contiguous[-1] if contiguous else UNIT
    return (*(axis for axis in axes if axis != run), run)
