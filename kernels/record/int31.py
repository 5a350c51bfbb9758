"""Decodes the fixed-point type INT31."""

import numpy as np

from kernels.ir.constants import Array

INT31 = "DTYPE_INT31"
# The scaling exponents that are accepted. At each of them, an f64 holds every INT31 value exactly.
INT31_POSITIONS = range(-1024, 993)


def decode_int31(planes: Array, position: int) -> Array:
    """Return the exact values of an INT31 tensor, in f64.

    `planes` holds all the high halves and then all the low halves, as i16. An element's value is (high *
    2**15 + low) * 2**position.
    """
    high, low = planes.astype(np.float64).reshape(2, planes.size // 2)
    return np.asarray(np.ldexp(high * (1 << 15) + low, position))
