"""Tensors as the device sees them: flat spans of GM, which start out as junk."""

import numpy as np

from kernels.ir.binding import Array, numpy_dtype
from kernels.ir.errors import DeviceFault, KernelsError
from kernels.runtime.plan import PlannedTensor

_JUNK = 0xA5


def allocate(tensor: PlannedTensor) -> Array:
    if tensor.data is not None:
        return np.array(tensor.data, numpy_dtype(tensor.dtype))
    size = tensor.span * tensor.dtype.bytes
    try:
        return np.full(size, _JUNK, np.uint8).view(numpy_dtype(tensor.dtype))
    except MemoryError:
        raise KernelsError(f"'{tensor.name}' needs {size} bytes, more than this machine can give") from None


def elements(tensor: PlannedTensor, memory: Array) -> Array:
    """The tensor's own elements, as a view of its span."""
    strides = [stride * memory.itemsize for stride in tensor.strides]
    return np.ndarray(tensor.shape, memory.dtype, memory.view(np.uint8).data, strides=strides)


def place(tensor: PlannedTensor, array: Array) -> Array:
    """A span that holds the array. A dense one is used where it lies, as no kernel may write an input."""
    if _is_dense(tensor):
        return np.require(array, requirements=("C", "A")).reshape(-1)
    memory = allocate(tensor)
    elements(tensor, memory)[...] = array
    return memory


def as_placed(tensor: PlannedTensor, array: Array) -> Array:
    """The array as a kernel will see it. That differs only if the strides make elements overlap."""
    return array if _is_dense(tensor) else elements(tensor, place(tensor, array)).copy()


def collect(tensor: PlannedTensor, memory: Array) -> Array:
    """An output as a dense array. Its gaps must still hold junk."""
    if _is_dense(tensor):
        return memory.reshape(tensor.shape)
    result, junk = elements(tensor, memory).copy(), allocate(tensor)
    elements(tensor, junk)[...] = result
    if (touched := np.flatnonzero(junk.view(np.uint8) != memory.view(np.uint8))).size:
        offset = touched[0] // memory.itemsize
        raise DeviceFault(
            f"offset {offset} of '{tensor.name}' was written, but is a gap between its elements"
        )
    return result


def _is_dense(tensor: PlannedTensor) -> bool:
    reach = 1
    for extent, stride in zip(reversed(tensor.shape), reversed(tensor.strides), strict=True):
        if extent != 1 and stride != reach:
            return tensor.span == 0
        reach *= extent
    return True
