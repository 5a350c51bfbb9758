"""Declares what scheduling needs from a back end: `LoweringTarget`, and the `Layouts` that it makes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

from kernels.device.hardware import Device
from kernels.ir.dtypes import DType
from kernels.schedule.affine import Axis
from kernels.schedule.kernel import Kernel, Load, Node, Reduce, Store
from kernels.schedule.nest import Buffer, Compute, Form, Nest, Statement, View
from kernels.schedule.schedule import Schedule


@dataclass(frozen=True)
class Layouts(ABC):
    """Makes the buffers, loads and stores of one kernel under one schedule, for `lower.py`."""

    kernel: Kernel
    schedule: Schedule
    device: Device

    @abstractmethod
    def buffer(self, dtype: DType, axes: tuple[Axis, ...]) -> Buffer:
        """Return a new buffer for one tile along these axes."""

    @abstractmethod
    def load(self, load: Load, index: tuple[View, ...]) -> tuple[list[Statement], View]:
        """Return the statements that load a tile, and a view of it. `index` holds a gather's indices."""

    @abstractmethod
    def store(self, store: Store, source: tuple[View, ...], index: tuple[View, ...] = ()) -> list[Statement]:
        """Return the statements that store a tile. A constant has no `source`. `index` is a scatter's."""

    @abstractmethod
    def uses_matrix_pipe(self, reduce: Reduce) -> bool:
        """Say whether a reduction runs as a matrix product, and not as vector code."""

    def assemble_concat(self, pieces: list[Store]) -> tuple[Store, list[View]] | None:
        """Return a concat's single store and a view for each piece, if it is assembled in one buffer.

        None means that each piece is stored on its own.
        """
        return None

    def ub_axes(self, axes: Iterable[Axis]) -> tuple[Axis, ...]:
        """Return those of `axes` that a buffer spans, outermost first."""
        return self.kernel.in_order(filter(self.schedule.in_ub, axes))

    def move(self, source: tuple[View, ...], target: View, axes: tuple[Axis, ...]) -> Compute:
        """Return an instruction that copies a tile to `target`, or fills that if `source` is empty."""
        offset = target.position.offset * target.node.dtype.bytes
        return Compute(
            axes=axes,
            reads=source,
            writes=(target,),
            unaligned=not offset.is_multiple_of(self.device.alignment),
        )

    def new_view(self, node: Node, axes: tuple[Axis, ...] | None = None) -> View:
        """Return a view of a new buffer for a node's tile. `axes` overrides the buffer's usual axes."""
        return View.of(node, self.buffer(node.dtype, self.ub_axes(node.axes) if axes is None else axes))


class LoweringTarget(ABC):
    """The part of a back end that the shared scheduling code calls. The methods are in calling order."""

    device: Device

    @abstractmethod
    def legalize(self, kernel: Kernel) -> Kernel:
        """Rewrite a kernel to use only operations that the device has. No result may change."""

    @abstractmethod
    def ub_axes(self, kernel: Kernel) -> tuple[str, ...]:
        """Return the names of the axes that a buffer spans by default."""

    @property
    @abstractmethod
    def packs_rows(self) -> bool:
        """Whether a buffer's rows may follow one another without padding."""

    @abstractmethod
    def layouts(self, kernel: Kernel, schedule: Schedule) -> Layouts:
        """Return the maker of buffers, loads and stores for one schedule."""

    @abstractmethod
    def run_passes(self, nest: Nest) -> Nest:
        """Fit a freshly lowered loop nest to the device, and allocate its buffers."""

    @abstractmethod
    def gains_from_whole_rows(self, rows: Form, tiled: Form) -> bool:
        """Say whether the form that keeps whole rows in UB is worth compiling beside the tiled one."""

    def extra_schedules(self, tiled: Form) -> dict[str, Schedule]:
        """Return the further schedules that only this back end has, by the name of their form."""
        return {}
