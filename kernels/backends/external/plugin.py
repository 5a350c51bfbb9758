"""A graph compiled by a plug-in, behind the same `run` as our own. docs/targets.md has the protocol."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from kernels.ir.binding import Array, Sizes
from kernels.ir.errors import KernelsError, UnsupportedError
from kernels.ir.graph import Graph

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
