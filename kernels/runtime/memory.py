"""Allocates tensors as the device sees them: flat spans of bytes, with gaps where the strides leave some.

New memory is filled with a junk pattern, so that an element which is never written, or a gap which is, shows.
"""

import ctypes
from collections.abc import Callable, Iterable

import numpy as np

from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.errors import DeviceFault, KernelsError
from kernels.runtime.memory_plan import ALIGNMENT
from kernels.runtime.plan import PlannedTensor

_JUNK = 0xA5


def allocate_bytes(name: str, size: int, make: Callable[..., Array] = np.empty) -> Array:
    """Allocate `size` bytes for the tensor `name`.

    They start on a cache line, so that no vector of a dense tensor straddles two.
    """
    try:
        block = make(size + ALIGNMENT, np.uint8)
    except (MemoryError, ValueError):
        raise KernelsError(f"'{name}' needs {size} bytes, more than this machine can give") from None
    return block[-block.ctypes.data % ALIGNMENT :][:size]


def span_at(address: int, tensor: PlannedTensor) -> Array:
    """Return a flat view of the tensor at `address`. The caller keeps that memory alive."""
    return np.frombuffer(
        memoryview((ctypes.c_uint8 * tensor.bytes).from_address(address)), numpy_dtype(tensor.dtype)
    )


def fill_with_junk(span: Array) -> Array:
    """Fill a span with the junk pattern, and return it."""
    span.view(np.uint8).fill(_JUNK)
    return span


def allocate(tensor: PlannedTensor) -> Array:
    """Return a new span for a tensor, filled with junk."""
    return fill_with_junk(allocate_bytes(tensor.name, tensor.bytes).view(numpy_dtype(tensor.dtype)))


def pack_weights(tensors: Iterable[PlannedTensor], size: int) -> Array:
    """Return the `weights` region, with each constant's data at its offset."""
    region = allocate_bytes("the weights", size)
    for tensor in tensors:
        region[tensor.offset : tensor.offset + tensor.bytes] = np.frombuffer(tensor.data, np.uint8)
    return region


def elements(tensor: PlannedTensor, span: Array) -> Array:
    """Return the tensor's own elements, as a strided view of its span."""
    strides = [stride * span.itemsize for stride in tensor.strides]
    return np.ndarray(tensor.shape, span.dtype, span.view(np.uint8).data, strides=strides)


def place(tensor: PlannedTensor, array: Array, span: Array | None = None) -> Array:
    """Copy an array into `span`, or a new one, at the tensor's strides, and return the span.

    With no `span`, a dense array is used where it lies.
    """
    if span is None and tensor.is_dense:
        return np.require(array, requirements=("C", "A")).reshape(-1)
    span = allocate(tensor) if span is None else span if tensor.is_dense else fill_with_junk(span)
    elements(tensor, span)[...] = array
    return span


def as_placed(tensor: PlannedTensor, array: Array) -> Array:
    """Return the array as a kernel will see it. That differs only if the strides make elements overlap."""
    return array if tensor.is_dense else elements(tensor, place(tensor, array)).copy()


def require_gaps_untouched(tensor: PlannedTensor, span: Array) -> None:
    """Raise `DeviceFault` if a kernel wrote between the elements of a strided output."""
    if tensor.is_dense:
        return
    junk = place(tensor, elements(tensor, span))
    if (touched := np.flatnonzero(junk.view(np.uint8) != span.view(np.uint8))).size:
        offset = touched[0] // span.itemsize
        raise DeviceFault(
            f"offset {offset} of '{tensor.name}' was written, but is a gap between its elements"
        )
