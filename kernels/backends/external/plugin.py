"""Loads another compiler's `Target`, and checks that it follows the protocol of docs/kernels/targets.md."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from kernels.ir.binding import Sizes
from kernels.ir.constants import Array
from kernels.ir.errors import KernelsError, UnsupportedError
from kernels.ir.graph import Graph

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

# Takes the inputs and the named sizes, and returns the outputs by name.
Compiled = Callable[[Mapping[str, Array], Sizes], Mapping[str, Any]]


class Target(Protocol):
    """Another compiler, registered under the entry-point group `kernels.targets` and built with no arguments.

    It may also have `numerics`, which says what counts as a right result, as a case's key does.
    """

    def compile(self, graph: Graph) -> Compiled:
        """Return a function that runs the graph. Either may raise `UnsupportedError`.

        The function may have `attachments`: texts by file name, such as its source, for the reports.
        """


@dataclass(frozen=True)
class PluginProgram:
    """A graph that a plug-in has compiled."""

    run: Compiled
    attachments: Mapping[str, str]


class Plugin:
    """Wraps an installed `Target`: loads it on first use, checks what it returns, and names it in errors."""

    # It may reject a valid graph for an op or a dtype that it lacks, unlike a `Backend`.
    may_reject = True

    def __init__(self, point: EntryPoint) -> None:
        self.name = point.name
        self._point = point

    @functools.cached_property
    def target(self) -> Target:
        """The plug-in's object. The first access imports and constructs it."""
        try:
            target: Target = self._point.load()()
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"
            raise KernelsError(
                f"the target '{self.name}' could not be loaded from {self._point.value}: {reason}"
            ) from error
        return target

    def load(self) -> None:
        """Import the plug-in now, so that processes forked later need not."""
        _ = self.target

    @property
    def numerics(self) -> object:
        """The target's `numerics` as it gave them, not yet validated."""
        return getattr(self.target, "numerics", "strict")

    def compile(self, graph: Graph) -> PluginProgram:
        """Compile a graph. Constants and variables become inputs, and variables' next values outputs."""
        plain = Graph(graph.inputs, tuple(graph.live_instructions()), graph.roots, graph.name)
        if not callable(getattr(self.target, "compile", None)):
            raise KernelsError(f"the target '{self.name}' has no method compile(graph); add one")
        with self._name_unsupported_errors():
            compiled = self.target.compile(plain)
        if not callable(compiled):
            raise self._wrong_type("compile", compiled, "a function of (inputs, sizes)")

        def run(inputs: Mapping[str, Array], sizes: Sizes) -> Mapping[str, Any]:
            with self._name_unsupported_errors():
                results = compiled(inputs, sizes)
            if not isinstance(results, Mapping):
                example = ", ".join(f"{value.name!r}: array" for value in plain.outputs)
                raise self._wrong_type("a run", results, f"the outputs by name, as in {{{example}}}")
            return results

        return PluginProgram(run, self._checked_attachments(getattr(compiled, "attachments", {})))

    def _checked_attachments(self, given: object) -> Mapping[str, str]:
        if isinstance(given, Mapping) and all(
            isinstance(text, str) for pair in given.items() for text in pair
        ):
            return given
        raise KernelsError(
            f"the target '{self.name}' has attachments that are not texts by file name. "
            "Give them as in {'kernel.ll': text}"
        )

    @contextlib.contextmanager
    def _name_unsupported_errors(self) -> Iterator[None]:
        """Add the target's name to an `UnsupportedError`, whose message may be just an op's name."""
        try:
            yield
        except UnsupportedError as error:
            reason = f": {error}" if str(error) else ""
            raise UnsupportedError(f"the target '{self.name}' does not support this graph{reason}") from error

    def _wrong_type(self, source: str, given: object, wanted: str) -> KernelsError:
        what = "None" if given is None else f"a value of type {type(given).__name__}"
        return KernelsError(
            f"the target '{self.name}' returned {what} from {source}; it must return {wanted}"
        )
