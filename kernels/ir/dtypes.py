"""The element types of tensors, and the rounding of a Python number to one of them.

There is one `DType` object for each type, so dtypes are compared with `is`.

The 8-bit floats and the 4-bit types are *storage* dtypes: they can be moved, cast and multiplied as matrices,
but take no other arithmetic. A 4-bit element has a byte to itself, and lies in its low bits, as in ml_dtypes.
"""

from __future__ import annotations

import math
import struct
import sys
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

Kind = Literal["bool", "signed", "unsigned", "float"]

# The float literals that the text form writes as names.
NAMED_NUMBERS = {"inf": float("inf"), "nan": float("nan")}

# A scalar as Python holds it, before it is rounded to a dtype.
Number = bool | int | float


@dataclass(frozen=True, eq=False)
class DType:
    """An element type.

    `precision` is the number of bits in a float's significand, the implicit leading bit included. `largest`
    is its largest finite value, and `overflow` what a larger number is rounded to.
    """

    name: str
    kind: Kind
    bits: int
    numpy_name: str
    precision: int = 0
    largest: float = 0.0
    overflow: float = math.inf

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        # Dtypes compare by identity, so a copy or a pickle must give back the same object.
        # Returning a string tells pickle to look up the global of that name in this module.
        return self.name.upper()

    @property
    def bytes(self) -> int:
        return -(-self.bits // 8)

    @property
    def is_storage(self) -> bool:
        return self.bits < (16 if self.is_float else 8)

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_integer(self) -> bool:
        return self.kind in ("signed", "unsigned")

    @property
    def wide(self) -> DType:
        """The dtype that arithmetic is done in: at least f32 for a float, and 8 bits for an integer."""
        if self.is_float:
            return F32 if self.bits < 32 else self
        return {I4: I8, U4: U8}.get(self, self)

    @property
    def lowest(self) -> int | float:
        """The smallest value, which for a float is -inf."""
        if self.is_float:
            return float("-inf")
        return -(1 << (self.bits - 1)) if self.kind == "signed" else 0

    @property
    def highest(self) -> int | float:
        """The largest value, which for a float is inf."""
        if self.is_float:
            return float("inf")
        if self.kind == "bool":
            return 1
        value_bits = self.bits - 1 if self.kind == "signed" else self.bits
        return (1 << value_bits) - 1


BOOL = DType("bool", "bool", 8, "bool")
I8 = DType("i8", "signed", 8, "int8")
I16 = DType("i16", "signed", 16, "int16")
I32 = DType("i32", "signed", 32, "int32")
I64 = DType("i64", "signed", 64, "int64")
U8 = DType("u8", "unsigned", 8, "uint8")
U16 = DType("u16", "unsigned", 16, "uint16")
U32 = DType("u32", "unsigned", 32, "uint32")
U64 = DType("u64", "unsigned", 64, "uint64")
F16 = DType("f16", "float", 16, "float16", 11, 65504.0)
BF16 = DType("bf16", "float", 16, "bfloat16", 8, float.fromhex("0x1.fep127"))
F32 = DType("f32", "float", 32, "float32", 24, float.fromhex("0x1.fffffep127"))
F64 = DType("f64", "float", 64, "float64", 53, sys.float_info.max)
# The first has no infinity, and the third has no NaN either.
F8E4M3 = DType("f8e4m3", "float", 8, "float8_e4m3fn", 4, 448.0, overflow=math.nan)
F8E5M2 = DType("f8e5m2", "float", 8, "float8_e5m2", 3, 57344.0)
F4E2M1 = DType("f4e2m1", "float", 4, "float4_e2m1fn", 2, 6.0, overflow=6.0)
I4 = DType("i4", "signed", 4, "int4")
U4 = DType("u4", "unsigned", 4, "uint4")

_ARITHMETIC = (BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64)
DTYPES = {dtype.name: dtype for dtype in (*_ARITHMETIC, F8E4M3, F8E5M2, F4E2M1, I4, U4)}


def unsigned_like(dtype: DType) -> DType:
    """Return the unsigned dtype with as many bits."""
    return DTYPES[f"u{dtype.bits}"]


def round_to_dtype(number: Number, dtype: DType) -> float:
    """Return the value of a float dtype that is nearest to `number`, with ties to even.

    The arithmetic is exact, so the number is rounded only once, even if it is an integer that f64 cannot
    hold. A number that is too large becomes the dtype's `overflow`.
    """
    sign = math.copysign(1, number) if isinstance(number, float) else -1 if number < 0 else 1
    if number != number:
        # A dtype with no NaN gives a zero of the other sign, as ml_dtypes does.
        return -0.0 * sign if math.isfinite(dtype.overflow) else float(number)
    if abs(number) == math.inf:
        return math.copysign(dtype.overflow, sign)
    exponent = abs(number).bit_length() if isinstance(number, int) else math.frexp(number)[1]
    # The gap between neighbouring floats. It stops shrinking at the smallest normal number's exponent.
    spacing = Fraction(2) ** (max(exponent, _lowest_exponent(dtype)) - dtype.precision)
    size = round(abs(Fraction(number)) / spacing) * spacing
    return math.copysign(dtype.overflow if size > dtype.largest else float(size), sign)


def _lowest_exponent(dtype: DType) -> int:
    """Return the exponent of a float dtype's smallest normal number, as `math.frexp` counts it."""
    return 3 - (1 << (dtype.bits - dtype.precision - 1))


def to_bits(number: Number, dtype: DType) -> int:
    """Return the bit pattern of `number` in `dtype`, as an unsigned integer.

    A float is rounded to nearest, and an integer wraps.
    """
    if not dtype.is_float:
        return int(number) % (1 << dtype.bits)
    rounded = round_to_dtype(number, dtype)
    if dtype in (F8E4M3, F4E2M1):
        return _bits_without_infinity(rounded, dtype)
    # A bf16 is the high half of an f32, and an f8e5m2 that of an f16.
    packed = struct.pack({F16: ">e", F8E5M2: ">e", F64: ">d"}.get(dtype, ">f"), rounded)
    return int.from_bytes(packed[: dtype.bytes])


def _bits_without_infinity(value: float, dtype: DType) -> int:
    """Encode a value of a float dtype whose highest exponent holds numbers too. NaN is all ones."""
    sign, lowest = 1 << (dtype.bits - 1), _lowest_exponent(dtype)
    if math.isnan(value):
        size = sign - 1
    else:
        exponent = max(math.frexp(value)[1], lowest) if value else lowest
        # A normal number's leading bit carries into the exponent's field.
        size = ((exponent - lowest) << (dtype.precision - 1)) + int(
            math.ldexp(abs(value), dtype.precision - exponent)
        )
    return size | sign * (math.copysign(1, value) < 0)
