"""The `onnx.backend` interface, as a module: `prepare(model, target="host").run([...])`.

A model is compiled once, unless its inputs' values or shapes decide what the program is.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from kernels.backends.registry import TargetSpec
from kernels.driver import api
from kernels.frontend.importing.errors import NeedsShapes, NeedsValues
from kernels.frontend.onnx.load import require_onnx
from kernels.ir.binding import bind
from kernels.ir.constants import Array
from kernels.ir.errors import GraphError, UnsupportedError, suggestion_or_list
from kernels.ir.graph import Graph
from kernels.runtime.executable import Executable

if TYPE_CHECKING:
    from onnx import NodeProto

    from kernels.frontend.onnx.model import Source

_MAX_PROGRAMS = 32

# An input that decides a shape becomes a constant, and constants are folded. A larger one is data.
_MAX_FIXED_ELEMENTS = 256

_Shapes = tuple[tuple[str, tuple[int, ...]], ...]
_Values = tuple[tuple[str, np.dtype[Any], tuple[int, ...], bytes], ...]


class PreparedModel:
    """A model that is ready to run. `executable` is the one that the last run used."""

    def __init__(self, source: Source, target: TargetSpec, fusion: str) -> None:
        require_onnx()
        from onnx.backend.base import namedtupledict

        from kernels.frontend.onnx.inputs import required_inputs
        from kernels.frontend.onnx.model import read_model

        self.executable: Executable | None = None
        self._model = read_model(source)
        self._inputs = [each.name for each in required_inputs(self._model.proto.graph)]
        self._outputs = [each.name for each in self._model.proto.graph.output]
        self._tuple = namedtupledict("Outputs", self._outputs)
        # The inputs whose values decide a shape, each with the words that say so.
        self._deciding: dict[str, str] = {}
        self._needs_shapes = False
        self._compile = functools.partial(api.compile, target=target, fusion=fusion)
        self._program = functools.lru_cache(_MAX_PROGRAMS)(self._load)
        try:
            self.executable = self._program((), ())[1]
        except (NeedsShapes, NeedsValues) as need:
            self._note(need)

    def run(self, inputs: Any = (), **options: Any) -> tuple[Any, ...]:
        """Run on arrays in the model's order, or by name. The outputs can be read by position or by name."""
        arrays = self._named(inputs)
        self.executable = self._executable_for(arrays)
        results = self.executable.run({n: array for n, array in arrays.items() if n not in self._deciding})
        return self._tuple(*(results[name] for name in self._outputs))

    def _named(self, inputs: Any) -> dict[str, Array]:
        """Check the inputs of a run, and return them by name."""
        if not isinstance(inputs, Mapping):
            given = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(given) != len(self._inputs):
                raise GraphError(f"the model takes the inputs {self._inputs}, but {len(given)} are given")
            inputs = dict(zip(self._inputs, given, strict=True))
        for name, array in inputs.items():
            if name not in self._inputs:
                hint = suggestion_or_list(name, self._inputs, "inputs")
                raise GraphError(f"the model has no input '{name}'.{hint}")
            if not isinstance(array, np.ndarray | np.generic):
                raise GraphError(f"input '{name}' must be a NumPy array, not a {type(array).__name__}")
        for name in (name for name in self._inputs if name not in inputs):
            raise GraphError(f"input '{name}' is missing")
        return {name: np.asarray(inputs[name]) for name in self._inputs}

    def _executable_for(self, arrays: Mapping[str, Array]) -> Executable:
        """Return an executable for these inputs, importing the model again if more must be fixed."""
        run_inputs = {name: array for name, array in arrays.items() if name not in self._deciding}
        shapes = tuple((name, array.shape) for name, array in run_inputs.items())
        for name in (name for name in self._deciding if arrays[name].size > _MAX_FIXED_ELEMENTS):
            raise UnsupportedError(f"{self._deciding[name]}, and '{name}' is too large to be a shape")
        values = tuple((n, arrays[n].dtype, arrays[n].shape, arrays[n].tobytes()) for n in self._deciding)
        try:
            graph, executable = self._program(shapes if self._needs_shapes else (), values)
            return executable if _takes(graph, run_inputs) else self._program(shapes, values)[1]
        except (NeedsShapes, NeedsValues) as need:
            self._note(need)
            return self._executable_for(arrays)

    def _note(self, need: NeedsShapes | NeedsValues) -> None:
        """Note what the importer needs to know, so that the next import is given it."""
        if isinstance(need, NeedsValues):
            self._deciding |= dict.fromkeys(need.inputs, need.reason)
        elif self._needs_shapes:
            raise need
        else:
            self._needs_shapes = True

    def _load(self, shapes: _Shapes, values: _Values) -> tuple[Graph, Executable]:
        from kernels.frontend.onnx.importer import import_model

        arrays = {name: np.frombuffer(data, dtype).reshape(shape) for name, dtype, shape, data in values}
        graph = import_model(self._model, dict(shapes), arrays)
        return graph, self._compile(graph)


def _takes(graph: Graph, arrays: Mapping[str, Array]) -> bool:
    """Say whether arrays fit a graph's named sizes.

    ONNX lets a named size be 1 and broadcast, which needs a program for just those shapes.
    """
    try:
        return not graph.symbols or bool(bind(graph, arrays))
    except GraphError:
        return False


def supports_device(device: str) -> bool:
    """Say whether `device` is the CPU, on which every target runs, simulated or not."""
    return device.partition(":")[0] == "CPU"


def prepare(
    model: Source, device: str = "CPU", *, target: TargetSpec = "host", fusion: str = "auto", **options: Any
) -> PreparedModel:
    """Import and compile a model. `options` are ignored: ONNX's test runner passes some of its own."""
    if not supports_device(device):
        raise UnsupportedError(
            f"the device {device} is not supported. Use CPU, and choose a chip with target="
        )
    return PreparedModel(model, target, fusion)


def run_model(model: Source, inputs: Any, device: str = "CPU", **options: Any) -> tuple[Any, ...]:
    """Compile a model, and run it once."""
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: NodeProto,
    inputs: Sequence[Any] | Mapping[str, Any],
    device: str = "CPU",
    outputs_info: object = None,
    *,
    opset_version: int | None = None,
    **options: Any,
) -> tuple[Any, ...]:
    """Run a single node. A list of `inputs` has an array for each of the node's inputs that has a name."""
    require_onnx()
    from kernels.frontend.onnx.model import single_node_model

    model, arrays = single_node_model(node, inputs, opset_version)
    return run_model(model, arrays, device, **options)
