"""Implements `kernels.verify`, which checks any Python function against a graph in one line of a test."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np

from kernels.check import report
from kernels.check.checker import Arrays, Checker, CheckSpec, KernelRunError
from kernels.check.numerics import Numerics
from kernels.ir.binding import Sizes, check_sizes, sizes_text
from kernels.ir.errors import GraphError
from kernels.ir.graph import Graph
from kernels.ir.parser import as_graph


def verify(
    function: Callable[..., Any],
    graph: Graph | str,
    sizes: Iterable[Sizes] | Sizes | None = None,
    numerics: str | Mapping[str, Any] = "relaxed",
    *,
    data: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> None:
    """Check that `function` computes what `graph` does, and raise `AssertionError` with a report if not.

    The function is called once for each data set, at each entry of `sizes`. It gets the graph's inputs as
    keyword arguments, and those constants that it has parameters for. It returns an array, a tuple in the
    order of the outputs, or a mapping by their names.

    It also fails if it raises an error or changes an input, or if the check is inconclusive. `numerics` says
    what counts as correct, `data` has recipes for inputs, and another `seed` gives other data. Invalid
    arguments raise `GraphError`.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line.
    entries = [sizes or {}] if sizes is None or isinstance(sizes, Mapping) else list(sizes)
    if not callable(function):
        raise GraphError(f"verify takes the function first, and then the graph; but got {function!r:.60}")
    graph, rules = as_graph(graph), Numerics.read(numerics)
    if not entries:
        raise GraphError("sizes is empty, so nothing would run. Give one entry at least, or leave it out")
    for entry in entries:
        if not isinstance(entry, Mapping):
            raise GraphError(
                f"each entry of sizes maps names to numbers, as in {{'n': 64}}, but one is {entry!r}"
            )
        check_sizes(graph, entry)
    for name, recipe in (data or {}).items():
        if not isinstance(recipe, Mapping):
            raise GraphError(
                f"the data for '{name}' must be a recipe, as in {{'uniform': [0, 1]}}, not {recipe!r}"
            )
    specs = [
        CheckSpec(entry, data or {}, seed=seed + number, numerics=rules)
        for number, entry in enumerate(entries)
    ]
    checker, kernel = Checker(graph, specs), _FunctionKernel(function, graph)
    for spec in specs:
        if failure := checker.run(kernel, spec):
            _fail(function, spec.sizes, failure.lines, failure.cause)
    if reasons := checker.inconclusive_reasons():
        _fail(function, {}, reasons, None)


def _fail(function: object, sizes: Sizes, lines: Iterable[str], cause: BaseException | None) -> NoReturn:
    __tracebackhide__ = True
    name = getattr(function, "__name__", "")
    heading = f"the function {name} fails" if name else "the function fails"
    if sizes:
        heading += f" with {sizes_text(sizes)}"
    raise AssertionError("\n  ".join([report.clip_line(heading), *lines])) from cause


class _FunctionKernel:
    """Adapts a user's function to the `Kernel` interface of the checking loop."""

    def __init__(self, function: Callable[..., Any], graph: Graph) -> None:
        self._function, self._outputs = function, [value.name for value in graph.roots]
        named: Iterable[str] = ()
        with suppress(TypeError, ValueError):  # A built-in function may have no signature.
            named = inspect.signature(function).parameters
        self._withheld = graph.constants.keys() - named

    def __call__(self, inputs: Arrays) -> tuple[Mapping[str, Any], Arrays]:
        # The function gets copies, so that a change to an input can be detected.
        given = {name: array.copy() for name, array in inputs.items() if name not in self._withheld}
        try:
            with np.errstate(all="ignore"):
                return self._by_name(self._function(**given)), given
        except KernelRunError:
            raise
        except Exception as error:
            raise KernelRunError(f"it raised {type(error).__name__}: {error}") from error

    def _by_name(self, returned: Any) -> dict[str, Any]:
        """Return what the function returned as a mapping from the outputs' names."""
        if not isinstance(returned, Mapping):
            arrays = returned if isinstance(returned, tuple | list) else [returned]
            if len(arrays) != len(self._outputs):
                raise KernelRunError(
                    f"it returned {len(arrays)} values for the outputs {', '.join(self._outputs)}"
                )
            returned = dict(zip(self._outputs, arrays, strict=True))
        # Another library's tensor will do if NumPy can take it.
        return {
            name: np.asarray(each) if hasattr(each, "__array__") else each for name, each in returned.items()
        }
