"""A graph compiled by a plug-in, behind the same `run` as our own. docs/targets.md has the protocol."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from kernels.ir.binding import Array, Sizes, bind, checked_array, concrete
from kernels.ir.errors import GraphError, KernelsError, UnsupportedError
from kernels.ir.graph import Graph
from kernels.ir.sizes import shape_text
from kernels.runtime.executable import Executable
from kernels.runtime.scope import Scope
from kernels.runtime.session import Session

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

Compiled = Callable[[Mapping[str, Array], Sizes], Mapping[str, Any]]


def load_target(point: EntryPoint) -> Any:
    try:
        return point.load()()
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"
        raise KernelsError(
            f"the target '{point.name}' could not be loaded from {point.value}: {reason}"
        ) from error


def compile_foreign(point: EntryPoint, graph: Graph) -> Compiled:
    return compile_with(load_target(point), point.name, graph)


def compile_with(target: Any, name: str, graph: Graph) -> Compiled:
    """To a plug-in, constants and variables are inputs, and the variables' next values are outputs."""
    plain = Graph(graph.inputs, tuple(graph.live_instructions()), graph.roots, graph.name)
    if not callable(getattr(target, "compile", None)):
        raise KernelsError(f"the target '{name}' has no method compile(graph); add one")
    with _naming(name):
        compiled = target.compile(plain)
    if not callable(compiled):
        raise _misfit(name, "compile", compiled, "a function of (inputs, sizes)")

    def run(inputs: Mapping[str, Array], sizes: Sizes) -> Mapping[str, Any]:
        with _naming(name):
            results = compiled(inputs, sizes)
        if not isinstance(results, Mapping):
            example = ", ".join(f"{value.name!r}: array" for value in plain.outputs)
            raise _misfit(name, "a run", results, f"the outputs by name, as in {{{example}}}")
        return results

    return run


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    """A plug-in's own words may be no more than an op's name."""
    try:
        yield
    except UnsupportedError as error:
        reason = f": {error}" if str(error) else ""
        raise UnsupportedError(f"the target '{name}' does not support this graph{reason}") from error


def _misfit(name: str, source: str, given: object, wanted: str) -> KernelsError:
    what = "None" if given is None else f"a value of type {type(given).__name__}"
    return KernelsError(f"the target '{name}' returned {what} from {source}; it must return {wanted}")


class ForeignExecutable(Executable):
    """It has no kernels, counters or planned memory of ours."""

    def __init__(self, graph: Graph, point: EntryPoint, session: Session) -> None:
        self.kernels, self.stats, self.memory = [], {}, {}
        self.session, self.scope = session, Scope(graph, session)
        self._graph, self._name = graph, point.name
        self._compiled = compile_foreign(point, graph)
        session.declare(graph)

    def _run(
        self,
        inputs: Mapping[str, Any] | None,
        out: Mapping[str, Array] | None,
        trace: str | os.PathLike[str] | None,
    ) -> dict[str, Array]:
        graph = self._graph
        if trace is not None:
            raise UnsupportedError(f"only a simulated chip has a timeline to trace, not {self._name}")
        fed, sizes = bind(dataclasses.replace(graph, inputs=graph.fed, instructions=()), inputs or {})
        self._check_destinations({} if out is None else out, sizes)
        with self.session.holding():
            arrays, _ = bind(graph, fed | {name: self.session[name] for name in graph.variables})
            results = self._checked(self._compiled(arrays, sizes), sizes)
            for variable, value in graph.assignments:
                self.session[variable.name] = results[value.name]
        for name, array in (out or {}).items():
            array[...] = results[name]
        return {value.name: results[value.name] for value in graph.outputs} | dict(out or {})

    def _checked(self, results: Mapping[str, Any], sizes: Sizes) -> dict[str, Array]:
        """Copies, since a plug-in may give back an input or a buffer of its own."""
        checked = {}
        for value in self._graph.roots:
            try:
                if value.name not in results:
                    raise GraphError(f"output '{value.name}' is missing")
                checked[value.name] = array = checked_array("output", value, results[value.name])
                if array.shape != concrete(value.shape, sizes):
                    raise GraphError(f"output '{value.name}' has shape {shape_text(array.shape)}")
            except GraphError as error:
                raise KernelsError(f"the target '{self._name}' gave a wrong result: {error}") from None
        return {name: np.array(array, order="C") for name, array in checked.items()}
