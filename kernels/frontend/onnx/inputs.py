"""Converts a model's declared inputs to tensors.

The `shapes` and `values` arguments of `load_onnx` take effect here.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, ValueInfoProto

from kernels.frontend.importing.errors import error_context
from kernels.frontend.importing.inputs import Extent, Symbols, check_input_names, fit_extents
from kernels.frontend.importing.tensors import KnownTensor, Tensor
from kernels.frontend.onnx.tensors import declared_dtype
from kernels.ir import attributes
from kernels.ir.constants import has_dtype, numpy_dtype
from kernels.ir.dtypes import DType
from kernels.ir.errors import GraphError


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
    check_input_names("shapes", shapes, names)
    check_input_names("values", values, names)
    symbols = Symbols([size.dim_param for each in inputs for size in each.type.tensor_type.shape.dim])
    for declared in inputs:
        name = declared.name
        with error_context(f"input '{name}'"):
            dtype = declared_dtype(declared.type)
            if dtype is None:
                raise GraphError("it has no dtype")
            if name in values:
                known = _constant(values[name], dtype)
                fit_extents(_extents(declared), known.array.shape)
                yield name, known
            else:
                yield name, symbols.input(name, dtype, fit_extents(_extents(declared), shapes.get(name)))


def _extents(declared: ValueInfoProto) -> Sequence[Extent] | None:
    """Return the extents that an input declares, or None if not even its rank is known."""
    extents: Sequence[Extent] | None = None
    if declared.type.tensor_type.HasField("shape"):
        extents = [
            size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else size.dim_param
            for size in declared.type.tensor_type.shape.dim
        ]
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
