"""Quantities that are a number, or an array that broadcasts over a whole grid of tilings."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from kernels.ir.sizes import INTEGER_FUNCTIONS, Size

Grid = Any


def _floor_divide(dividend: Grid, divisor: Grid) -> Grid:
    if isinstance(dividend, np.ndarray) and isinstance(divisor, int) and divisor:
        return np.floor(dividend / divisor)
    return INTEGER_FUNCTIONS["//"](dividend, divisor)


_FUNCTIONS: Mapping[str, Any] = {"//": _floor_divide, "min": np.minimum, "max": np.maximum}


def greatest(values: Iterable[Grid]) -> Grid:
    return functools.reduce(np.maximum, values)


def product(values: Iterable[Grid]) -> Grid:
    factors = iter(values)
    return functools.reduce(np.multiply, factors, next(factors, 1))


class SizeValues(dict[Size, Grid]):
    """The value of any size, worked out once."""

    def __init__(self, symbols: Mapping[str, Grid]) -> None:
        self._symbols = symbols

    def __missing__(self, size: Size) -> Grid:
        self[size] = value = size.evaluate(self._symbols, _FUNCTIONS)
        return value
