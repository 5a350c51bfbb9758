"""The `Session`, which owns the variables that last from run to run, and the memory behind them."""

import contextlib
import dataclasses
import os
import threading
import weakref
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from kernels.ir.binding import concrete_shape, validate_array
from kernels.ir.constants import Array
from kernels.ir.errors import GraphError, KernelsError, UnknownName, suggestion
from kernels.ir.forking import delaying_forks
from kernels.ir.graph import Graph, Value
from kernels.ir.printer import type_text
from kernels.ir.sizes import dense_strides
from kernels.runtime import memory
from kernels.runtime.addresses import Region, Regions
from kernels.runtime.plan import PlannedTensor

SLOT_BYTES, GUARD_BYTES = 512, 1024

# Below every real address, so that no HBM offset equals an RDMA one, or works as an address by mistake.
LOGICAL_BASE = -(1 << 40)


class Session:
    """The variables that a set of programs share. `session[name]` reads a copy of one, or sets it.

    A variable starts at zero, unless it was set earlier. Sessions share nothing. Runs that use one session's
    variables take turns.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _SESSIONS.add(self)
        self._memory: VariableMemory | None = VariableMemory()
        self._declared: dict[str, tuple[Value, str, PlannedTensor]] = {}
        # What was set before any program declared it, and so before its memory was known.
        self._waiting: dict[str, Array] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the variables. Any later use of the session is an error."""
        with self._lock:
            self._memory, self._declared, self._waiting = None, {}, {}

    def __contains__(self, name: object) -> bool:
        return name in self._declared or name in self._waiting

    def __iter__(self) -> Iterator[str]:
        return iter([*self._declared, *self._waiting])

    def __getitem__(self, name: str) -> Array:
        with self.locked():
            if name not in self:
                raise UnknownName(f"the session has no variable '{name}'.{suggestion(str(name), self)}")
            return (self._waiting[name] if name in self._waiting else self._elements(name)).copy()

    def __setitem__(self, name: str, array: Any) -> None:
        if not isinstance(name, str):
            raise GraphError(f"a variable's name is text, not {name!r}")
        with self.locked(), delaying_forks():
            if name in self._declared:
                self._elements(name)[...] = validate_array("variable", self._declared[name][0], array)
            elif isinstance(array, np.ndarray | np.generic):
                self._waiting[name] = np.array(array)
            else:
                raise GraphError(f"variable '{name}' must be a NumPy array, not a {type(array).__name__}")

    @contextlib.contextmanager
    def locked(self) -> Iterator[Regions]:
        """Lock the session, and yield the variables' region, which will not move until the block ends."""
        with self._lock:
            if self._memory is None:
                raise KernelsError("the session is closed, and its variables are gone")
            yield Regions(variables=self._memory.region, registered=self._memory.registered)

    def declare(self, graph: Graph) -> dict[str, int]:
        """Allocate a graph's variables, and return their offsets.

        If one clashes with the session's, none is added.
        """
        values = [value for value in graph.inputs if value.name in graph.variables]
        with self.locked(), delaying_forks():
            for value in values:
                self._check(value, graph.variables[value.name])
            for value in (value for value in values if value.name not in self._declared):
                self._add(value, graph.variables[value.name])
            return {value.name: self._declared[value.name][2].offset for value in values}

    def _check(self, value: Value, kind: str) -> None:
        if value.name in self._waiting:
            validate_array("variable", value, self._waiting[value.name])
        known, known_kind, *_ = self._declared.get(value.name, (value, kind))
        if (known, known_kind) != (value, kind):
            raise GraphError(
                f"the session's variable '{value.name}' is {type_text(known)} in {known_kind}, "
                f"but this program declares {type_text(value)} in {kind}; rename one"
            )

    def _add(self, value: Value, kind: str) -> None:
        assert self._memory is not None
        shape, strides = concrete_shape(value.shape, {}), concrete_shape(dense_strides(value.shape), {})
        tensor = PlannedTensor(value.name, value.dtype, shape, strides, "variables")
        offset = self._memory.reserve(value.name, tensor.bytes, kind)
        self._declared[value.name] = value, kind, dataclasses.replace(tensor, offset=offset)
        if value.name in self._waiting:
            self._elements(value.name)[...] = self._waiting.pop(value.name)

    def _elements(self, name: str) -> Array:
        tensor = self._declared[name][2]
        with self.locked() as regions:
            return memory.elements(tensor, memory.span_at(regions.resolve("session", [tensor])[0], tensor))


def _unlock_sessions() -> None:
    """Give each session a new lock. The threads that may have held the old ones are not in a forked child."""
    for session in _SESSIONS:
        session._lock = threading.RLock()


_SESSIONS = weakref.WeakSet[Session]()
os.register_at_fork(after_in_child=_unlock_sessions)


class VariableMemory:
    """The memory of a session's variables: slots in one HBM region, and a separate RDMA pool.

    It hands out offsets, which stay valid when the region grows and moves. New variables are zero.
    """

    def __init__(self, logical_base: int = LOGICAL_BASE) -> None:
        self.registered: dict[int, str] = {}
        self._logical_base = logical_base
        self._hbm: Array = np.zeros(0, np.uint8)
        self._used = 0
        self._rdma: list[Array] = []

    @property
    def region(self) -> Region:
        return Region(self._hbm.ctypes.data, self._used, self._logical_base)

    def reserve(self, name: str, size: int, kind: str) -> int:
        """Allocate a variable in the memory `kind`, hbm or rdma, and return its offset."""
        offset = self._rdma_slot(name, size) if kind == "rdma" else self._hbm_slot(name, size)
        self.registered[offset] = kind
        return offset

    def _rdma_slot(self, name: str, size: int) -> int:
        self._rdma.append(memory.allocate_bytes(name, size + 1, np.zeros))
        return int(self._rdma[-1].ctypes.data)

    def _hbm_slot(self, name: str, size: int) -> int:
        start, end = self._used, self._used + -(-size // SLOT_BYTES) * SLOT_BYTES + GUARD_BYTES
        if end > self._hbm.size:
            larger = memory.allocate_bytes(name, max(end, self._hbm.size * 3 // 2), np.zeros)
            larger[:start] = self._hbm[:start]
            self._hbm = larger
        self._used = end
        return self._logical_base + start
