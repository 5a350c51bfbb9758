"""The element types of tensors, and the rounding of a Python number to one of them.

There is one `DType` object for each type, so dtypes are compared with `is`.
"""

from __future__ import annotations

import math
import struct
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

    `precision` is the number of bits in a float's significand, the implicit leading bit included.
    """

    name: str
    kind: Kind
    bytes: int
    numpy_name: str
    precision: int = 0

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        # Dtypes compare by identity, so a copy or a pickle must give back the same object.
        # Returning a string tells pickle to look up the global of that name in this module.
        return self.name.upper()

    @property
    def bits(self) -> int:
        return 8 * self.bytes

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_integer(self) -> bool:
        return self.kind in ("signed", "unsigned")

    @property
    def wide(self) -> DType:
        """The dtype that arithmetic is done in: f32 for the 16-bit floats, and otherwise this dtype."""
        return F32 if self.is_float and self.bytes == 2 else self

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


BOOL = DType("bool", "bool", 1, "bool")
I8 = DType("i8", "signed", 1, "int8")
I16 = DType("i16", "signed", 2, "int16")
I32 = DType("i32", "signed", 4, "int32")
I64 = DType("i64", "signed", 8, "int64")
U8 = DType("u8", "unsigned", 1, "uint8")
U16 = DType("u16", "unsigned", 2, "uint16")
U32 = DType("u32", "unsigned", 4, "uint32")
U64 = DType("u64", "unsigned", 8, "uint64")
F16 = DType("f16", "float", 2, "float16", precision=11)
BF16 = DType("bf16", "float", 2, "bfloat16", precision=8)
F32 = DType("f32", "float", 4, "float32", precision=24)
F64 = DType("f64", "float", 8, "float64", precision=53)

DTYPES = {dtype.name: dtype for dtype in (BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64)}


def round_to_dtype(number: Number, dtype: DType) -> float:
    """Return the value of a float dtype that is nearest to `number`, with ties to even.

    The arithmetic is exact, so the number is rounded only once, even if it is an integer that f64 cannot
    hold. A number that overflows becomes an infinity.
    """
    if number == 0 or (isinstance(number, float) and not math.isfinite(number)):
        return float(number)
    largest_exponent = 1 << (dtype.bits - dtype.precision - 1)
    exponent = abs(number).bit_length() if isinstance(number, int) else math.frexp(number)[1]
    # The gap between neighbouring floats. It stops shrinking at the smallest normal number's exponent.
    spacing = Fraction(2) ** (max(exponent, 3 - largest_exponent) - dtype.precision)
    size = round(abs(Fraction(number)) / spacing) * spacing
    return math.copysign(math.inf if size >= 1 << largest_exponent else float(size), -1 if number < 0 else 1)


def to_bits(number: Number, dtype: DType) -> int:
    """Return the bit pattern of `number` in `dtype`, as an unsigned integer.

    A float is rounded to nearest, and an integer wraps.
    """
    if not dtype.is_float:
        return int(number) % (1 << dtype.bits)
    packed = struct.pack({F16: ">e", F64: ">d"}.get(dtype, ">f"), round_to_dtype(number, dtype))
    # A bf16 is the high half of an f32.
    return int.from_bytes(packed[:2] if dtype is BF16 else packed)
