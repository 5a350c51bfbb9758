"""The `Scope`: an executable's inputs and outputs by name, for use with `execute`."""

from collections.abc import Iterator, MutableMapping
from typing import Any

from kernels.ir.binding import validate_array
from kernels.ir.constants import Array
from kernels.ir.errors import GraphError, UnknownName, suggestion, suggestion_or_list
from kernels.ir.graph import Graph
from kernels.runtime.session import Session


class Scope(MutableMapping[str, Array]):
    """A mapping of the inputs that were set, not copies of them, and the outputs of the last `execute`.

    A variable's name reads and writes the session.
    """

    def __init__(self, graph: Graph, session: Session) -> None:
        self.inputs: dict[str, Array] = {}
        self.outputs: dict[str, Array] = {}
        self._graph = graph
        self._session = session
        self._fed = {value.name: value for value in graph.run_inputs}

    def __getitem__(self, name: str) -> Array:
        if name in self._graph.variables:
            return self._session[name]
        if name in self.inputs or name in self.outputs:
            return self.inputs[name] if name in self.inputs else self.outputs[name]
        raise UnknownName(self._why_missing(name))

    def __setitem__(self, name: str, array: Any) -> None:
        if name in self._graph.variables:
            self._session[name] = array
        elif name in self._fed:
            self.inputs[name] = validate_array("input", self._fed[name], array)
        else:
            hint = suggestion_or_list(name, self._fed, "inputs")
            raise GraphError(f"'{name}' is not an input, so it cannot be set.{hint}")

    def __delitem__(self, name: str) -> None:
        if name not in self.inputs and name not in self.outputs:
            raise UnknownName(f"the scope holds no input or output '{name}'")
        del (self.inputs if name in self.inputs else self.outputs)[name]

    def __iter__(self) -> Iterator[str]:
        return iter({**self.inputs, **self._graph.variables, **self.outputs})

    def __len__(self) -> int:
        return len(list(iter(self)))

    def _why_missing(self, name: str) -> str:
        graph = self._graph
        outputs = [value.name for value in graph.outputs]
        inner = [instruction.result.name for instruction in graph]
        if name in self._fed:
            return f"input '{name}' has not been set"
        if name in outputs:
            return f"'{name}' has no value yet; call execute() first"
        if name in inner or name in graph.constants:
            return (
                f"'{name}' was fused away, or its memory was reused, so it was not kept. "
                f"To read it, fetch it: kernels.optimize(program, fetch={[*outputs, name]})"
            )
        return f"the program has no value '{name}'.{suggestion(str(name), [*self._fed, *inner])}"
