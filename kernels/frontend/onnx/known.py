"""Tensors whose elements are known while a model is imported: as numbers, or as symbolic sizes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kernels.ir.binding import scalar_array
from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.dtypes import DType
from kernels.ir.graph import Number, Value
from kernels.ir.sizes import Shape, Size


@dataclass(frozen=True, eq=False)
class Known:
    """If any element has a symbol, `array` holds a `Size` for each. A truth is then 0 or 1."""

    array: Array
    dtype: DType

    @staticmethod
    def of(elements: Any, dtype: DType) -> Known:
        array = np.asarray(elements)
        if array.dtype == object:
            sizes = [Size.of(each) for each in array.flat]
            if any(size.constant is None for size in sizes):
                return Known(np.array(sizes, object).reshape(array.shape), dtype)
            array = np.array([size.constant % 2**64 for size in sizes], np.uint64).reshape(array.shape)  # type: ignore[operator]
        return Known(array.astype(numpy_dtype(dtype), copy=False), dtype)

    @staticmethod
    def scalar(number: Number, dtype: DType) -> Known:
        return Known(scalar_array(number, dtype), dtype)

    @cached_property
    def shape(self) -> Shape:
        return tuple(map(Size.of, self.array.shape))

    @property
    def is_symbolic(self) -> bool:
        return bool(self.array.dtype == object)

    @property
    def sizes(self) -> list[Size]:
        """The elements, flat. They must be integers or truths."""
        return [each if isinstance(each, Size) else Size.of(int(each)) for each in self.array.flat]

    @property
    def number(self) -> Number | None:
        """The only element, if there is just one and it is a number."""
        if self.array.size != 1 or self.is_symbolic:
            return None
        element = self.array.reshape(())
        return float(element) if self.dtype.is_float else element.item()


Tensor = Value | Known
