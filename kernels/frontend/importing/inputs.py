"""Makes the inputs of an imported graph, with a symbol for each size that the model leaves open."""

import keyword
import re
from collections.abc import Mapping, Sequence

import numpy as np

from kernels.frontend.importing.errors import NeedsShapes
from kernels.ir import attributes
from kernels.ir.dtypes import DType
from kernels.ir.errors import GraphError, UnsupportedError, suggestion_or_list
from kernels.ir.graph import MAX_RANK, Value
from kernels.ir.sizes import Size, shape_text
from kernels.ir.syntax import is_size_name

# What exporters write for a size that has no name. Two of them need not be equal.
_NO_NAME = ("", "?", "*", "-1", "None")

# A fixed length, or the name of a dimension.
Extent = int | str | None


def check_input_names(key: str, given: object, names: Sequence[str]) -> None:
    """Check that the argument `key` of a loader is a mapping from some of the inputs' `names`."""
    if not isinstance(given, Mapping):
        raise GraphError(
            f"{key} maps the names of inputs to their {key}; it cannot be a {type(given).__name__}"
        )
    if unknown := [name for name in given if name not in names]:
        hint = suggestion_or_list(unknown[0], names, "inputs")
        raise GraphError(f"{key} names '{unknown[0]}', which is no input.{hint}")


def fit_extents(extents: Sequence[Extent] | None, given: Sequence[int | str] | None) -> Sequence[Extent]:
    """Return an input's extents: `given`, which must fit the model's `extents`, or else those."""
    if given is not None:
        given = [
            e.item() if isinstance(e, np.generic) else e for e in attributes.to_tuple("its shape", given)
        ]
        if extents is not None and (
            len(given) != len(extents)
            or any(isinstance(own, int) and own != new for own, new in zip(extents, given, strict=True))
        ):
            takes = shape_text(extent if extent != "" else "?" for extent in extents)
            raise GraphError(f"it has shape {shape_text(given)}, but the model takes {takes}")
        extents = given
    if extents is None:
        raise NeedsShapes("the model does not say how many axes it has")
    if len(extents) > MAX_RANK:
        raise UnsupportedError(f"rank {len(extents)} is past the limit of {MAX_RANK}")
    return extents


class Symbols:
    """The symbols for a model's dimensions.

    A dimension name that the text form cannot use is rewritten, as `past + 1` is to `past_1`. A new name
    never collides with one of `model_names`.
    """

    def __init__(self, model_names: Sequence[str]) -> None:
        self._symbols = {name: name for name in model_names if _is_symbol(name)}
        self._taken = set(self._symbols)

    def input(self, name: str, dtype: DType, extents: Sequence[Extent]) -> Value:
        """Return the value for an input. An unnamed size on its axis 0 is called `NAME_0`."""
        return Value(name, dtype, tuple(self._size(each, f"{name}_{n}") for n, each in enumerate(extents)))

    def _size(self, extent: Extent, default_name: str) -> Size:
        """Return the size for one extent. An unnamed one gets a new symbol, based on `default_name`."""
        if not isinstance(extent, str):
            return attributes.to_size(extent)
        if extent in _NO_NAME:
            return Size.symbol(self._unique_name(default_name))
        if extent not in self._symbols:
            self._symbols[extent] = self._unique_name(extent)
        return Size.symbol(self._symbols[extent])

    def _unique_name(self, text: str) -> str:
        name = "_".join(re.findall(r"\w+", text, re.ASCII))
        name = name if name.isidentifier() else f"n{name}"
        while name in self._taken or not _is_symbol(name):
            name += "_"
        self._taken.add(name)
        return name


def _is_symbol(name: str) -> bool:
    """Return whether the text form would read `name` as a symbol."""
    is_word = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return is_word and is_size_name(name)
