"""Integer ops on symbolic sizes."""

import operator
from collections.abc import Callable, Mapping

from kernels.ir.sizes import ONE, ZERO, Size, maximum, minimum


def is_positive(x: Size) -> Size:
    """Return a size that is 1 where `x` > 0, and otherwise 0."""
    return ZERO if (-x).never_negative else minimum(maximum(x, 0), 1)


def is_nonzero(x: Size) -> Size:
    """Return a size that is 1 where `x` != 0, and otherwise 0."""
    return is_positive(x) + is_positive(-x)


def _magnitude(x: Size) -> Size:
    return maximum(x, -x)


def _divide(a: Size, b: Size) -> Size:
    """Divide and round towards zero, as the IR's `div` does. `Size`'s own `//` rounds down."""
    if b.constant and (exact := a.divide_exactly(b)) is not None:
        return exact
    divisor = _magnitude(b)
    quotient = maximum(a, 0) // divisor - (ZERO if a.never_negative else maximum(-a, 0) // divisor)
    return quotient if b.never_negative else quotient * (is_positive(b) - is_positive(-b))


def _where(condition: Size, a: Size, b: Size) -> Size:
    return b + condition * (a - b)


# The elementwise IR ops that can be applied to sizes. By the number rules, a remainder by zero is zero.
SIZE_FUNCTIONS: Mapping[str, Callable[..., Size]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": _magnitude,
    "div": _divide,
    "remainder": lambda a, b: (a - a // b * b) * is_nonzero(b),
    "fmod": lambda a, b: (a - _divide(a, b) * b) * is_nonzero(b),
    "maximum": maximum,
    "minimum": minimum,
    "relu": lambda x: maximum(x, 0),
    "where": _where,
    "eq": lambda a, b: ONE - is_nonzero(a - b),
    "lt": lambda a, b: is_positive(b - a),
    "le": lambda a, b: is_positive(b - a + 1),
    "gt": lambda a, b: is_positive(a - b),
    "ge": lambda a, b: is_positive(a - b + 1),
    "logical_not": lambda x: ONE - x,
    "logical_and": operator.mul,
    "logical_or": maximum,
    "logical_xor": lambda a, b: is_nonzero(a - b),
}
