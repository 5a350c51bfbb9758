"""Runs a program's kernels on the simulator, through ctypes.

The structures here mirror those of `c/launch.h` and `c/simulator.h`, field by field, and must change with
them. They have no version, since the library is always built from the C files beside this one.
"""

import contextlib
import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernels.device.hardware import Chip
from kernels.ir.errors import DeviceFault
from kernels.runtime.execute import Launched, LaunchHook
from kernels.runtime.memory import fill_with_junk
from kernels.runtime.plan import Binaries, Launch, Plan, Role
from kernels.runtime.run_memory import RunMemory
from kernels.runtime.trace import Trace
from kernels.toolchain.loader import int64_array, load_kernel, load_library

# These three lists follow the structures in `c/simulator.h`, in their order.
COUNTERS = ("cycles", "gm_read_bytes", "gm_write_bytes", "ub_peak_bytes", "cores_used", "instructions")
INSTRUCTION_FORMS = (
    *("nddma", "loop_mode", "vector_function", "matrix", "gather", "padding"),
    *("shuffle", "ub_scalar", "inline_broadcast", "double_buffer"),
    *("row_loop", "packed_rows", "in_place"),
)
_FIGURES = (
    *("cores", "ub_bytes", "alignment", "packed_rows", "copy_axes", "copy_rows", "nddma_axes"),
    *("in_queues", "out_queues", "queue_depth", "vector_ops", "vector_operands"),
    *("launch_cycles", "copy_startup_cycles", "copy_bytes_per_cycle", "gm_bytes_per_cycle", "burst_bytes"),
    *("nddma_element_bytes", "vector_startup_cycles", "vector_bytes", "operand_cycles", "basic_cycles"),
    *("divide_cycles", "special_cycles", "shuffle_cycles", "matrix_startup_cycles", "matrix_side"),
)

# Called for each instruction with its core, pipe, name, and first and last cycle.
Tracer = Callable[[int, int, bytes, int, int], None]
_TracerType = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 2, ctypes.c_char_p, *[ctypes.c_int64] * 2)

# In the order of `tensor_role` in `c/launch.h`.
_ROLES = ("input", "output", "workspace")
_Integers = ctypes.POINTER(ctypes.c_int64)


class _Chip(ctypes.Structure):
    """Mirrors `chip` in `c/simulator.h`."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("bf16_ops", ctypes.c_char_p),
        *((name, ctypes.c_int64) for name in _FIGURES),
    )


class _Counters(ctypes.Structure):
    """Mirrors `counters` in `c/simulator.h`."""

    _fields_ = tuple((name, ctypes.c_int64) for name in (*COUNTERS, *INSTRUCTION_FORMS))


@dataclass(frozen=True)
class Argument:
    """A tensor as it is passed to a kernel.

    `width` is an element's size in bytes. `length` counts elements from the first to the last, gaps included.
    """

    name: str
    role: Role
    address: int
    width: int
    length: int
    shape: Sequence[int]
    strides: Sequence[int]


class _Tensor(ctypes.Structure):
    """Mirrors `tensor` in `c/launch.h`."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("data", ctypes.c_void_p),
        *((name, ctypes.c_int64) for name in ("role", "width", "length", "rank")),
        ("shape", _Integers),
        ("strides", _Integers),
    )


class LaunchRecord(ctypes.Structure):
    """Mirrors `launch` in `c/launch.h`: one kernel, its arguments, and room for a fault's message."""

    _fields_ = (
        ("kernel", ctypes.c_void_p),
        ("tiling", _Integers),
        ("tensors", ctypes.POINTER(_Tensor)),
        ("tensor_count", ctypes.c_int64),
        ("phases", ctypes.c_int64),
        ("cores", _Integers),
        ("fault", ctypes.c_char * 512),
    )

    def raise_fault(self, kernel_name: str) -> None:
        """Raise `DeviceFault` if the simulator reported one."""
        if self.fault:
            raise DeviceFault(f"{kernel_name}: {self.fault.decode(errors='replace')}")


def launch_record(
    kernel: ctypes.CDLL,
    tiling: Sequence[int],
    arguments: Sequence[Argument],
    cores: Sequence[int],
) -> LaunchRecord:
    """Build the record for one launch.

    `tiling` is the tiling data, and `cores` has a count for each phase.
    """
    tensors = [
        _Tensor(
            argument.name.encode(errors="replace"),
            argument.address,
            _ROLES.index(argument.role),
            argument.width,
            argument.length,
            len(argument.shape),
            int64_array(argument.shape),
            int64_array(argument.strides),
        )
        for argument in arguments
    ]
    entry = ctypes.cast(kernel.kernel, ctypes.c_void_p)
    table = (_Tensor * len(tensors))(*tensors)
    return LaunchRecord(entry, int64_array(tiling), table, len(tensors), len(cores), int64_array(cores))


class Simulator:
    """One run on a chip. Its kernels follow one another on one timeline, and their counters add up."""

    def __init__(self, library: Path, chip: Chip, tracer: Tracer | None = None) -> None:
        self._library = load_library(library)
        self._time_kernel = self._library.time_kernel
        self._time_kernel.restype = ctypes.c_int64
        figures = (getattr(chip, name) for name in _FIGURES)
        self._chip = _Chip(chip.name.encode(), " ".join(chip.bf16_ops).encode(), *figures)
        self._counters = _Counters()
        self._tracer = _TracerType(tracer) if tracer else None

    def launch(self, record: LaunchRecord) -> None:
        """Run a kernel, and add to the counters. A fault is left in the record, and not raised."""
        self._library.simulate(*map(ctypes.byref, (record, self._chip, self._counters)), self._tracer)

    def time(self, record: LaunchRecord, limit: int = 1 << 62) -> int:
        """Return a launch's cycles, without moving any data.

        Once the count passes `limit`, it stops and returns some number above the limit.
        """
        return int(self._time_kernel(ctypes.byref(record), ctypes.byref(self._chip), ctypes.c_int64(limit)))

    @property
    def stats(self) -> dict[str, int]:
        """The counters of all the launches so far."""
        return {name: getattr(self._counters, name) for name in COUNTERS}

    @property
    def forms(self) -> set[str]:
        """The features of the chip that some instruction has used, as `expect.uses` names them."""
        return {name for name in INSTRUCTION_FORMS if getattr(self._counters, name)}


@dataclass(frozen=True)
class SimulatorLauncher:
    """Implements `runtime.execute.Launcher` for a simulated chip."""

    chip: Chip
    binaries: Binaries

    def launch(self, plan: Plan, memory: RunMemory, trace: Trace | None, hook: LaunchHook | None) -> Launched:
        simulator = Simulator(self.binaries.runtime, self.chip, trace.add if trace else None)
        for launch in plan.launches:
            record = self.record(launch, memory.addresses(launch.name, dict(launch.arguments)))
            # Fill outputs with junk, so that an element that the kernel misses cannot keep a right value.
            for tensor in (tensor for tensor, role in launch.arguments if role != "input"):
                fill_with_junk(memory.span(launch.name, tensor))
            if trace:
                trace.kernel = launch.name
            with hook(launch) if hook else contextlib.nullcontext():
                simulator.launch(record)
                record.raise_fault(launch.name)
        return Launched(simulator.stats, frozenset(simulator.forms))

    def time(self, launches: Sequence[Launch]) -> list[int]:
        simulator = Simulator(self.binaries.runtime, self.chip)
        cycles = []
        for launch in launches:
            # Timing moves no data, so the tensors need no addresses.
            record = self.record(launch, [0] * len(launch.arguments))
            cycles.append(simulator.time(record))
            record.raise_fault(launch.name)
        return cycles

    def record(self, launch: Launch, addresses: Sequence[int]) -> LaunchRecord:
        """Describe a launch to the simulator, with its tensors at `addresses`."""
        arguments = [
            Argument(each.name, role, address, each.dtype.bytes, each.span, each.shape, each.strides)
            for (each, role), address in zip(launch.arguments, addresses, strict=True)
        ]
        kernel = load_kernel(self.binaries.kernels[launch.kernel])
        return launch_record(kernel, launch.tiling, arguments, launch.cores)
