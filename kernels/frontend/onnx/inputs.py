"""Converts a model's declared inputs to tensors, with a symbol for each size that the model leaves open.

The `shapes` and `values` arguments of `load_onnx` take effect here.
"""

import keyword
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, ValueInfoProto

from kernels.frontend.onnx.errors import NeedsShapes, error_context
from kernels.frontend.onnx.tensors import KnownTensor, Tensor, declared_dtype
from kernels.ir import attributes
from kernels.ir.constants import has_dtype, numpy_dtype
from kernels.ir.dtypes import DTYPES, NAMED_NUMBERS, DType
from kernels.ir.errors import GraphError, UnsupportedError, suggestion_or_list
from kernels.ir.graph import MAX_RANK, Value
from kernels.ir.sizes import Size, shape_text

# What exporters write for a size that has no name. Two of them need not be equal.
_NO_NAME = ("", "?", "*", "-1", "None")

# A fixed length, or the name of a dimension.
_Extent = int | str | None


def required_inputs(graph: GraphProto) -> list[ValueInfoProto]:
    """Return the inputs that a run must supply.

    Old models also list their initialisers as inputs, and those are left out.
    """
    stored = {
        tensor.name for tensor in (*graph.initializer, *(each.values for each in graph.sparse_initializer))
    }
    return [declared for declared in graph.input if declared.name not in stored]


def read_inputs(
    graph: GraphProto, shapes: Mapping[str, Sequence[int | str]], values: Mapping[str, Any]
) -> Iterator[tuple[str, Tensor]]:
    """Yield the name and the tensor of each run input.

    An input that is in `values` gives a `KnownTensor`. Any other gives a `Value`, whose shape comes from
    `shapes` or else from the model.
    """
    inputs = required_inputs(graph)
    names = [declared.name for declared in inputs]
    for key, given in (("shapes", shapes), ("values", values)):
        if not isinstance(given, Mapping):
            raise GraphError(
                f"{key} maps the names of inputs to their {key}; it cannot be a {type(given).__name__}"
            )
        if unknown := [name for name in given if name not in names]:
            hint = suggestion_or_list(unknown[0], names, "inputs")
            raise GraphError(f"{key} names '{unknown[0]}', which is no input.{hint}")
    symbols = _Symbols([size.dim_param for each in inputs for size in each.type.tensor_type.shape.dim])
    for declared in inputs:
        name = declared.name
        with error_context(f"input '{name}'"):
            dtype = declared_dtype(declared.type)
            if dtype is None:
                raise GraphError("it has no dtype")
            if name in values:
                known = _constant(values[name], dtype)
                _extents(declared, known.array.shape)
                yield name, known
            else:
                extents = enumerate(_extents(declared, shapes.get(name)))
                yield name, Value(name, dtype, tuple(symbols.size(e, f"{name}_{n}") for n, e in extents))


def _extents(declared: ValueInfoProto, given: Sequence[int | str] | None) -> Sequence[_Extent]:
    """Return an input's extents: `given`, which must fit the declared shape, or else the declared ones."""
    extents: Sequence[_Extent] | None = None
    if declared.type.tensor_type.HasField("shape"):
        extents = [
            size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else size.dim_param
            for size in declared.type.tensor_type.shape.dim
        ]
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
        raise NeedsShapes(f"the model does not say how many axes it has. {NeedsShapes.ADVICE}")
    if len(extents) > MAX_RANK:
        raise UnsupportedError(f"rank {len(extents)} is past the limit of {MAX_RANK}")
    return extents


def _constant(given: Any, dtype: DType) -> KnownTensor:
    """Convert an entry of `values`. Python numbers take the input's dtype, and an array must have it."""
    if isinstance(given, np.ndarray | np.generic):
        if not has_dtype(given, dtype):
            raise GraphError(f"it has dtype {given.dtype}, but the model takes {dtype}")
        return KnownTensor.of(np.array(given), dtype)
    entries = np.array(given, object)
    plain = (each.item() if isinstance(each, np.generic) else each for each in entries.flat)
    numbers = [attributes.to_literal(each, dtype).number for each in plain]
    return KnownTensor.of(np.array(numbers, numpy_dtype(dtype)).reshape(entries.shape), dtype)


class _Symbols:
    """The symbols for a model's dimensions.

    A dimension name that the text form cannot use is rewritten, as `past + 1` is to `past_1`. A new name
    never collides with one of `model_names`.
    """

    def __init__(self, model_names: Sequence[str]) -> None:
        self._symbols = {name: name for name in model_names if _is_symbol(name)}
        self._taken = set(self._symbols)

    def size(self, extent: _Extent, default_name: str) -> Size:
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
    return is_word and name not in DTYPES and name not in NAMED_NUMBERS
