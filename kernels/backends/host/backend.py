"""Implements `Backend` for this machine's processor."""

import dataclasses
from collections.abc import Mapping, Sequence

from kernels.backends.backend import Backend
from kernels.backends.host.compiler.lowering import (
    DirectLayouts,
    load_padded_along_rows,
    prefetch_rows,
    widen_factors,
)
from kernels.backends.host.compiler.printer import HostPrinter
from kernels.backends.host.compiler.tiler import host_tiling
from kernels.backends.host.runtime.launcher import HostLauncher
from kernels.backends.toolchains import host_toolchain
from kernels.device.hardware import Host
from kernels.runtime.plan import Binaries, Launch
from kernels.schedule.kernel import Kernel, Sort
from kernels.schedule.nest import Compute, Form, Nest
from kernels.schedule.passes.buffer_allocation import allocate_buffers
from kernels.schedule.passes.join import join_computes
from kernels.schedule.reduction_loops import find_reduction_loops
from kernels.schedule.schedule import Schedule
from kernels.tiling.tiling import Tiling, TilingPin
from kernels.toolchain.flags import Toolchain


@dataclasses.dataclass
class HostBackend(Backend):
    """Compiles to vectorised loops that read and write tensors in place, on a pool of threads."""

    device: Host
    uses_caller_memory = True

    def legalize(self, kernel: Kernel) -> Kernel:
        return widen_factors(kernel)

    def ub_axes(self, kernel: Kernel) -> tuple[str, ...]:
        return kernel.order

    @property
    def packs_rows(self) -> bool:
        return True

    @property
    def max_reductions(self) -> int:
        """Their accumulators fill the vector registers, and the C compiler's time grows with their square."""
        return 8

    def layouts(self, kernel: Kernel, schedule: Schedule) -> DirectLayouts:
        return DirectLayouts(kernel, schedule, self.device)

    def run_passes(self, nest: Nest) -> Nest:
        nest = join_computes(nest, self.device, _can_join)
        return allocate_buffers(prefetch_rows(nest), queues={})

    def gains_from_whole_rows(self, rows: Form, tiled: Form) -> bool:
        """Say whether the kernel goes over each reduced row more than once."""
        kernel = tiled.kernel
        reduced = {axis.name for reduce in kernel.reductions if not reduce.is_product for axis in reduce.over}
        if not reduced:
            return isinstance(kernel.row_op, Sort)
        return len(find_reduction_loops(kernel)) > 1 or not reduced.isdisjoint(kernel.stored)

    def tile(self, forms: Sequence[Form], sizes: Mapping[str, int], pin: TilingPin) -> Tiling:
        return host_tiling(forms, self.device, sizes, pin)

    def tile_at_compile_time(self, forms: Sequence[Form]) -> Tiling:
        return self.tile(forms, {}, TilingPin())

    def printer(self) -> HostPrinter:
        return HostPrinter()

    @property
    def toolchain(self) -> Toolchain:
        return host_toolchain()

    def configure_launch(
        self, launch: Launch, form: Form, tiling: Tiling, symbols: Mapping[str, int]
    ) -> Launch:
        # A pinned tiling may ask for more threads than there are processors. They then take turns.
        return dataclasses.replace(
            launch,
            # To the kernel, each part of a thread's work is a core of its own.
            cores=tuple(threads * tiling.parts if threads > 1 else 1 for threads in tiling.cores),
            threads=min(max(tiling.cores), self.device.cores),
            scratch_bytes=form.footprint(symbols),
        )

    def launcher(self, binaries: Binaries) -> HostLauncher:
        return HostLauncher(binaries)


def _can_join(compute: Compute) -> bool:
    """Say whether an instruction may share a loop with its neighbours.

    Stores and reductions may. A gather may not, since checking its indices would keep the whole loop scalar.
    Nor may a scatter, which writes no view, a routine, or a load whose rows are cut at their padding.
    """
    is_fill = not (compute.steps or compute.reads or compute.accumulates)
    stands_alone = is_fill or compute.gathers or compute.routine or not compute.writes
    return compute.pipe == "vector" and not (stands_alone or load_padded_along_rows(compute))
