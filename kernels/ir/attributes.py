"""Validates the attribute values that users write, and converts them to normal form.

Each function takes a value as it came from the text form, the Builder or an ONNX node. It returns the
converted value or raises `GraphError`. A `name` argument is what the error message calls the value.
`shapes.py` describes the normal form.
"""

from typing import Any

from kernels.ir.dtypes import DTYPES, DType, Number
from kernels.ir.errors import GraphError, suggestion_or_list
from kernels.ir.graph import MAX_RANK, Literal
from kernels.ir.sizes import Shape, Size, shape_text

# Sizes and offsets are 64-bit in generated code. This leaves room to multiply them by an element's size.
MAX_SIZE = 1 << 56


def to_dtype(value: object) -> DType:
    """Convert a `DType` or its name, such as "f32", to a `DType`."""
    if isinstance(value, DType):
        return value
    if isinstance(value, str) and value in DTYPES:
        return DTYPES[value]
    hint = suggestion_or_list(value, DTYPES, "dtypes")
    raise GraphError(f"'{value}' is not a dtype.{hint}")


def to_literal(number: object, dtype: DType) -> Literal:
    """Convert a number to a literal of `dtype`.

    For an integer or bool dtype, the number must fit exactly. For a float dtype, it is not yet rounded.
    """
    value = to_number("a literal", number)
    if dtype.is_float:
        if isinstance(value, int) and abs(value) >= 1 << 1024:
            raise GraphError(f"a literal is too large for {dtype}; write inf if that is meant")
        # Converting a larger integer to a float would round it here, and then again to its dtype.
        return Literal(value if abs(value) > 1 << 53 else float(value), dtype)
    if not (dtype.lowest <= value <= dtype.highest and value == int(value)):
        raise GraphError(
            f"the literal {value} does not fit {dtype}; cast the other operand to a type that holds it"
        )
    return Literal(int(value) if dtype.is_integer else bool(value), dtype)


def to_number(name: str, value: object) -> Number:
    """Return `value` if it is a bool, an int or a float."""
    if not isinstance(value, bool | int | float):
        raise GraphError(f"{name} must be a number, not {value!r}")
    return value


def to_integer(name: str, value: object, min_value: int = -MAX_SIZE) -> int:
    """Return `value` if it is an int, not a bool, between `min_value` and `MAX_SIZE`."""
    if isinstance(value, bool) or not isinstance(value, int):
        raise GraphError(f"{name} must be a whole number, not {value!r}")
    if not min_value <= value <= MAX_SIZE:
        limit = f"at least {min_value}" if value < min_value else "smaller"
        raise GraphError(f"{name} must be {limit}, but is {value}")
    return value


def to_bool(name: str, value: object) -> bool:
    """Return `value` if it is True or False."""
    if not isinstance(value, bool):
        raise GraphError(f"{name} must be True or False, not {value!r}")
    return value


def to_choice(name: str, value: object, *choices: str) -> str:
    """Return `value` if it is one of some words."""
    if not isinstance(value, str) or value not in choices:
        listed = " or ".join(f'"{choice}"' for choice in choices)
        raise GraphError(f"{name} must be {listed}, not {value!r}")
    return value


def to_tuple(name: str, value: object, length: int | None = None) -> tuple[Any, ...]:
    """Convert a list or a tuple to a tuple, and check its `length` if one is given."""
    if not isinstance(value, list | tuple) or length not in (None, len(value)):
        raise GraphError(f"{name} must be a list{'' if length is None else f' of {length}'}, not {value!r}")
    return tuple(value)


def normalise_axis(value: object, rank: int) -> int:
    """Return an axis as a number from 0 to `rank` - 1. A negative axis counts from the end."""
    axis = to_integer("axis", value)
    if not -rank <= axis < rank:
        raise GraphError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def normalise_axes(value: object, rank: int) -> tuple[int, ...]:
    """Return distinct axes as a sorted tuple, given one axis, a list of axes, or None for all."""
    if value is None:
        return tuple(range(rank))
    axes = sorted(
        normalise_axis(axis, rank) for axis in (value if isinstance(value, list | tuple) else [value])
    )
    if len(set(axes)) != len(axes):
        raise GraphError(f"axis {value} names an axis twice")
    return tuple(axes)


def to_size(value: object, min_value: int = 0) -> Size:
    """Convert an int or a `Size` to a `Size`. Only a constant is checked against `min_value`."""
    if isinstance(value, Size) and value.constant is None:
        return value
    return Size.of(to_integer("a size", value.constant if isinstance(value, Size) else value, min_value))


def check_rank(rank: int) -> None:
    """Check that a tensor has at most `MAX_RANK` axes."""
    if rank > MAX_RANK:
        raise GraphError(f"rank {rank} is past the limit of {MAX_RANK}")


def to_shape(value: object, min_value: int = 0) -> Shape:
    """Convert a list of ints and sizes to a shape."""
    check_rank(len(to_tuple("shape", value)))
    return tuple(to_size(size, min_value) for size in to_tuple("shape", value))


def to_static_shape(shape: Shape, subject: str) -> tuple[int, ...]:
    """Return a shape as plain ints, or raise an error about `subject` if the shape has a symbol."""
    extents = tuple(size.constant for size in shape if size.constant is not None)
    if len(extents) != len(shape):
        raise GraphError(f"{subject} needs fixed sizes, not {shape_text(shape)}")
    return extents


def to_integers(name: str, value: object, min_value: int, count: int) -> tuple[int, ...]:
    """Return `count` integers, given a list of that length or one integer to repeat."""
    entries = to_tuple(name, value, count) if isinstance(value, list | tuple) else (value,) * count
    return tuple(to_integer(name, entry, min_value) for entry in entries)


def normalise_padding(name: str, value: object, rank: int) -> tuple[tuple[int, ...], ...]:
    """Return a (before, after) pair of widths for each axis.

    `value` is one number for all axes, or a list with a number or a pair for each axis.
    """
    entries = to_tuple(name, value, rank) if isinstance(value, list | tuple) else (value,) * rank
    return tuple(to_integers(name, entry, 0, 2) for entry in entries)


def to_float(name: str, value: object) -> float:
    """Convert a number to a float."""
    return float(to_literal(to_number(name, value), DTYPES["f64"]).number)


def normalise_subscript(value: object, rank: int) -> tuple[Any, ...]:
    """Return the entries of a subscript, with `...` and any omitted axes expanded to full slices.

    An entry is an int, a (start, stop, step) triple, or None for a new axis.
    """
    entries = list(to_tuple("index", value))
    spare = rank - sum(entry is not None and entry is not Ellipsis for entry in entries)
    if spare < 0 or entries.count(Ellipsis) > 1:
        raise GraphError(f"too many subscripts for rank {rank}")
    position = entries.index(Ellipsis) if Ellipsis in entries else len(entries)
    entries[position : position + 1] = [(None, None, 1)] * spare
    return tuple(map(_subscript_entry, entries))


def _subscript_entry(entry: object) -> object:
    if not isinstance(entry, tuple):
        return None if entry is None else to_integer("a subscript", entry)
    start, stop, step = to_tuple("a slice", entry, 3)
    if step is not None and to_integer("a slice's step", step) == 0:
        raise GraphError("a slice's step cannot be 0")
    return _slice_bound(start), _slice_bound(stop), step or 1


def _slice_bound(bound: object) -> int | Size | None:
    """Return a slice's start or stop as None, an int, or a `Size` that has a symbol."""
    if isinstance(bound, Size):
        return bound if bound.constant is None else _slice_bound(bound.constant)
    return None if bound is None else to_integer("a slice's bound", bound)
