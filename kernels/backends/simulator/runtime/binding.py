"""Calls the simulator's library, and reads its counters."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernels.device.chip import Chip
from kernels.ir.errors import DeviceFault
from kernels.runtime.plan import Role
from kernels.toolchain.loader import int64_array, load_library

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
