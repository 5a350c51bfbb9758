"""Loads another compiler's `Target`, and checks that it follows the protocol of docs/kernels/targets.md."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

from kernels.backends.external.interface import Arrays, CompileRequest, ExternalProgram, ExternalTarget
from kernels.backends.external.loading import load_attribute
from kernels.device.plugins import PluginSource, missing_extra
from kernels.ir.binding import Sizes
from kernels.ir.errors import KernelsError, UnsupportedError
from kernels.ir.forking import cached_property
from kernels.ir.graph import Graph

# Takes the inputs and the named sizes, and returns the outputs by name.
Compiled = Callable[[Arrays, Sizes], Mapping[str, Any]]


class Target(Protocol):
    """Another compiler, as a class that is built with no arguments. It may also have these members:

    - `numerics` says what counts as a right result, as a case's key does.
    - `compile_onnx(path)` takes the place of `compile` for a case that has a `model`. Its function gets the
      model's own inputs, and no constants.
    """

    def compile(self, graph: Graph) -> Compiled:
        """Return a function that runs the graph. Either may raise `UnsupportedError`.

        The function may have `attachments`: texts by file name, such as its source, for the reports.
        """


class Plugin(ExternalTarget):
    """Wraps a `Target`: loads it on first use, checks what it returns, and names it in errors."""

    def __init__(self, name: str, source: PluginSource, root: Path) -> None:
        self.name, self._source, self._root = name, source, root

    def _load_class(self) -> Any:
        if advice := missing_extra(self._source):
            raise KernelsError(advice)
        try:
            return load_attribute(self._source.place, self._source.attribute, self._root)
        except KernelsError as error:
            raise KernelsError(f"the target '{self.name}' could not be loaded: {error}") from error.__cause__

    @cached_property
    def target(self) -> Target:
        """The plug-in's object. The first access imports and constructs it."""
        make = self._load_class()
        try:
            target: Target = make()
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"
            raise KernelsError(f"the target '{self.name}' could not be loaded: {reason}") from error
        return target

    def load(self) -> None:
        self._load_class()

    @property
    def numerics(self) -> object:
        return getattr(self.target, "numerics", "strict")

    def compile(self, request: CompileRequest) -> ExternalProgram:
        """Compile a graph. Constants and variables become inputs, and variables' next values outputs."""
        graph = request.graph
        compile_onnx = getattr(self.target, "compile_onnx", None)
        model = request.model if compile_onnx else None
        with self._name_unsupported_errors():
            if compile_onnx and model:
                compiled = compile_onnx(model.path.absolute())
            elif callable(getattr(self.target, "compile", None)):
                plain = Graph(graph.inputs, tuple(graph.live_instructions()), graph.roots, graph.name)
                compiled = self.target.compile(plain)
            else:
                raise KernelsError(f"the target '{self.name}' has no method compile(graph); add one")
        if not callable(compiled):
            raise self._wrong_type("compile", compiled, "a function of (inputs, sizes)")

        def run(inputs: Arrays, sizes: Sizes) -> list[Mapping[str, Any]]:
            if model:
                inputs = {each.name: inputs[each.name] for each in graph.run_inputs} | dict(
                    model.fixed_inputs
                )
            with self._name_unsupported_errors():
                results = compiled(dict(inputs), sizes)
            if not isinstance(results, Mapping):
                example = ", ".join(f"{value.name!r}: array" for value in graph.roots)
                raise self._wrong_type("a run", results, f"the outputs by name, as in {{{example}}}")
            return [results]

        return ExternalProgram(run, self._checked_attachments(getattr(compiled, "attachments", {})))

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
