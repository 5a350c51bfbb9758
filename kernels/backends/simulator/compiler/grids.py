"""Quantities that are a number, or an array that broadcasts over a whole grid of tilings."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from kernels.ir.sizes import INTEGER_FUNCTIONS, Size

# A number, or a NumPy array that broadcasts over a grid of tilings, with one dimension for each symbol.
Grid = Any


def _floor_divide(dividend: Grid, divisor: Grid) -> Grid:
    if isinstance(dividend, np.ndarray) and isinstance(divisor, int) and divisor:
        return np.floor(dividend / divisor)
    return INTEGER_FUNCTIONS["//"](dividend, divisor)


_FUNCTIONS: Mapping[str, Any] = {"//": _floor_divide, "min": np.minimum, "max": np.maximum}


def greatest(values: Iterable[Grid]) -> Grid:
    """Return the elementwise maximum."""
    return functools.reduce(np.maximum, values)


def product(values: Iterable[Grid]) -> Grid:
    """Return the elementwise product, or 1 if there are no values."""
    factors = iter(values)
    return functools.reduce(np.multiply, factors, next(factors, 1))


class SizeValues(dict[Size, Grid]):
    """Evaluates symbolic sizes over a grid on first lookup, and caches the results."""

    def __init__(self, symbols: Mapping[str, Grid]) -> None:
        self._symbols = symbols

    def __missing__(self, size: Size) -> Grid:
        self[size] = value = size.evaluate(self._symbols, _FUNCTIONS)
        return value
