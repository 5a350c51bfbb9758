"""Repeats an earlier run with little overhead, when the new arrays have the same shapes and dtypes.

A small kernel on the host takes microseconds, so this checks only that nothing differs. Anything that does
differ takes the ordinary path, which also reports the errors. Only a launcher that returns a `Relaunch` is
ever repeated this way.
"""

from collections import deque
from collections.abc import Mapping
from sys import getrefcount
from typing import Any

import numpy as np
from numpy import ndarray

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

    Fresh pages cost more than most kernels do. `lent` holds the last two blocks. Every view of a block refers
    to the array that owns its memory, so the block is free when that has as few references as at first.
    """

    def __init__(self, name: str, tensor: PlannedTensor) -> None:
        self.name, self.shape, self.dtype = name, tensor.shape, numpy_dtype(tensor.dtype)
        self.lent: deque[tuple[Array, int]] = deque(maxlen=2)
        self._bytes = tensor.bytes

    def fresh(self) -> Array:
        """Return an array to write the output to."""
        if self._bytes < _MIN_RECYCLED_BYTES:
            return np.empty(self.shape, self.dtype)
        try:
            # While it is out of the queue, no other thread can take it.
            block, references = entry = self.lent.popleft()
            if getrefcount(block.base) != references:
                self.lent.appendleft(entry)
                entry = self._new_block()
        except IndexError:
            entry = self._new_block()
        array = entry[0].view()
        self.lent.append(entry)
        return array

    def _new_block(self) -> tuple[Array, int]:
        block = memory.allocate_bytes(self.name, self._bytes).view(self.dtype).reshape(self.shape)
        return block, getrefcount(block.base)

    def fits(self, array: Any) -> bool:
        """Say whether a kernel can write the output straight into the caller's array."""
        is_array = type(array) is ndarray and array.flags.num & _WRITABLE == _WRITABLE
        return is_array and array.dtype == self.dtype and array.shape == self.shape


class _PreparedRun:
    """One plan, ready to launch again. It keeps `weights` alive, since `relaunch` points into it."""

    def __init__(self, plan: Plan, relaunch: Relaunch, weights: Array, planned: Mapping[str, int]) -> None:
        self.relaunch, self.weights, self.memory = relaunch, weights, planned
        self._feature_bytes = plan.feature_bytes
        self._spare_features: deque[Array] = deque(maxlen=1)
        self._outputs = [_OutputPool(*output) for output in plan.outputs]

    def run(self, inputs: list[Array], out: dict[str, Array] | None) -> dict[str, Array] | None:
        """Return the outputs, or None if an array in `out` is unsuitable or overlaps another."""
        if out and not self._can_write_to(out, inputs):
            return None
        results = {}
        for output in self._outputs:
            results[output.name] = out[output.name] if out and output.name in out else output.fresh()
        try:
            features = self._spare_features.pop()
        except IndexError:
            features = memory.allocate_bytes("the feature maps", self._feature_bytes)
        self.relaunch(features, *inputs, *results.values())
        self._spare_features.append(features)
        return results

    def _can_write_to(self, out: dict[str, Array], inputs: list[Array]) -> bool:
        taken = list(inputs)
        for output in self._outputs:
            if output.name in out:
                if not output.fits(array := out[output.name]):
                    return False
                if any(np.may_share_memory(array, other) for other in taken):
                    return False
                taken.append(array)
        return len(taken) == len(inputs) + len(out)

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
        if (
            type(inputs) is not dict
            or len(inputs) != len(self._inputs)
            or not (out is None or type(out) is dict)
        ):
            return None
        arrays, shapes = [], []
        for name, dtype in self._inputs:
            array = inputs.get(name)
            if type(array) is not ndarray or array.dtype != dtype or array.flags.num & _DENSE != _DENSE:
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
