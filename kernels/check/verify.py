"""Implements `kernels.verify`, which checks any Python function against a graph in one line of a test."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NoReturn

import numpy as np

from kernels.check import report
from kernels.check.auto_sizes import auto_sizes
from kernels.check.checker import Arrays, Checker, CheckSpec, KernelRun
from kernels.check.numerics import Numerics
from kernels.ir.binding import Sizes, check_sizes, sizes_text
from kernels.ir.calling import passed_inputs, results_by_name
from kernels.ir.errors import GraphError, KernelRunError
from kernels.ir.graph import Graph
from kernels.ir.parser import as_graph


def verify(
    function: Callable[..., Any],
    graph: Graph | str,
    sizes: Iterable[Sizes] | Sizes | Literal["auto"] | None = None,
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
    if not callable(function):
        raise GraphError(f"verify takes the function first, and then the graph; but got {function!r:.60}")
    graph, rules = as_graph(graph), Numerics.read(numerics)
    sizes = auto_sizes(graph) if sizes == "auto" else sizes
    entries = [sizes or {}] if sizes is None or isinstance(sizes, Mapping) else list(sizes)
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
            _fail(function, spec.sizes, failure.lines, failure.error and failure.error.__cause__)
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
        self._function, self._graph, self._passed = function, graph, passed_inputs(function, graph)

    def __call__(self, inputs: Arrays) -> list[KernelRun]:
        # The function gets copies, so that a change to an input can be detected.
        given = {name: inputs[name].copy() for name in self._passed}
        try:
            with np.errstate(all="ignore"):
                results = results_by_name(self._function(**given), self._graph)
                # Another library's tensor will do if NumPy can take it.
                results |= {name: np.asarray(x) for name, x in results.items() if hasattr(x, "__array__")}
        except KernelRunError:
            raise
        except Exception as error:
            raise KernelRunError(f"it raised {type(error).__name__}: {error}") from error
        return [KernelRun(results, given)]
