"""Draws an input's data from a recipe: an entry under `data` in a case, such as `{uniform: [0, 9]}`.

A recipe has exactly one of the keys in `RECIPES`, and may add `unique` and `sorted`. docs/kernels/data.md
describes them. A `file` is in NumPy's .npy format, with the input's dtype and shape, in either byte order.
One that is missing, truncated or of another type raises `GraphError`, as any invalid recipe does.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from kernels.check.reference.rounding import cast, constant, widen
from kernels.ir.attributes import to_literal, to_number
from kernels.ir.binding import Sizes
from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.dtypes import BF16, F64, DType, Number
from kernels.ir.errors import GraphError, suggestion_or_list
from kernels.ir.sizes import shape_text
from kernels.ir.syntax import parse_size

RECIPES = ("uniform", "normal", "choice", "values", "file")
_MODIFIERS = ("unique", "sorted")
_YAML_BOOLEANS = {"yes": True, "no": False, "on": True, "off": False}
_MAX_REDRAWS = 100


def draw_from_recipe(
    recipe: Any, dtype: DType, shape: tuple[int, ...], random: np.random.Generator, root: Path, sizes: Sizes
) -> Array:
    """Return an array of `dtype` and `shape` as the recipe describes it.

    A `file` is relative to `root`, and a formula may use `sizes`. `sorted` sorts along the last axis.
    """
    names = [key for key in recipe if key not in _MODIFIERS] if isinstance(recipe, Mapping) else []
    if len(names) != 1:
        raise GraphError(f"a recipe has exactly one of the keys {', '.join(RECIPES)}, but this is {recipe!r}")
    for key in _MODIFIERS:
        if not isinstance(recipe.get(key, False), bool):
            raise GraphError(f"{key} is true or false, as in {{uniform: [0, 9], {key}: true}}")
    name, argument = names[0], recipe[names[0]]
    if name != "file" and isinstance(argument, list | tuple):
        argument = [_parse_entry(each, sizes) for each in argument]
    if recipe.get("unique"):
        array = _draw_unique(name, argument, dtype, shape, random, root)
    else:
        array = _draw(name, argument, dtype, shape, random, root)
    return np.sort(widen(array, dtype), -1).astype(array.dtype) if recipe.get("sorted") and shape else array


def _parse_entry(entry: Any, sizes: Sizes) -> Any:
    """Parse a string in a recipe's list: a YAML boolean, a number, or a formula of the graph's sizes."""
    if not isinstance(entry, str):
        return entry
    if entry.lower() in _YAML_BOOLEANS and entry not in sizes:
        return _YAML_BOOLEANS[entry.lower()]
    for read in (int, float):
        with suppress(ValueError):
            return read(entry)
    return parse_size(entry, sizes).evaluate(sizes)


def _draw_unique(
    name: str, argument: Any, dtype: DType, shape: tuple[int, ...], random: np.random.Generator, root: Path
) -> Array:
    """Draw with no value twice in the tensor or, if there are too few values for that, in a row."""
    size, length = math.prod(shape), shape[-1] if shape else 1
    if name in ("values", "file"):
        raise GraphError(f"unique goes with uniform, normal or choice, and not with {name}")
    if name == "choice":
        options = np.unique(_parse_nonempty(name, argument, dtype))
    elif (
        name == "uniform"
        and not dtype.is_float
        and (ends := _integer_ends(argument, dtype))[1] - ends[0] < 4 * size
    ):
        options = np.array(range(ends[0], ends[1] + 1), numpy_dtype(dtype))
    else:
        options = np.unique(_draw(name, argument, dtype, (4 * size,), random, root))
        for _ in range(_MAX_REDRAWS):
            if options.size < length:
                options = np.union1d(options, _draw(name, argument, dtype, (4 * size,), random, root))
    if options.size >= size:
        return random.permutation(options)[:size].reshape(shape)
    if options.size < length:
        raise GraphError(
            f"unique needs {length} different values for a row, but {name} gives only {options.size}"
        )
    rows = [random.choice(options, length, replace=False) for _ in range(size // length)]
    return np.stack(rows).reshape(shape)


def _integer_ends(argument: Any, dtype: DType) -> list[int]:
    return [
        int(to_literal(number, dtype).number) for number in _parse_pair("uniform", "[low, high]", argument)
    ]


def _draw(
    name: str, argument: Any, dtype: DType, shape: tuple[int, ...], random: np.random.Generator, root: Path
) -> Array:
    size = math.prod(shape)
    match name:
        case "uniform":
            return _draw_uniform(*_parse_pair(name, "[low, high]", argument), dtype, size, random).reshape(
                shape
            )
        case "normal":
            mean, sigma = _parse_pair(name, "[mean, sigma]", argument)
            if sigma < 0:
                raise GraphError(f"sigma must not be negative, but is {sigma}")
            drawn = random.normal(mean, sigma, size)
            return cast(drawn if dtype.is_float else np.rint(drawn), F64, dtype).reshape(shape)
        case "choice":
            options = _parse_nonempty(name, argument, dtype)
            picks = random.integers(0, options.size, size)
            if size >= options.size:
                # Make sure that every option appears, since the case relies on testing each.
                picks[random.choice(size, options.size, replace=False)] = np.arange(options.size)
            return options[picks].reshape(shape)
        case "values":
            values = _parse_nonempty(name, argument, dtype)
            return np.tile(values, -(-size // values.size))[:size].reshape(shape)
        case "file":
            return _load(argument, root, dtype, shape)
    hint = suggestion_or_list(name, RECIPES, "recipes")
    raise GraphError(f"unknown recipe '{name}'.{hint}")


def parse_numbers(numbers: Any, dtype: DType) -> Array:
    """Return a list from a manifest as an array. Each number must fit `dtype`, as a literal must."""
    if not isinstance(numbers, list | tuple):
        raise GraphError(f"expected a list of numbers, not {numbers!r}")
    items = [constant(to_literal(_parse_number(number), dtype).number, dtype) for number in numbers]
    return np.stack(items) if items else np.empty(0, numpy_dtype(dtype))


def _parse_number(value: object) -> Number:
    return to_number("each entry", value)


def _parse_nonempty(name: str, numbers: Any, dtype: DType) -> Array:
    array = parse_numbers(numbers, dtype)
    if not array.size:
        raise GraphError(f"{name} needs at least one number")
    return array


def _parse_pair(name: str, usage: str, argument: Any) -> tuple[Number, Number]:
    if not isinstance(argument, list | tuple) or len(argument) != 2:
        raise GraphError(f"{name} takes {usage}, not {argument!r}")
    first, second = map(_parse_number, argument)
    if not all(abs(number) <= np.finfo(np.float64).max.item() for number in (first, second)):
        raise GraphError(f"{name} takes finite numbers; use choice or values for inf and nan")
    return first, second


def _draw_uniform(low: Number, high: Number, dtype: DType, size: int, random: np.random.Generator) -> Array:
    if not size:  # A range that follows the sizes may then be empty too.
        return np.empty(0, numpy_dtype(dtype))
    if low > high:
        raise GraphError(f"uniform takes [low, high], but {low} is above {high}")
    if dtype.is_float:
        share = random.random(size)
        # Interpolate, since high - low may overflow.
        return cast(np.clip(float(low) * (1 - share) + float(high) * share, low, high), F64, dtype)
    first, last = (int(to_literal(number, dtype).number) for number in (low, high))
    return np.asarray(random.integers(first, last, size, numpy_dtype(dtype), endpoint=True))


def _load(name: Any, root: Path, dtype: DType, shape: tuple[int, ...]) -> Array:
    if not isinstance(name, str):
        raise GraphError(f"file takes the path of a .npy file, not {name!r}")
    try:
        # Mapping the file checks its header against its length before any memory is set aside.
        array: Array = np.lib.format.open_memmap(root / name, "r")
    except (OSError, ValueError, EOFError) as error:
        reason = error.strerror if isinstance(error, OSError) else f"it is not a whole .npy file ({error})"
        raise GraphError(f"cannot read {name}: {reason}") from None
    if dtype is BF16 and array.dtype == np.dtype("V2"):
        # The format has no name for bf16, so NumPy saves it as pairs of raw bytes.
        array = array.view(numpy_dtype(BF16))
    if array.dtype.newbyteorder("=") != numpy_dtype(dtype) or array.shape != shape:
        found, wanted = f"{array.dtype}{shape_text(array.shape)}", f"{dtype}{shape_text(shape)}"
        raise GraphError(f"{name} holds {found}, but the graph takes {wanted}")
    return np.array(array, numpy_dtype(dtype), order="C")
