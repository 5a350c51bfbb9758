"""Runs a program's kernels on this machine, in a single call of `run_steps` in `c/run.c`.

That function takes a `_Step` for each launch, with a zeroed one to end the list, and the base addresses. The
structures here must match those there.

A step locates each tensor as a base's number and an offset from it. Base 0 is address zero, for memory that
never moves. Base 1 is the region of the intermediate values, and the rest are the caller's arrays. So the
steps can be reused for another run, with only new bases.
"""

import ctypes
import dataclasses
from collections.abc import Sequence
from typing import NoReturn

from kernels.ir.constants import Array
from kernels.ir.errors import DeviceFault, KernelsError, UnsupportedError
from kernels.runtime.execute import Launched, LaunchHook
from kernels.runtime.plan import Binaries, Launch, Plan
from kernels.runtime.run_memory import RunMemory
from kernels.runtime.trace import Trace, refuse_trace
from kernels.toolchain.loader import int64_array, load_kernel, load_library

_Integers = ctypes.POINTER(ctypes.c_int64)
# By the C interfaces of Python and NumPy, a tuple's items and an array's data follow these headers.
_HEADER_BYTES = tuple.__basicsize__, object.__basicsize__


@dataclasses.dataclass(frozen=True)
class HostLauncher:
    """Implements `runtime.execute.Launcher` for the host, which has no counters and no trace."""

    binaries: Binaries

    def launch(self, plan: Plan, memory: RunMemory, trace: Trace | None, hook: LaunchHook | None) -> Launched:
        refuse_trace(trace, plan.device.name)
        if hook is None:
            steps = _Steps(plan, self.binaries, memory)
            steps.run(memory.bases)
            return Launched(relaunch=steps.run_on_arrays)
        # A hook must run around each launch, so make one call for each.
        for launch in plan.launches:
            with hook(launch):
                _Steps(dataclasses.replace(plan, launches=(launch,)), self.binaries, memory).run(memory.bases)
        return Launched()

    def time(self, launches: Sequence[Launch]) -> list[int]:
        raise UnsupportedError("only a simulated chip counts cycles")


class _Step(ctypes.Structure):
    """Mirrors `step` in `c/run.c`."""

    _fields_ = (
        ("kernel", ctypes.c_void_p),
        *((name, _Integers) for name in ("tiling", "cores", "places")),
        *((name, ctypes.c_int64) for name in ("phases", "tensor_count", "scratch_bytes", "threads")),
    )


class _Steps:
    """A plan's launches, ready to run. Addresses are resolved once, and kept as offsets from the bases."""

    def __init__(self, plan: Plan, binaries: Binaries, memory: RunMemory) -> None:
        self._plan = plan
        library = load_library(binaries.runtime)
        self._run, self._run_on_arrays = library.run_steps, library.run_steps_on_arrays
        self._run.restype = self._run_on_arrays.restype = ctypes.c_void_p
        bases = [0, *memory.bases]
        borrowed = {tensor.name: number for number, tensor in enumerate(plan.borrowed, 2)}

        def step(launch: Launch) -> _Step:
            tensors, places = [tensor for tensor, _ in launch.arguments], []
            for tensor, address in zip(tensors, memory.addresses(launch.name, tensors), strict=True):
                base = borrowed.get(tensor.name, int(tensor.region == "features"))
                places += [base, address - bases[base]]
            kernel = ctypes.cast(load_kernel(binaries.kernels[launch.kernel]).kernel, ctypes.c_void_p)
            tables = map(int64_array, (launch.tiling, launch.cores, places))
            return _Step(
                kernel, *tables, len(launch.cores), len(tensors), launch.scratch_bytes, launch.threads
            )

        self._steps = (_Step * (len(plan.launches) + 1))(*map(step, plan.launches))
        self._layout = int64_array([len(memory.bases), *_HEADER_BYTES])

    def run(self, bases: list[int]) -> None:
        """Run every launch on the memory at `bases`. Raise for a bad gather index or a lack of memory."""
        if fault := self._run(self._steps, int64_array([0, *bases])):
            self._raise_fault(fault)

    def run_on_arrays(self, *arrays: Array) -> None:
        """Do the same on the memory of NumPy arrays. C finds their addresses far faster than Python does."""
        if fault := self._run_on_arrays(self._steps, self._layout, ctypes.py_object(arrays)):
            self._raise_fault(fault)

    def _raise_fault(self, address: int) -> NoReturn:
        step, tensor, index, limit = (ctypes.c_int64 * 4).from_address(address)
        launch = self._plan.launches[step]
        if tensor < 0:
            wanted = f"{launch.name} needs {launch.scratch_bytes} bytes for its tiles"
            raise KernelsError(f"{wanted}, more than this machine can give")
        indexed, role = launch.arguments[tensor]
        what = f"{'gather' if role == 'input' else 'scatter'} index {index}"
        raise DeviceFault(f"{launch.name}: {what} is out of range for an axis of {limit} in '{indexed.name}'")
