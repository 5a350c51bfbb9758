"""Loads compiled kernels, and describes one launch to the simulator in the structures of `launch.h`."""

import ctypes
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from kernels.ir.errors import DeviceFault, KernelsError

Role = Literal["input", "output", "workspace"]
_ROLES = ("input", "output", "workspace")
_Integers = ctypes.POINTER(ctypes.c_int64)


@dataclass(frozen=True)
class Argument:
    """A tensor as a kernel gets it. `length` counts the elements of its whole span."""

    name: str
    role: Role
    address: int
    width: int
    length: int
    shape: Sequence[int]
    strides: Sequence[int]


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("data", ctypes.c_void_p),
        *((name, ctypes.c_int64) for name in ("role", "width", "length", "rank")),
        ("shape", _Integers),
        ("strides", _Integers),
    )


class LaunchRecord(ctypes.Structure):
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
        if self.fault:
            raise DeviceFault(f"{kernel_name}: {self.fault.decode(errors='replace')}")


def load_library(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path.absolute()))
    except OSError as error:
        raise KernelsError(f"cannot load what the C compiler built: {error}") from None


def load_kernel(path: Path) -> ctypes.CDLL:
    """Linking against the maths library costs more than a kernel's code, so it is joined here."""
    if sys.platform == "linux" and not hasattr(ctypes.pythonapi, "lgammaf"):
        ctypes.CDLL("libm.so.6", mode=ctypes.RTLD_GLOBAL)
    return load_library(path)


def launch_record(
    kernel: ctypes.CDLL,
    tiling: Sequence[int],
    arguments: Sequence[Argument],
    cores: Sequence[int],
) -> LaunchRecord:
    tensors = [
        _Tensor(
            argument.name.encode(errors="replace"),
            argument.address,
            _ROLES.index(argument.role),
            argument.width,
            argument.length,
            len(argument.shape),
            integers(argument.shape),
            integers(argument.strides),
        )
        for argument in arguments
    ]
    entry = ctypes.cast(kernel.kernel, ctypes.c_void_p)
    table = (_Tensor * len(tensors))(*tensors)
    return LaunchRecord(entry, integers(tiling), table, len(tensors), len(cores), integers(cores))


def integers(values: Sequence[int]) -> Any:
    return (ctypes.c_int64 * len(values))(*values)
