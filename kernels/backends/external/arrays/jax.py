"""Converts between NumPy's arrays and JAX's."""

import contextlib
from typing import Any

import jax
import numpy as np

from kernels.backends.external.buffers import Buffers
from kernels.ir.constants import Array
from kernels.ir.errors import KernelsError


class JaxArrays:
    """Implements `python_function.ArrayLibrary`. `device` is written as in `cpu` or `gpu:1`."""

    def __init__(self, device: str | None, has_64_bits: bool) -> None:
        # Without this JAX cuts such arrays to 32 bits. With it, the function's own constants are wider.
        if has_64_bits:
            jax.config.update("jax_enable_x64", True)
        platform, _, number = (device or "cpu").partition(":")
        try:
            self._device = jax.devices(platform)[int(number or 0)]
        except (RuntimeError, ValueError, IndexError) as error:
            raise KernelsError(f"JAX cannot use the device '{device}': {error}") from None

    def from_numpy(self, array: Array) -> Any:
        return jax.device_put(array.copy(), self._device)

    def to_numpy(self, value: Any) -> Any:
        return np.asarray(value) if isinstance(value, jax.Array) else value

    def allocating_in(self, buffers: Buffers) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()
