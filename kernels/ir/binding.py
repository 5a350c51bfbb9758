"""Matches a run's arrays to a graph's inputs, and finds and checks the value of each size symbol.

A graph is compiled once for all sizes. Whatever shape inference could not prove about its symbols is checked
here, before any kernel runs.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kernels.ir.attributes import MAX_SIZE, to_integer
from kernels.ir.constants import Array, array_from_bytes, numpy_dtype
from kernels.ir.errors import GraphError, suggestion, suggestion_or_list
from kernels.ir.graph import Graph, Value
from kernels.ir.sizes import Shape, shape_text

# The value of each symbol in one run.
Sizes = Mapping[str, int]


def concrete_shape(shape: Shape, sizes: Sizes) -> tuple[int, ...]:
    """Return a shape as plain ints, given the value of each of its symbols."""
    return tuple(size.evaluate(sizes) for size in shape)


def bind(graph: Graph, inputs: Mapping[str, Any]) -> tuple[dict[str, Array], dict[str, int]]:
    """Return an array for each of the graph's inputs, and the value of each symbol that their shapes give.

    A constant that is not in `inputs` gets its own elements, and a variable gets zeros. An input that is
    unknown, missing or of the wrong type raises `GraphError` with its name.
    """
    if not isinstance(inputs, Mapping):
        raise GraphError(f"inputs must map names to arrays, not be a {type(inputs).__name__}")
    names = dict.fromkeys(value.name for value in graph.run_inputs)
    for name in inputs:
        if name not in names and name not in graph.constants and name not in graph.variables:
            hint = suggestion_or_list(name, names, "inputs")
            raise GraphError(f"the graph has no input '{name}'.{hint}")
    arrays = {value.name: _input_array(graph, value, inputs) for value in graph.inputs}
    sizes: dict[str, int] = {}
    for value in graph.inputs:
        shape = arrays[value.name].shape
        for size, extent in zip(value.shape, shape, strict=False):
            # A symbol takes its value from the first axis where it stands alone.
            if size.name:
                sizes.setdefault(size.name, extent)
        if shape != concrete_shape(value.shape, sizes):
            known = {name: sizes[name] for size in value.shape for name in size.symbols if name in sizes}
            where = f" with {sizes_text(known)}" if known else ""
            expected = f"{shape_text(value.shape)}{where}"
            raise GraphError(
                f"input '{value.name}' has shape {shape_text(shape)}, but the graph takes {expected}"
            )
    check_sizes(graph, sizes)
    return arrays, sizes


def check_sizes(graph: Graph, sizes: Sizes) -> None:
    """Check that `sizes` has a valid value for each of the graph's symbols, and for nothing else.

    The values must meet the conditions of every instruction, and make no tensor too large to address.
    """
    for name, extent in sizes.items():
        if name not in graph.symbols:
            raise GraphError(f"the graph has no size '{name}'.{suggestion(name, graph.symbols)}")
        to_integer(f"the size '{name}'", extent, 0)
    if missing := [name for name in graph.symbols if name not in sizes]:
        raise GraphError(f"no value is given for the size '{missing[0]}'")
    where = f" (with {sizes_text(sizes)})" if sizes else ""
    for instruction in graph.instructions:
        for condition in instruction.conditions:
            if condition.size.evaluate(sizes) < 0:
                raise GraphError(f"{instruction.op}: {condition.message}{where}", instruction.line)
    for value in graph.values:
        elements = 1
        for extent in concrete_shape(value.shape, sizes):
            # An empty axis counts as 1, because the strides of the other axes must still fit.
            elements *= extent or 1
            if not 0 <= elements <= MAX_SIZE:
                raise GraphError(f"'{value.name}' cannot have the shape {shape_text(value.shape)}{where}")


def sizes_text(sizes: Sizes) -> str:
    """Format the values of symbols, as in `n=3, m=4`."""
    return ", ".join(f"{name}={extent}" for name, extent in sizes.items())


def validate_array(role: str, value: Value, given: Any) -> Array:
    """Return `given` as an array, after checking its dtype, rank and fixed sizes against `value`.

    `role` is what an error calls it, such as "input". Symbolic sizes need all the inputs, so `bind` checks
    them.
    """
    subject = f"{role} '{value.name}'"
    if not isinstance(given, np.ndarray | np.generic):
        raise GraphError(f"{subject} must be a NumPy array, not a {type(given).__name__}")
    expected = numpy_dtype(value.dtype)
    if given.dtype != expected:
        takes = f"{value.dtype}; convert it with .astype({expected.name!r})"
        raise GraphError(f"{subject} has dtype {given.dtype}, but the graph takes {takes}")
    pairs = zip(value.shape, given.shape, strict=False)
    if len(value.shape) != given.ndim or any(size.constant not in (None, extent) for size, extent in pairs):
        raise GraphError(
            f"{subject} has shape {shape_text(given.shape)}, but the graph takes {shape_text(value.shape)}"
        )
    return np.asarray(given)


def _input_array(graph: Graph, value: Value, inputs: Mapping[str, Any]) -> Array:
    """Return the array for one input: the one that was given, or the default of a constant or a variable."""
    if value.name in inputs:
        return validate_array("input", value, inputs[value.name])
    if value.name in graph.constants:
        return array_from_bytes(graph.constants[value.name], value.dtype, concrete_shape(value.shape, {}))
    if value.name in graph.variables:
        return np.broadcast_to(np.zeros((), numpy_dtype(value.dtype)), concrete_shape(value.shape, {}))
    raise GraphError(f"input '{value.name}' is missing")
