"""INT31, a fixed-point type that is only ever read."""

import numpy as np

from kernels.ir.constants import Array

NAME = "DTYPE_INT31"
POSITIONS = range(-1024, 993)


def joined(planes: Array, position: int) -> Array:
    """The numbers that a plane of high parts and a plane of low parts stand for, exactly, in f64."""
    high, low = planes.astype(np.float64).reshape(2, planes.size // 2)
    return np.asarray(np.ldexp(high * (1 << 15) + low, position))
