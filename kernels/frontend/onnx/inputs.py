"""A model's inputs: their dtypes, and a symbol for each size that the model leaves open."""

import keyword
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, ValueInfoProto

from kernels.frontend.onnx.known import Known, Tensor
from kernels.frontend.onnx.refusals import NeedsShapes, blaming
from kernels.frontend.onnx.tensors import declared_dtype
from kernels.ir import attributes
from kernels.ir.constants import numpy_dtype
from kernels.ir.dtypes import DTYPES, NAMED_NUMBERS, DType
from kernels.ir.errors import GraphError, UnsupportedError, suggestion_or_list
from kernels.ir.graph import MAX_RANK, Value
from kernels.ir.sizes import Size, shape_text

# What exporters write for a size that has no name. Two of them need not be equal.
_NO_NAME = ("", "?", "*", "-1", "None")

_Extent = int | str | None


def fed_inputs(graph: GraphProto) -> list[ValueInfoProto]:
    """Old models list their initialisers as inputs too."""
    stored = {tensor.name for tensor in graph.initializer}
    return [declared for declared in graph.input if declared.name not in stored]


def read_inputs(
    graph: GraphProto, shapes: Mapping[str, Sequence[int | str]], values: Mapping[str, Any]
) -> Iterator[tuple[str, Tensor]]:
    inputs = fed_inputs(graph)
    names = [declared.name for declared in inputs]
    for key, given in (("shapes", shapes), ("values", values)):
        if not isinstance(given, Mapping):
            raise GraphError(
                f"{key} maps the names of inputs to their {key}; it cannot be a {type(given).__name__}"
            )
        for name in (name for name in given if name not in names):
            raise GraphError(
                f"{key} names '{name}', which is no input.{suggestion_or_list(name, names, 'inputs')}"
            )
    symbols = _Symbols([size.dim_param for each in inputs for size in each.type.tensor_type.shape.dim])
    for declared in inputs:
        name = declared.name
        with blaming(f"input '{name}'"):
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
    """As given, if that fits what is declared."""
    extents: Sequence[_Extent] | None = None
    if declared.type.tensor_type.HasField("shape"):
        extents = [
            size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else size.dim_param
            for size in declared.type.tensor_type.shape.dim
        ]
    if given is not None:
        given = [
            e.item() if isinstance(e, np.generic) else e for e in attributes.sequence("its shape", given)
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


def _constant(given: Any, dtype: DType) -> Known:
    """Plain numbers take the input's dtype. An array must have it."""
    if isinstance(given, np.ndarray | np.generic):
        if given.dtype != numpy_dtype(dtype):
            raise GraphError(f"it has dtype {given.dtype}, but the model takes {dtype}")
        return Known.of(np.array(given), dtype)
    entries = np.array(given, object)
    plain = (each.item() if isinstance(each, np.generic) else each for each in entries.flat)
    numbers = [attributes.literal(each, dtype).number for each in plain]
    return Known.of(np.array(numbers, numpy_dtype(dtype)).reshape(entries.shape), dtype)


class _Symbols:
    """A name that the text form cannot spell gets one that it can, which none of the model's `own` has."""

    def __init__(self, own: Sequence[str]) -> None:
        self._symbols = {name: name for name in own if _is_symbol(name)}
        self._taken = set(self._symbols)

    def size(self, extent: _Extent, place: str) -> Size:
        if not isinstance(extent, str):
            return attributes.size_of(extent)
        if extent in _NO_NAME:
            return Size.symbol(self._fresh(place))
        if extent not in self._symbols:
            self._symbols[extent] = self._fresh(extent)
        return Size.symbol(self._symbols[extent])

    def _fresh(self, text: str) -> str:
        name = "_".join(re.findall(r"\w+", text, re.ASCII))
        name = name if name.isidentifier() else f"n{name}"
        while name in self._taken or not _is_symbol(name):
            name += "_"
        self._taken.add(name)
        return name


def _is_symbol(name: str) -> bool:
    is_word = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return is_word and name not in DTYPES and name not in NAMED_NUMBERS
