"""Literals as the bits of their dtype."""

import math
import struct
from fractions import Fraction

from kernels.ir.dtypes import BF16, F16, F64, DType
from kernels.ir.graph import Number


def rounded(number: Number, dtype: DType) -> float:
    """The nearest value of a float dtype, ties to even."""
    if number == 0 or (isinstance(number, float) and not math.isfinite(number)):
        return float(number)
    largest_exponent = 1 << dtype.bits - dtype.precision - 1
    exponent = abs(number).bit_length() if isinstance(number, int) else math.frexp(number)[1]
    spacing = Fraction(2) ** (max(exponent, 3 - largest_exponent) - dtype.precision)
    size = round(abs(Fraction(number)) / spacing) * spacing
    return math.copysign(math.inf if size >= 1 << largest_exponent else float(size), -1 if number < 0 else 1)


def bits_of(number: Number, dtype: DType) -> int:
    if not dtype.is_float:
        return int(number) % (1 << dtype.bits)
    packed = struct.pack({F16: ">e", F64: ">d"}.get(dtype, ">f"), rounded(number, dtype))
    return int.from_bytes(packed[:2] if dtype is BF16 else packed)
