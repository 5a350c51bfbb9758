"""Tensors as the device sees them: flat spans of GM, which start out as junk."""

import ctypes
from collections.abc import Callable, Iterable

import numpy as np

from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.errors import DeviceFault, KernelsError
from kernels.runtime.plan import PlannedTensor
from kernels.runtime.planner import ALIGNMENT

_JUNK = 0xA5


def raw(name: str, size: int, make: Callable[..., Array] = np.empty) -> Array:
    """It starts on a cache line, so that no vector of a dense tensor straddles two."""
    try:
        block = make(size + ALIGNMENT, np.uint8)
    except (MemoryError, ValueError):
        raise KernelsError(f"'{name}' needs {size} bytes, more than this machine can give") from None
    return block[-block.ctypes.data % ALIGNMENT :][:size]


def address_of(array: Array) -> int:
    """It is an array's first field, by NumPy's C interface. `array.ctypes` takes several times as long."""
    return ctypes.c_int64.from_address(id(array) + object.__basicsize__).value


def span_at(address: int, tensor: PlannedTensor) -> Array:
    """A view of memory that someone else keeps alive."""
    return np.frombuffer(
        memoryview((ctypes.c_uint8 * tensor.bytes).from_address(address)), numpy_dtype(tensor.dtype)
    )


def junked(span: Array) -> Array:
    span.view(np.uint8).fill(_JUNK)
    return span


def allocate(tensor: PlannedTensor) -> Array:
    return junked(raw(tensor.name, tensor.bytes).view(numpy_dtype(tensor.dtype)))


def pack_weights(tensors: Iterable[PlannedTensor], size: int) -> Array:
    region = raw("the weights", size)
    for tensor in tensors:
        region[tensor.offset : tensor.offset + tensor.bytes] = np.frombuffer(tensor.data, np.uint8)
    return region


def elements(tensor: PlannedTensor, span: Array) -> Array:
    """The tensor's own elements, as a view of its span."""
    strides = [stride * span.itemsize for stride in tensor.strides]
    return np.ndarray(tensor.shape, span.dtype, span.view(np.uint8).data, strides=strides)


def place(tensor: PlannedTensor, array: Array, span: Array | None = None) -> Array:
    """Puts the array in `span`. With none, a dense array is used where it lies."""
    if span is None and tensor.is_dense:
        return np.require(array, requirements=("C", "A")).reshape(-1)
    span = allocate(tensor) if span is None else span if tensor.is_dense else junked(span)
    elements(tensor, span)[...] = array
    return span


def as_placed(tensor: PlannedTensor, array: Array) -> Array:
    """The array as a kernel will see it. That differs only if the strides make elements overlap."""
    return array if tensor.is_dense else elements(tensor, place(tensor, array)).copy()


def require_gaps_untouched(tensor: PlannedTensor, span: Array) -> None:
    if tensor.is_dense:
        return
    junk = place(tensor, elements(tensor, span))
    if (touched := np.flatnonzero(junk.view(np.uint8) != span.view(np.uint8))).size:
        offset = touched[0] // span.itemsize
        raise DeviceFault(
            f"offset {offset} of '{tensor.name}' was written, but is a gap between its elements"
        )
