"""Calls a Python kernel, on NumPy's, PyTorch's or JAX's arrays.

The convention is that of `kernels.verify`, with one addition: a function that has a parameter for an output
is passed a poisoned buffer to fill, and need not return it.
"""

import contextlib
import inspect
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from kernels.backends.external.buffers import Buffers, call_guarded
from kernels.backends.external.interface import Arrays, CompileRequest, ExternalProgram, ExternalTarget
from kernels.backends.external.loading import load_attribute
from kernels.ir.binding import Sizes, concrete_shape
from kernels.ir.calling import parameter_names, passed_inputs, results_by_name
from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.errors import KernelRunError, KernelsError
from kernels.ir.graph import Graph


class ArrayLibrary(Protocol):
    """Converts between NumPy's arrays and those that a function takes."""

    def from_numpy(self, array: Array) -> Any:
        """Return an array of the library's, in the same memory if that can be."""

    def to_numpy(self, value: Any) -> Any:
        """Return one of the library's arrays as NumPy's, and anything else as it is."""

    def allocating_in(self, buffers: Buffers) -> contextlib.AbstractContextManager[object]:
        """Return a context in which the library allocates in guarded buffers, if it can be made to."""


class _NumPyArrays:
    def from_numpy(self, array: Array) -> Any:
        return array

    def to_numpy(self, value: Any) -> Any:
        return np.asarray(value) if hasattr(value, "__array__") else value

    def allocating_in(self, buffers: Buffers) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()


class PythonFunction(ExternalTarget):
    """The function that `FILE.py:NAME` or `MODULE:NAME` names."""

    def __init__(self, name: str, arrays: str, device: str | None, align: int, root: Path) -> None:
        self.name, self._arrays, self._device, self._align, self._root = name, arrays, device, align, root
        self._place, _, self._attribute = name.rpartition(":")
        if not (self._place and self._attribute):
            raise KernelsError(
                f"'{name}' names no function. Write it as mine.py:softmax, or my.module:softmax"
            )
        self.files = [self._place] if self._place.endswith(".py") else []
        if device and arrays == "numpy":
            raise KernelsError("NumPy's arrays have no device. Add arrays: torch, or arrays: jax")

    def load(self) -> None:
        if self._arrays != "numpy":
            if find_spec(self._arrays) is None:
                install = f"pip install 'fusion-harness[{self._arrays}]'"
                raise KernelsError(f"arrays: {self._arrays} needs that package. Install it with: {install}")
            import_module(f"kernels.backends.external.arrays.{self._arrays}")

    def _array_library(self, graph: Graph) -> ArrayLibrary:
        self.load()
        if self._arrays == "torch":
            from kernels.backends.external.arrays.torch import TorchArrays

            return TorchArrays(self._device or "cpu")
        if self._arrays == "jax":
            from kernels.backends.external.arrays.jax import JaxArrays

            return JaxArrays(
                self._device, any(each.dtype.bytes == 8 for each in (*graph.inputs, *graph.roots))
            )
        return _NumPyArrays()

    def compile(self, request: CompileRequest) -> ExternalProgram:
        graph = request.graph
        if (self._device or "cpu") == "cpu":
            # Triton has no other way to run on tensors that are in the CPU's memory.
            os.environ.setdefault("TRITON_INTERPRET", "1")
        library = self._array_library(graph)
        sys.path.insert(0, str(self._root.absolute()))
        function = load_attribute(self._place, self._attribute, self._root)
        if not callable(function):
            raise KernelsError(f"{self.name} is a {type(function).__name__}, not a function")
        passed, named = passed_inputs(function, graph), parameter_names(function)
        filled = [each for each in graph.roots if each.name in named and each.name not in passed]

        self._check_parameters(function, [*passed, *(each.name for each in filled)])

        def run(inputs: Arrays, sizes: Sizes) -> list[Mapping[str, Any]]:
            def call(buffers: Buffers) -> dict[str, Any]:
                arrays = {name: buffers.input(name, inputs[name]).array for name in passed}
                for each in filled:
                    shape, dtype = concrete_shape(each.shape, sizes), numpy_dtype(each.dtype)
                    arrays[each.name] = buffers.allocate(each.name, dtype, shape).array
                with (
                    _converted(arrays, library) as given,
                    library.allocating_in(buffers),
                    np.errstate(all="ignore"),
                ):
                    returned = function(**given)
                if returned is None and not filled:
                    raise KernelRunError(
                        "it returned None. Return the outputs, or fill parameters named after them"
                    )
                if returned is None:
                    return {each.name: arrays[each.name] for each in filled}
                return {
                    name: library.to_numpy(each) for name, each in results_by_name(returned, graph).items()
                }

            return call_guarded(call, inputs, self._align, request.explain_crash)

        return ExternalProgram(run)

    def _check_parameters(self, function: Any, names: Sequence[str]) -> None:
        try:
            inspect.signature(function).bind(**dict.fromkeys(names))
        except ValueError:  # A built-in function may have no signature.
            return
        except TypeError as error:
            call = f"{self._attribute}({', '.join(f'{name}=...' for name in names)})"
            advice = "Name its parameters after the graph's inputs and outputs"
            raise KernelsError(f"{self.name} cannot be called as {call}: {error}. {advice}") from None


@contextlib.contextmanager
def _converted(arrays: Arrays, library: ArrayLibrary) -> Iterator[dict[str, Any]]:
    """Yield the arrays as the library's, and then copy back whatever was written to a copy on a device."""
    given = {name: library.from_numpy(array) for name, array in arrays.items()}
    yield given
    for name, array in arrays.items():
        # JAX deletes an array that was donated, and none of its arrays can change.
        if not hasattr(given[name], "is_deleted"):
            after = library.to_numpy(given[name])
            if after.shape == array.shape and not np.may_share_memory(after, array):
                array[...] = after
