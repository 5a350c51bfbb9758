"""Converts between NumPy's arrays and PyTorch's tensors."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from kernels.backends.external.buffers import Buffers
from kernels.ir.constants import Array, dtype_of_array, npy_dtype, numpy_dtype
from kernels.ir.dtypes import DTYPES, unsigned_like
from kernels.ir.errors import KernelsError, UnsupportedError

# PyTorch has 4-bit types only in name, or packed in pairs.
TORCH_DTYPES = {dtype: getattr(torch, dtype.numpy_name) for dtype in DTYPES.values() if dtype.bits > 4}
_DTYPES = {theirs: ours for ours, theirs in TORCH_DTYPES.items()}
_UNINITIALISED = (torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty)
_INITIALISED = (torch.zeros, torch.zeros_like, torch.full, torch.full_like, torch.Tensor.new_zeros)
# Each buffer takes a mapping, and a process may have only some 65,000.
_MAX_GUARDED = 256


def to_tensor(array: Array) -> torch.Tensor:
    """Return a tensor in the array's own memory, or in a copy if PyTorch cannot take that."""
    if not array.flags.writeable or min(array.strides, default=0) < 0:
        array = array.copy()
    if (dtype := dtype_of_array(array)) not in TORCH_DTYPES:
        raise UnsupportedError(f"PyTorch has no {dtype}")
    # By its bits, since PyTorch does not know ml_dtypes' types.
    return torch.from_numpy(array.view(npy_dtype(dtype))).view(TORCH_DTYPES[dtype])


def to_array(tensor: torch.Tensor) -> Array:
    """Return an array in the tensor's own memory, or in a copy if that is not the CPU's."""
    if (dtype := _DTYPES.get(tensor.dtype)) is None or npy_dtype(dtype) == numpy_dtype(dtype):
        return tensor.numpy(force=True)  # type: ignore[no-any-return]
    array: Array = tensor.detach().view(TORCH_DTYPES[unsigned_like(dtype)]).numpy(force=True)
    return array.view(numpy_dtype(dtype))


class TorchArrays:
    """Implements `python_function.ArrayLibrary` for tensors on one device."""

    def __init__(self, device: str) -> None:
        try:
            self._device = torch.zeros(1).to(device).device
        except Exception as error:
            reason = str(error).partition("\n")[0]
            raise KernelsError(f"PyTorch cannot use the device '{device}': {reason}") from None

    def from_numpy(self, array: Array) -> Any:
        return to_tensor(array).to(self._device)

    def to_numpy(self, value: Any) -> Any:
        return to_array(value) if isinstance(value, torch.Tensor) else value

    def allocating_in(self, buffers: Buffers) -> contextlib.AbstractContextManager[object]:
        return _GuardedAllocation(buffers) if self._device.type == "cpu" else contextlib.nullcontext()


class _GuardedAllocation(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Moves each tensor from `torch.empty` and the like, such as a Triton kernel's output, into a buffer."""

    def __init__(self, buffers: Buffers) -> None:
        super().__init__()
        self._buffers = buffers

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        made = function(*args, **(kwargs or {}))
        if torch.compiler.is_compiling() or function not in (*_UNINITIALISED, *_INITIALISED):
            return made
        # One of no elements is there to be resized, which a guarded one cannot be.
        is_plain = (
            type(made) is torch.Tensor and made.is_cpu and made.layout == torch.strided and made.numel()
        )
        is_wanted = is_plain and made.dtype in _DTYPES and not made.requires_grad
        if not is_wanted or "out" in (kwargs or {}) or len(self._buffers.all) > _MAX_GUARDED:
            return made
        strides = [stride * made.itemsize for stride in made.stride()]
        guarded = to_tensor(
            self._buffers.allocate("", numpy_dtype(_DTYPES[made.dtype]), made.shape, strides).array
        )
        return guarded.copy_(made) if function in _INITIALISED else guarded
