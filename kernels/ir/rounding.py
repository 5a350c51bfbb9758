"""Rounds a Python number to a dtype."""

import math
import struct
from fractions import Fraction

from kernels.ir.dtypes import BF16, F16, F64, DType
from kernels.ir.graph import Number


def rounded(number: Number, dtype: DType) -> float:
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


def bits_of(number: Number, dtype: DType) -> int:
    """Return the bit pattern of `number` in `dtype`, as an unsigned integer.

    A float is rounded to nearest, and an integer wraps.
    """
    if not dtype.is_float:
        return int(number) % (1 << dtype.bits)
    packed = struct.pack({F16: ">e", F64: ">d"}.get(dtype, ">f"), rounded(number, dtype))
    # A bf16 is the high half of an f32.
    return int.from_bytes(packed[:2] if dtype is BF16 else packed)
