"""A constant's elements: as bytes in a graph, and in its text as a list or the name of a side file."""

import hashlib
import warnings
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from kernels.ir.dtypes import BF16, DTYPES, DType
from kernels.ir.errors import GraphError

Array = NDArray[Any]

_MOST_PRINTED = 64


def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    return np.dtype(ml_dtypes.bfloat16 if dtype is BF16 else dtype.numpy_name)


def dtype_of_array(array: Array) -> DType:
    for dtype in DTYPES.values():
        if array.dtype == numpy_dtype(dtype):
            return dtype
    raise GraphError(f"an array of {array.dtype} has no dtype here; convert it to one of {' '.join(DTYPES)}")


def array_of(data: bytes, dtype: DType, shape: tuple[int, ...]) -> Array:
    """A read-only view."""
    return np.frombuffer(data, numpy_dtype(dtype)).reshape(shape)


def printed_numbers(data: bytes, dtype: DType) -> list[Any] | None:
    """The elements, if they are few and text can hold their very bits, as it cannot a NaN's."""
    if len(data) > _MOST_PRINTED * dtype.bytes:
        return None
    array = np.frombuffer(data, numpy_dtype(dtype))
    if not dtype.is_float:
        return list(array.tolist())
    with np.errstate(all="ignore"):
        numbers = [float(str(each)) for each in array.astype(numpy_dtype(dtype.wide))]
        exact = np.array(numbers, numpy_dtype(dtype)).tobytes() == data
    return numbers if exact and not any(np.isnan(numbers) & np.signbit(numbers)) else None


def side_file_name(data: bytes) -> str:
    return f"{hashlib.sha256(data).hexdigest()[:16]}.npy"


def write_side_file(folder: Path, data: bytes, dtype: DType) -> None:
    """It holds the elements flat, so that constants of equal bytes can share it."""
    np.save(
        folder / side_file_name(data),
        np.frombuffer(data, f"u{dtype.bytes}" if dtype is BF16 else numpy_dtype(dtype)),
    )


def read_side_file(folder: Path, name: str, size: int) -> bytes:
    """`size` is in bytes. The declaration gives the dtype and the shape."""
    try:
        path = (folder / name).resolve()
    except (OSError, ValueError, RuntimeError):
        raise GraphError(f"cannot read the side file {name!r}: no file can have that path") from None
    if not path.is_relative_to(folder.resolve()):
        raise GraphError(f"the side file {name} lies outside the graph's folder")
    try:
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
