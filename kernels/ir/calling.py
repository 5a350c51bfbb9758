"""The calling convention of a Python function that computes a graph.

It takes the inputs as keyword arguments, and those constants that it has parameters for. It returns an array,
a tuple in the order of the outputs, or a mapping by their names.
"""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from kernels.ir.errors import KernelRunError
from kernels.ir.graph import Graph


def parameter_names(function: Callable[..., Any]) -> Collection[str]:
    """Return the names of a function's parameters."""
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):  # A built-in function may have no signature.
        return ()


def passed_inputs(function: Callable[..., Any], graph: Graph) -> list[str]:
    """Return the names of the inputs and constants that a function is called with."""
    named = parameter_names(function)
    return [each.name for each in graph.inputs if each.name not in graph.constants or each.name in named]


def results_by_name(returned: Any, graph: Graph) -> dict[str, Any]:
    """Return what a function returned as a mapping from the outputs' names."""
    if isinstance(returned, Mapping):
        return dict(returned)
    names = [value.name for value in graph.roots]
    arrays = returned if isinstance(returned, tuple | list) else [returned]
    if len(arrays) != len(names):
        raise KernelRunError(f"it returned {len(arrays)} values for the outputs {', '.join(names)}")
    return dict(zip(names, arrays, strict=True))
