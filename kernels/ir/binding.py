"""Matches a run's arrays to a graph's inputs, and finds and checks the value of each size symbol.

A graph is compiled once for all sizes. Whatever shape inference could not prove about its symbols is checked
here, before any kernel runs.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kernels.ir.attributes import MAX_SIZE, to_integer
from kernels.ir.constants import Array, array_from_bytes, has_dtype, numpy_dtype
from kernels.ir.errors import GraphError, suggestion, suggestion_or_list
from kernels.ir.graph import Graph, Value
from kernels.ir.sizes import Shape, Size, shape_text

# The value of each symbol in one run.
Sizes = Mapping[str, int]


def concrete_shape(shape: Shape, sizes: Sizes) -> tuple[int, ...]:
    """Return a shape as plain ints, given the value of each of its symbols."""
    return tuple(size.evaluate(sizes) for size in shape)


class SymbolSource(NamedTuple):
    """The axis of an input that gives a symbol its value. The axis's size is `factor * name + rest`."""

    name: str
    input: str
    axis: int
    factor: Size
    rest: Size

    def solve(self, extent: int, known: Sizes) -> int:
        """Return the symbol's value, given the axis's extent and the symbols that were solved before."""
        return int(((-self.rest + extent) // self.factor).evaluate(known))


def symbol_sources(inputs: Sequence[Value]) -> list[SymbolSource]:
    """Return where each symbol gets its value, in an order in which they can be solved.

    That is the first axis where it stands alone, or else one such as `2 * d`, where it is the only unknown.
    Raise `GraphError` if a symbol has neither.
    """
    axes = [(value, axis, size) for value in inputs for axis, size in enumerate(value.shape) if size.symbols]
    # A factor that is a symbol may be 0, and then says nothing, so those come last.
    axes.sort(key=lambda each: (not each[2].name, len(each[2].symbols)))
    found: dict[str, SymbolSource] = {}
    while unsolved := [each for each in axes if not found.keys() >= set(each[2].symbols)]:
        before = len(found)
        for value, axis, size in unsolved:
            unknown = [name for name in size.symbols if name not in found]
            if len(unknown) == 1 and (line := size.linear_in(unknown[0])):
                found[unknown[0]] = SymbolSource(unknown[0], value.name, axis, *line)
        if len(found) == before:
            value, _, size = unsolved[0]
            name = next(name for name in size.symbols if name not in found)
            advice = (
                f"Let it stand alone in some input's shape, or as in 2 * {name}.{suggestion(name, found)}"
            )
            raise GraphError(
                f"the size '{name}' cannot be worked out from {size} in '{value.name}'. {advice}"
            )
    return list(found.values())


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
    for source in symbol_sources(graph.inputs):
        sizes[source.name] = max(source.solve(arrays[source.input].shape[source.axis], sizes), 0)
    sizes = {name: sizes[name] for name in graph.symbols}
    for value in graph.inputs:
        shape = arrays[value.name].shape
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
    if not has_dtype(given, value.dtype):
        takes = f"{value.dtype}; convert it with .astype({expected.name!r})"
        raise GraphError(f"{subject} has dtype {given.dtype}, but the graph takes {takes}")
    pairs = zip(value.shape, given.shape, strict=False)
    if len(value.shape) != given.ndim or any(size.constant not in (None, extent) for size, extent in pairs):
        raise GraphError(
            f"{subject} has shape {shape_text(given.shape)}, but the graph takes {shape_text(value.shape)}"
        )
    if np.any(getattr(given, "mask", False)):
        raise GraphError(f"{subject} has masked elements, which a kernel cannot skip; call its filled()")
    return np.asarray(given, expected)


def _input_array(graph: Graph, value: Value, inputs: Mapping[str, Any]) -> Array:
    """Return the array for one input: the one that was given, or the default of a constant or a variable."""
    if value.name in inputs:
        return validate_array("input", value, inputs[value.name])
    if value.name in graph.constants:
        return array_from_bytes(graph.constants[value.name], value.dtype, concrete_shape(value.shape, {}))
    if value.name in graph.variables:
        return np.broadcast_to(np.zeros((), numpy_dtype(value.dtype)), concrete_shape(value.shape, {}))
    raise GraphError(f"input '{value.name}' is missing")
