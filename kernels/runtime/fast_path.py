"""Repeats an earlier run with little overhead, when the new arrays have the same shapes and dtypes.

A small kernel on the host takes microseconds, so this checks only that nothing differs. Anything that does
differ takes the ordinary path, which also reports the errors. Only a launcher that returns a `Relaunch` is
ever repeated this way.
"""

import weakref
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.graph import Graph
from kernels.runtime import memory
from kernels.runtime.execute import Relaunch
from kernels.runtime.plan import Plan, PlannedTensor

_MAX_PREPARED_RUNS = 64

# NumPy's flags for C-contiguous and aligned, and for writable as well.
_DENSE, _WRITABLE = 0x101, 0x501

# Below this, NumPy's own allocation is as good.
_MIN_RECYCLED_BYTES = 1 << 16


class _OutputPool:
    """Allocates one output's arrays, reusing the memory of results that the caller has dropped.

    Fresh pages cost more than most kernels do. `lent` holds the last two blocks, each with its address and a
    weak reference to the array that uses it.
    """

    def __init__(self, name: str, tensor: PlannedTensor) -> None:
        self.name, self.shape, self.dtype = name, tensor.shape, numpy_dtype(tensor.dtype)
        self.lent: deque[tuple[memoryview, int, weakref.ref[Array]]] = deque(maxlen=2)
        self._bytes = tensor.bytes

    def fresh(self) -> tuple[Array, int]:
        """Return an array to write the output to, and its address."""
        if self._bytes < _MIN_RECYCLED_BYTES:
            array = np.empty(self.shape, self.dtype)
            return array, memory.address_of(array)
        block, address = self._spare()
        # Every view of the result has this array as its base, so it outlives them all.
        flat = np.frombuffer(block, self.dtype)
        self.lent.append((block, address, weakref.ref(flat)))
        return flat.reshape(self.shape), address

    def _spare(self) -> tuple[memoryview, int]:
        """Return a block that no array uses any more, or else a new one, and its address."""
        try:
            block, address, holder = oldest = self.lent.popleft()
            if holder() is None:
                return block, address
            self.lent.appendleft(oldest)
        except IndexError:
            pass
        array = memory.allocate_bytes(self.name, self._bytes)
        return array.data, memory.address_of(array)

    def fits(self, array: Any) -> bool:
        """Say whether a kernel can write the output straight into the caller's array."""
        is_array = type(array) is np.ndarray and array.flags.num & _WRITABLE == _WRITABLE
        return is_array and array.dtype == self.dtype and array.shape == self.shape


class _PreparedRun:
    """One plan, ready to launch again. It keeps `weights` alive, since `relaunch` points into it."""

    def __init__(self, plan: Plan, relaunch: Relaunch, weights: Array, planned: Mapping[str, int]) -> None:
        self.relaunch, self.weights, self.memory = relaunch, weights, planned
        self._feature_bytes = plan.feature_bytes
        self._spare_features: deque[Array] = deque(maxlen=1)
        self._outputs = [_OutputPool(*output) for output in plan.outputs]

    def run(self, inputs: list[Array], out: Mapping[str, Array]) -> dict[str, Array] | None:
        """Return the outputs, or None if an array in `out` is unsuitable or overlaps another."""
        bases = [0, *map(memory.address_of, inputs)]
        results: dict[str, Array] = {}
        for output in self._outputs:
            if output.name not in out:
                array, address = output.fresh()
            elif output.fits(array := out[output.name]):
                address = memory.address_of(array)
                for other, start in zip((*inputs, *results.values()), bases[1:], strict=True):
                    if start < address + array.nbytes and address < start + other.nbytes:
                        return None
            else:
                return None
            results[output.name] = array
            bases.append(address)
        if not out.keys() <= results.keys():
            return None
        try:
            features = self._spare_features.pop()
        except IndexError:
            features = memory.allocate_bytes("the feature maps", self._feature_bytes)
        bases[0] = memory.address_of(features)
        self.relaunch(bases)
        self._spare_features.append(features)
        return results

    def release(self) -> None:
        """Free the memory that is kept for reuse."""
        self._spare_features.clear()
        for output in self._outputs:
            output.lent.clear()


class FastPath:
    """An executable's prepared runs, by the shapes of their inputs.

    Only the one that ran last keeps spare memory. `memory` holds the bytes that its plan needs.
    """

    def __init__(self, graph: Graph) -> None:
        self._inputs = [(value.name, numpy_dtype(value.dtype)) for value in graph.run_inputs]
        self._by_shapes: dict[tuple[tuple[int, ...], ...], _PreparedRun] = {}
        self._last: _PreparedRun | None = None
        self.memory: Mapping[str, int] = {}

    def add(self, plan: Plan, relaunch: Relaunch, weights: Array, planned: Mapping[str, int]) -> None:
        """Keep a run that has just succeeded, so that it can be repeated."""
        if len(self._by_shapes) >= _MAX_PREPARED_RUNS:
            self._by_shapes = {}
        shapes = tuple(tensor.shape for tensor in plan.inputs)
        self._by_shapes.setdefault(shapes, _PreparedRun(plan, relaunch, weights, planned))

    def run(self, inputs: Any, out: Any) -> dict[str, Array] | None:
        """Return the outputs, or None, with nothing written, if the run must take the ordinary path."""
        out = {} if out is None else out
        if type(inputs) is not dict or type(out) is not dict or len(inputs) != len(self._inputs):
            return None
        arrays, shapes = [], []
        for name, dtype in self._inputs:
            array = inputs.get(name)
            if type(array) is not np.ndarray or array.dtype != dtype or array.flags.num & _DENSE != _DENSE:
                return None
            arrays.append(array)
            shapes.append(array.shape)
        prepared = self._by_shapes.get(tuple(shapes))
        if prepared is None:
            return None
        if prepared is not (last := self._last):
            if last:
                last.release()
            self._last, self.memory = prepared, prepared.memory
        return prepared.run(arrays, out)
