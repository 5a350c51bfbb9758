"""Declares `Backend`, the interface between the shared compiler and one kind of device."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence

from kernels.codegen.source import Printer
from kernels.ir.errors import UnsupportedError
from kernels.optimizer.fusion.target import FusionTarget
from kernels.runtime.execute import Launcher
from kernels.runtime.plan import Binaries, Launch
from kernels.schedule.nest import Form
from kernels.tiling.tiling import Tiling, TilingPin
from kernels.toolchain.flags import Toolchain

# Returns the cycles that a kernel takes with each tiling.
TilingTimer = Callable[[Sequence[Tiling]], Sequence[int]]


class Backend(FusionTarget):
    """All that differs between the devices that our compiler targets.

    Its bases hold what scheduling and fusion call: `LoweringTarget` in `schedule/target.py`, and
    `FusionTarget` in `optimizer/fusion/target.py`. This class adds tiling, printing, compiling and running.
    """

    # Whether it may reject a valid graph. A `Plugin` may; we must compile all that fits the device.
    may_reject = False
    # Whether kernels read and write the caller's arrays where they lie, or copies in the device's memory.
    uses_caller_memory: bool

    def load(self) -> None:
        """Do nothing. A `Plugin` imports its compiler here."""

    @abstractmethod
    def tile(self, forms: Sequence[Form], sizes: Mapping[str, int], pin: TilingPin) -> Tiling:
        """Choose a form and its tile lengths. Raise `UnsupportedError` if none agrees with `pin`."""

    def tile_by_measuring(
        self, forms: Sequence[Form], sizes: Mapping[str, int], timer: TilingTimer | None
    ) -> Tiling:
        """Time several tilings, and return the fastest. Without a `timer`, return the predicted best."""
        raise UnsupportedError(f"measured tiling needs a simulated chip, not {self.device.name}")

    def tile_at_compile_time(self, forms: Sequence[Form]) -> Tiling | None:
        """For a kernel of fixed sizes, return a tiling to build into its C, if that makes it faster."""
        return None

    @abstractmethod
    def printer(self) -> Printer:
        """Return a new printer, for one kernel."""

    @property
    @abstractmethod
    def toolchain(self) -> Toolchain:
        """The flags and the runtime library that its C is compiled with."""

    def configure_launch(
        self, launch: Launch, form: Form, tiling: Tiling, symbols: Mapping[str, int]
    ) -> Launch:
        """Add what this back end's launcher needs to know. `symbols` holds the sizes and the tile lengths."""
        return launch

    @abstractmethod
    def launcher(self, binaries: Binaries) -> Launcher:
        """Return the launcher that runs a program's compiled kernels."""
