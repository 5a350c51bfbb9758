"""The memory behind a session's variables: one HBM region of slots, and a separate RDMA pool."""

import numpy as np

from kernels.ir.constants import Array
from kernels.runtime import memory
from kernels.runtime.addresses import Region

SLOT_BYTES, GUARD_BYTES = 512, 1024

# Below every real address, so that no HBM offset equals an RDMA one, or works as an address by mistake.
LOGICAL_BASE = -(1 << 40)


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
        self._rdma.append(memory.raw(name, size + 1, np.zeros))
        return int(self._rdma[-1].ctypes.data)

    def _hbm_slot(self, name: str, size: int) -> int:
        start, end = self._used, self._used + -(-size // SLOT_BYTES) * SLOT_BYTES + GUARD_BYTES
        if end > self._hbm.size:
            larger = memory.raw(name, max(end, self._hbm.size * 3 // 2), np.zeros)
            larger[:start] = self._hbm[:start]
            self._hbm = larger
        self._used = end
        return self._logical_base + start
