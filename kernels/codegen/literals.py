"""Spells types, numbers and symbolic sizes in C."""

import functools
import math
from collections.abc import Iterable

from kernels.ir.dtypes import F32, F64, DType, Number, round_to_dtype
from kernels.ir.sizes import Atom, Size

# `toolchain/include/sizes.h` defines these.
_SIZE_FUNCTIONS = {"//": "floor_divide", "min": "least", "max": "greatest", "log": "ceil_log"}


def c_type(dtype: DType) -> str:
    """Return the C type that stores an element. A dtype that C lacks is stored as its bits."""
    if dtype.kind == "bool":
        return "truth"
    if dtype in (F32, F64):
        return "float" if dtype is F32 else "double"
    return f"{'' if dtype.kind == 'signed' and not dtype.is_storage else 'u'}int{8 * dtype.bytes}_t"


def c_number(number: Number, dtype: DType) -> str:
    """Return a C constant for a number, rounded to `dtype`, in the type that `dtype` is computed in."""
    if not dtype.is_float:
        value = int(number)
        # C has no literal for this value: it would negate a number that is too large.
        if value == -(1 << 63):
            return "INT64_MIN"
        return f"{value}{'u' if value >= 1 << 63 else ''}"
    exact, suffix = round_to_dtype(number, dtype), "" if dtype is F64 else "f"
    if math.isfinite(exact):
        # Nine significant digits identify any f32.
        return repr(exact if dtype is F64 else float(f"{exact:.9g}")) + suffix
    sign = "-" if math.copysign(1, exact) < 0 else ""
    return f'{sign}__builtin_nan{suffix}("")' if math.isnan(exact) else f"{sign}__builtin_inf{suffix}()"


def c_symbol(symbol: str) -> str:
    """Return the C variable for a symbol of the graph or of the tiling.

    A graph's sizes get a prefix, so that a user's name cannot clash with a keyword or a generated name.
    """
    if "." in symbol:
        return symbol.removeprefix("tiling.").replace(".", "_")
    return f"size_{symbol}" if symbol.isascii() else f"size{symbol.encode().hex()}"


@functools.lru_cache(maxsize=1024)
def c_size(size: Size) -> str:
    """Return a symbolic size as a C expression."""
    return size.to_text(_c_atom)


def c_factor(size: Size) -> str:
    """Return a symbolic size as a C expression, in parentheses if it is a sum."""
    return f"({c_size(size)})" if len(size.terms) > 1 else c_size(size)


def c_list(items: Iterable[object]) -> str:
    """Return a C initialiser list."""
    return "{" + ", ".join(map(str, items)) + "}"


def _c_atom(atom: Atom) -> str:
    if not atom.function:
        return c_symbol(atom.text)
    left, right = atom.arguments
    # C's division truncates, which is the floor only if neither side is negative.
    if atom.function == "//" and left.never_negative and (right.constant or 0) > 0:
        return f"({c_factor(left)} / {right})"
    return f"{_SIZE_FUNCTIONS[atom.function]}({c_size(left)}, {c_size(right)})"
