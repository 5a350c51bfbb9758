"""Converts the elements of constants between bytes, NumPy arrays, graph text and side files.

A graph holds a constant as bytes, in row-major order and the machine's byte order. The text form lists the
elements if there are at most 64 and decimals can reproduce their bits. Otherwise it names a side file:

    w: f32[2, 2] = [1.0, 0.0, 0.0, 1.0]
    big: f32[30, 30] = file("5f1d09c3a27be846.npy")

A side file is a NumPy `.npy` file, and has no version apart from that format's own.

- Its path is relative to the graph's directory, and must not lead out of it, even through a symbolic link.
- The writer names it by the first 16 hex digits of the SHA-256 of its elements, and stores them as a flat
  array, so that constants with equal bytes share a file. It stores a dtype that `.npy` lacks as unsigned
  bits.
- The reader accepts any name, shape and native-endian dtype. It uses only the bytes: the declaration in the
  text gives the dtype and the shape.
- A file that is missing, truncated or of the wrong size raises `GraphError`. The hash is not checked.
"""

import hashlib
import warnings
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from kernels.ir.dtypes import BF16, DTYPES, DType, Number, to_bits
from kernels.ir.errors import GraphError

Array = NDArray[Any]

_MAX_INLINE_ELEMENTS = 64


def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    """Return the NumPy dtype for one of ours. Those that NumPy lacks, such as bf16, come from `ml_dtypes`."""
    return np.dtype(getattr(ml_dtypes, dtype.numpy_name, dtype.numpy_name))


def npy_dtype(dtype: DType) -> np.dtype[Any]:
    """Return the dtype under which a `.npy` file holds one of ours: its bits, if the format lacks it."""
    return np.dtype(f"u{dtype.bytes}") if dtype is BF16 or dtype.is_storage else numpy_dtype(dtype)


def scalar_array(number: Number, dtype: DType) -> Array:
    """Return a 0-d array that holds `number`, rounded once to `dtype`."""
    return np.array(to_bits(number, dtype), f"u{dtype.bytes}").view(numpy_dtype(dtype))


def has_dtype(array: Array | np.generic, dtype: DType) -> bool:
    """Say whether an array's elements are of a dtype, in either byte order."""
    own = array.dtype
    return bool((own if own.isnative else own.newbyteorder("=")) == numpy_dtype(dtype))


def dtype_of_array(array: Array) -> DType:
    """Return our dtype for an array's elements, or raise `GraphError` if there is none."""
    for dtype in DTYPES.values():
        if has_dtype(array, dtype):
            return dtype
    raise GraphError(f"an array of {array.dtype} has no dtype here; convert it to one of {' '.join(DTYPES)}")


def array_from_bytes(data: bytes, dtype: DType, shape: tuple[int, ...]) -> Array:
    """Return a read-only array that views `data` without copying it."""
    return np.frombuffer(data, numpy_dtype(dtype)).reshape(shape)


def inline_elements(data: bytes, dtype: DType) -> list[Any] | None:
    """Return the numbers that the text form lists for a constant, or None if it needs a side file.

    It needs one if it is large, or if the text would lose bits, such as a NaN's sign or payload.
    """
    if len(data) > _MAX_INLINE_ELEMENTS * dtype.bytes:
        return None
    array = np.frombuffer(data, numpy_dtype(dtype))
    if not dtype.is_float:
        # A bool's byte may be neither 0 nor 1, and a 4-bit element's may have high bits set.
        return list(array.tolist()) if np.array(array.tolist(), array.dtype).tobytes() == data else None
    with np.errstate(all="ignore"):
        # Going through str gives the shortest digits for the dtype: 0.1 rather than 0.10000000149011612.
        numbers = [float(str(each)) for each in array.astype(numpy_dtype(dtype.wide))]
        exact = np.array(numbers, numpy_dtype(dtype)).tobytes() == data
    return numbers if exact and not any(np.isnan(numbers) & np.signbit(numbers)) else None


def side_file_name(data: bytes) -> str:
    """Return the name of a constant's side file, which is a hash of its bytes."""
    return f"{hashlib.sha256(data).hexdigest()[:16]}.npy"


def write_side_file(folder: Path, data: bytes, dtype: DType) -> None:
    """Write a constant's side file into `folder`."""
    np.save(folder / side_file_name(data), np.frombuffer(data, npy_dtype(dtype)))


def read_side_file(folder: Path, name: str, size: int) -> bytes:
    """Return the bytes of a side file's elements, and check that there are `size` bytes."""
    try:
        path = (folder / name).resolve()
    except (OSError, ValueError, RuntimeError):
        raise GraphError(f"cannot read the side file {name!r}: no file can have that path") from None
    if not path.is_relative_to(folder.resolve()):
        raise GraphError(f"the side file {name} lies outside the graph's directory")
    try:
        # Mapping the file lets its size be checked before any elements are read.
        with warnings.catch_warnings(action="ignore"):
            array = np.lib.format.open_memmap(path, "r")
    except Exception as error:  # NumPy reads the header as Python, so a damaged one can raise anything.
        reason = error.strerror if isinstance(error, OSError) else "it is not a whole .npy file"
        raise GraphError(
            f"cannot read the side file {name}: {reason}. A program's save() writes it"
        ) from None
    if array.nbytes != size or not array.dtype.isnative:
        raise GraphError(
            f"the side file {name} holds {array.nbytes} bytes of {array.dtype}, but {size} are declared"
        )
    return bytes(array.tobytes())
