"""The `data` recipes that a case may give for an input."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kernels.check.rounding import cast, constant
from kernels.ir.attributes import literal, number_of
from kernels.ir.binding import Array, numpy_dtype
from kernels.ir.dtypes import BF16, F64, DType
from kernels.ir.errors import GraphError, suggestion_or_list
from kernels.ir.graph import Number
from kernels.ir.sizes import shape_text

RECIPES = ("uniform", "normal", "choice", "values", "file")


def follow(
    recipe: Any, dtype: DType, shape: tuple[int, ...], random: np.random.Generator, root: Path
) -> Array:
    if not isinstance(recipe, Mapping) or len(recipe) != 1:
        raise GraphError(f"a recipe has exactly one of the keys {', '.join(RECIPES)}, but this is {recipe!r}")
    [(name, argument)] = recipe.items()
    size = math.prod(shape)
    match name:
        case "uniform":
            return _uniform(*_pair(name, "[low, high]", argument), dtype, size, random).reshape(shape)
        case "normal":
            mean, sigma = _pair(name, "[mean, sigma]", argument)
            if sigma < 0:
                raise GraphError(f"sigma must not be negative, but is {sigma}")
            drawn = random.normal(mean, sigma, size)
            return cast(drawn if dtype.is_float else np.rint(drawn), F64, dtype).reshape(shape)
        case "choice":
            options = _some(name, argument, dtype)
            picks = random.integers(0, options.size, size)
            if size >= options.size:
                # An option that chance left out would be a promise of the case that nothing keeps.
                picks[random.choice(size, options.size, replace=False)] = np.arange(options.size)
            return options[picks].reshape(shape)
        case "values":
            values = _some(name, argument, dtype)
            return np.tile(values, -(-size // values.size))[:size].reshape(shape)
        case "file":
            return _load(argument, root, dtype, shape)
    hint = suggestion_or_list(name, RECIPES, "recipes")
    raise GraphError(f"unknown recipe '{name}'.{hint}")


def array_of(numbers: Any, dtype: DType) -> Array:
    """A list from a manifest as an array. Each number must fit `dtype` as a literal must."""
    if not isinstance(numbers, list | tuple):
        raise GraphError(f"expected a list of numbers, not {numbers!r}")
    items = [constant(literal(_number(number), dtype).number, dtype) for number in numbers]
    return np.stack(items) if items else np.empty(0, numpy_dtype(dtype))


def _number(value: object) -> Number:
    return number_of("each entry", value)


def _some(name: str, numbers: Any, dtype: DType) -> Array:
    array = array_of(numbers, dtype)
    if not array.size:
        raise GraphError(f"{name} needs at least one number")
    return array


def _pair(name: str, usage: str, argument: Any) -> tuple[Number, Number]:
    if not isinstance(argument, list | tuple) or len(argument) != 2:
        raise GraphError(f"{name} takes {usage}, not {argument!r}")
    first, second = map(_number, argument)
    if not all(abs(number) <= np.finfo(np.float64).max.item() for number in (first, second)):
        raise GraphError(f"{name} takes finite numbers; use choice or values for inf and nan")
    return first, second


def _uniform(low: Number, high: Number, dtype: DType, size: int, random: np.random.Generator) -> Array:
    if low > high:
        raise GraphError(f"uniform takes [low, high], but {low} is above {high}")
    if dtype.is_float:
        share = random.random(size)
        return cast(np.clip(float(low) * (1 - share) + float(high) * share, low, high), F64, dtype)
    first, last = (int(literal(number, dtype).number) for number in (low, high))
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
