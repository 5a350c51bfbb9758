"""The case format's element types, and the encoding of a tensor's values as `value_*` entries.

A tensor repeats one of these keys for each stored number:

    value_h                   the bits, as a quoted hex string
    value_f                   a decimal number
    value_i, value_l          a signed integer of 32 or 64 bits
    value_ui, value_ul        an unsigned integer of 32 or 64 bits

For a float tensor, an entry under an integer key holds the float's bits. A complex element is two numbers,
the real part first. INT31 is a fixed-point type that is only ever read: see `decode_int31`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kernels.ir import dtypes
from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.dtypes import DType

_CHUNK_SIZE = 1 << 14

INT31 = "DTYPE_INT31"
# The scaling exponents that are accepted. At each of them, an f64 holds every INT31 value exactly.
INT31_POSITIONS = range(-1024, 993)


@dataclass(frozen=True)
class ElementType:
    """One of the format's dtypes, each element of which is stored as `parts` numbers of `dtype`.

    `key` is the `value_*` key that the writer lists them under, unless it writes hex.
    """

    name: str
    dtype: DType
    key: str
    parts: int = 1

    @property
    def is_complex(self) -> bool:
        return "COMPLEX" in self.name

    @property
    def bytes(self) -> int:
        return self.parts * self.dtype.bytes


ELEMENT_TYPES = {
    element.name: element
    for element in (
        ElementType("DTYPE_HALF", dtypes.F16, "value_f"),
        ElementType("DTYPE_FLOAT", dtypes.F32, "value_f"),
        ElementType("DTYPE_DOUBLE", dtypes.F64, "value_f"),
        ElementType("DTYPE_BFLOAT16", dtypes.BF16, "value_ui"),
        ElementType("DTYPE_COMPLEX_HALF", dtypes.F16, "value_f", 2),
        ElementType("DTYPE_COMPLEX_FLOAT", dtypes.F32, "value_f", 2),
        ElementType("DTYPE_BOOL", dtypes.BOOL, "value_i"),
        ElementType("DTYPE_INT8", dtypes.I8, "value_i"),
        ElementType("DTYPE_INT16", dtypes.I16, "value_i"),
        ElementType("DTYPE_INT32", dtypes.I32, "value_i"),
        ElementType("DTYPE_INT64", dtypes.I64, "value_l"),
        ElementType("DTYPE_UINT8", dtypes.U8, "value_ui"),
        ElementType("DTYPE_UINT16", dtypes.U16, "value_ui"),
        ElementType("DTYPE_UINT32", dtypes.U32, "value_ui"),
        ElementType("DTYPE_UINT64", dtypes.U64, "value_ul"),
        ElementType("DTYPE_INT31", dtypes.I16, "value_i", 2),
        # These five are our own additions to the format. An element takes a whole byte in a side file.
        ElementType("DTYPE_FLOAT8_E4M3FN", dtypes.F8E4M3, "value_ui"),
        ElementType("DTYPE_FLOAT8_E5M2", dtypes.F8E5M2, "value_ui"),
        ElementType("DTYPE_FLOAT4_E2M1", dtypes.F4E2M1, "value_ui"),
        ElementType("DTYPE_INT4", dtypes.I4, "value_i"),
        ElementType("DTYPE_UINT4", dtypes.U4, "value_ui"),
    )
}


def element_type_for(array: Array) -> ElementType:
    """Return the element type for an array, or raise `ValueError` if the format has none."""
    if array.dtype == np.complex64:
        return ELEMENT_TYPES["DTYPE_COMPLEX_FLOAT"]
    for element in ELEMENT_TYPES.values():
        if element.parts == 1 and array.dtype == numpy_dtype(element.dtype):
            return element
    raise ValueError(f"the format has no dtype for an array of {array.dtype}")


def decode_values(key: str, numbers: Array, dtype: DType) -> Array:
    """Convert the numbers that were listed under `key` to `dtype`.

    If some do not fit, raise `ValueError` with the first of them as its argument.
    """
    if key == "value_f" and dtype.is_float:
        with np.errstate(all="ignore"):
            return numbers.astype(numpy_dtype(dtype))
    as_bits = dtype.is_float or key == "value_h"
    # Writers that have only signed fields put an unsigned number's bits in them.
    signed = as_bits or (dtype.kind != "signed" and key in ("value_i", "value_l"))
    low = -(1 << dtype.bits - 1) if signed else dtype.lowest
    high = (1 << dtype.bits) - 1 if as_bits or dtype.kind == "bool" else dtype.highest
    fits = (numbers >= low) & (numbers <= high)
    if key == "value_f":
        fits &= (numbers == np.floor(numbers)) & (numbers < float(high + 1))
    if not fits.all():
        raise ValueError(numbers[~fits][0])
    if dtype.is_float:
        return numbers.astype(f"u{dtype.bytes}").view(numpy_dtype(dtype))
    return numbers.astype(numpy_dtype(dtype))


def format_values(numbers: Array, element: ElementType, as_hex: bool) -> Iterator[str]:
    """Yield the `value_*` lines for a flat array of `element.dtype`, many lines in each string.

    `as_hex` writes floats as their bits, which preserves the payloads of NaNs.
    """
    dtype = element.dtype
    key = "value_h" if as_hex and dtype.is_float else element.key
    for start in range(0, numbers.size, _CHUNK_SIZE):
        chunk = numbers[start : start + _CHUNK_SIZE]
        bits = chunk.view(f"u{dtype.bytes}")
        if key == "value_h":
            words = [f'"{each:0{2 * dtype.bytes}x}"' for each in bits.tolist()]
        elif key == "value_f":
            words = _decimals(chunk.astype(numpy_dtype(dtype.wide)))
        else:
            words = list(map(str, (chunk if dtype.is_integer else bits).tolist()))
        yield f"  {key}: " + f"\n  {key}: ".join(words) + "\n"


def _decimals(floats: Array) -> list[str]:
    """Return a short decimal for each float, which reads back as the same number."""
    words = list(map(repr, floats.tolist()) if floats.itemsize == 8 else map(str, floats))
    # The shortest digits of an f32 can round to its neighbour on the way back through f64.
    back = np.array(list(map(float, words))).astype(floats.dtype)
    for index in np.flatnonzero(back != floats):
        number = float(floats[index])
        words[index] = "-nan" if number != number and np.signbit(floats[index]) else repr(number)
    return words


def decode_int31(planes: Array, position: int) -> Array:
    """Return the exact values of an INT31 tensor, in f64.

    `planes` holds all the high halves and then all the low halves, as i16. An element's value is (high *
    2**15 + low) * 2**position.
    """
    high, low = planes.astype(np.float64).reshape(2, planes.size // 2)
    return np.asarray(np.ldexp(high * (1 << 15) + low, position))
