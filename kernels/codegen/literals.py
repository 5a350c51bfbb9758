"""Types, numbers and sizes, as C spells them."""

import functools
import math
from collections.abc import Iterable

from kernels.ir.dtypes import F32, F64, DType
from kernels.ir.graph import Number
from kernels.ir.rounding import rounded
from kernels.ir.sizes import Atom, Size

_SIZE_FUNCTIONS = {"//": "floor_divide", "min": "least", "max": "greatest"}


def c_type(dtype: DType) -> str:
    """How an element is stored. A 16-bit float is just its bits."""
    if dtype.kind == "bool":
        return "truth"
    if dtype in (F32, F64):
        return "float" if dtype is F32 else "double"
    return f"{'' if dtype.kind == 'signed' else 'u'}int{dtype.bits}_t"


def c_number(number: Number, dtype: DType) -> str:
    """A constant of the dtype, in the type that it is computed in."""
    if not dtype.is_float:
        value = int(number)
        if value == -(1 << 63):
            return "INT64_MIN"
        return f"{value}{'u' if value >= 1 << 63 else ''}"
    exact, suffix = rounded(number, dtype), "" if dtype is F64 else "f"
    if math.isfinite(exact):
        return repr(exact if dtype is F64 else float(f"{exact:.9g}")) + suffix
    sign = "-" if math.copysign(1, exact) < 0 else ""
    return f'{sign}__builtin_nan{suffix}("")' if math.isnan(exact) else f"{sign}__builtin_inf{suffix}()"


def c_symbol(symbol: str) -> str:
    """A graph's own sizes get a prefix, so that no name of a user's can clash with one of C's or ours."""
    if "." in symbol:
        return symbol.removeprefix("tiling.").replace(".", "_")
    return f"size_{symbol}" if symbol.isascii() else f"size{symbol.encode().hex()}"


@functools.lru_cache(maxsize=1024)
def c_size(size: Size) -> str:
    return size.spell(_c_atom)


def c_factor(size: Size) -> str:
    """The size, fit to be multiplied."""
    return f"({c_size(size)})" if len(size.terms) > 1 else c_size(size)


def c_list(items: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def _c_atom(atom: Atom) -> str:
    if not atom.function:
        return c_symbol(atom.text)
    left, right = atom.arguments
    if atom.function == "//" and left.never_negative and (right.constant or 0) > 0:
        return f"({c_factor(left)} / {right})"
    return f"{_SIZE_FUNCTIONS[atom.function]}({c_size(left)}, {c_size(right)})"
