"""Writes a case file and its side files, in the format that `reader.py` describes.

With NAME for the operator's name, the files go in `gen_case/NAME/` under the `dir` setting:

    STEM.prototxt                           the case; STEM is NAME_DATE_TIME_MICROSECONDS_tidTHREAD
    STEM_dataI_input, STEM_dataI_output     the raw data of input or output number I

The case is saved before the call runs, so that a crash leaves a case that reproduces it. Every file is
written atomically, and a side file before the case that names it.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.sizes import span_of
from kernels.record.elements import Element, element_of
from kernels.record.tensors import ABSENT, dense_strides, strided
from kernels.record.words import quoted

# A sparse view of a large array is written dense, since its gaps would be nearly all of the file.
_SPARSEST, _SMALL_SPAN = 16, 4096
# Without quotes, INF, INFINITY and NAN would be read back as floats.
_ENUM = re.compile(r"(?!(?:INF|INFINITY|NAN)$)[A-Z][A-Z0-9_]*")


@dataclass(frozen=True)
class Layout:
    """A tensor as a case describes it: its name, element type, shape, and strides in elements."""

    id: str
    element: Element
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(cls, name: str, array: Array) -> Self:
        """Return the layout for an array.

        Its strides are kept, unless they are negative, not whole elements, or very sparse. Then it is dense.
        """
        strides = tuple(step // array.itemsize for step in array.strides)
        is_odd = any(step < 0 or step % array.itemsize for step in array.strides)
        is_thin = span_of(array.shape, strides) > max(_SPARSEST * array.size, _SMALL_SPAN)
        if array.flags.c_contiguous or is_odd or is_thin:
            strides = dense_strides(array.shape)
        # A real tensor must not have the id that marks an absent one.
        return cls(f"{name}_" if name == ABSENT else name, element_of(array), array.shape, strides)

    @property
    def count(self) -> int:
        """How many numbers the tensor stores, including gaps and both parts of complex elements."""
        return span_of(self.shape, self.strides) * self.element.parts

    def span(self, array: Array) -> Array:
        """Return the flat storage for an array in this layout.

        Gaps are filled with zeros: what really lies in them is not the call's data, and may be private.
        """
        flat = np.zeros(span_of(self.shape, self.strides), array.dtype)
        strided(flat, self.shape, self.strides)[...] = array
        return flat.view(numpy_dtype(self.element.dtype))

    def opening(self, role: str) -> str:
        """Return the text of the tensor's block up to its data. `role` is "input" or "output"."""
        lines = [f"dims: {extent}" for extent in self.shape]
        if self.strides != dense_strides(self.shape):
            lines += [f"dim_stride: {stride}" for stride in self.strides]
        shape = "".join(f"    {line}\n" for line in lines)
        labels = f"  layout: LAYOUT_ARRAY\n  dtype: {self.element.name}\n"
        return f"{role} {{\n  id: {quoted(self.id)}\n  shape {{\n{shape}  }}\n{labels}"


def field_lines(key: str, value: Any, indent: str = "") -> Iterator[str]:
    """Yield the lines of protobuf text for one key and its value.

    A sequence repeats the key, and a mapping is a nested block. A string in capitals is an enum's value, and
    is not quoted.
    """
    if not re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII):
        raise ValueError(f"{key!r} cannot be a key; use letters, digits and '_'")
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        yield f"{indent}{key} {{\n"
        for inner, each in value.items():
            yield from field_lines(inner, each, f"{indent}  ")
        yield f"{indent}}}\n"
    elif isinstance(value, str):
        yield f"{indent}{key}: {value if _ENUM.fullmatch(value) else quoted(value)}\n"
    elif isinstance(value, Sequence):
        for each in value:
            yield from field_lines(key, each, indent)
    elif isinstance(value, int | float):
        yield f"{indent}{key}: {str(value).lower()}\n"
    else:
        raise ValueError(f"'{key}' is a {type(value).__name__}; give numbers, text, lists or mappings")
