"""The tensors that converters work with: values that a run computes, and those known during the import."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from kernels.ir.constants import Array, numpy_dtype, scalar_array
from kernels.ir.dtypes import DType, Number
from kernels.ir.forking import cached_property
from kernels.ir.graph import Value
from kernels.ir.sizes import Shape, Size


@dataclass(frozen=True, eq=False)
class KnownTensor:
    """A tensor whose elements are known during the import, as numbers or as symbolic sizes.

    If any element depends on a symbol, `array` is an object array with a `Size` for every element, and a
    boolean is 0 or 1. Known tensors compare by identity.
    """

    array: Array
    dtype: DType

    @staticmethod
    def of(elements: Any, dtype: DType) -> KnownTensor:
        """Make a known tensor from numbers or sizes. Sizes that are all constant become plain numbers."""
        array = np.asarray(elements)
        if array.dtype == object:
            sizes = [Size.of(each) for each in array.flat]
            if any(size.constant is None for size in sizes):
                return KnownTensor(np.array(sizes, object).reshape(array.shape), dtype)
            # Going through uint64 makes a constant that is out of range wrap, as it would in a kernel.
            array = np.array([size.constant % 2**64 for size in sizes], np.uint64).reshape(array.shape)  # type: ignore[operator]
        return KnownTensor(array.astype(numpy_dtype(dtype), copy=False), dtype)

    @staticmethod
    def scalar(number: Number, dtype: DType) -> KnownTensor:
        """Make a known tensor of no axes, rounding `number` once to `dtype`."""
        return KnownTensor(scalar_array(number, dtype), dtype)

    @cached_property
    def shape(self) -> Shape:
        return tuple(map(Size.of, self.array.shape))

    @property
    def is_symbolic(self) -> bool:
        """Whether any element depends on a symbol."""
        return bool(self.array.dtype == object)

    @property
    def sizes(self) -> list[Size]:
        """The elements as a flat list of sizes. The dtype must be an integer or bool."""
        return [each if isinstance(each, Size) else Size.of(int(each)) for each in self.array.flat]

    @property
    def number(self) -> Number | None:
        """The tensor's single element, or None if it is symbolic or there is not exactly one."""
        if self.array.size != 1 or self.is_symbolic:
            return None
        element = self.array.reshape(())
        return float(element) if self.dtype.is_float else element.item()


# What a converter works with: a value that a run computes, or a tensor that is already known.
Tensor = Value | KnownTensor
