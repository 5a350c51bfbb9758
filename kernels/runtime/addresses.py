"""Turns a program's offsets into addresses. Every launch gets its tensors this way."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from kernels.ir.errors import KernelsError
from kernels.runtime.plan import PlannedTensor


def fits(total: int, offset: int, size: int) -> bool:
    """An empty tensor may sit at the very end."""
    return offset >= 0 and offset + size <= total


@dataclass(frozen=True)
class Region:
    """Where a region was loaded. The offsets into it start from `logical_base`."""

    base: int = 0
    size: int = 0
    logical_base: int = 0


@dataclass(frozen=True)
class Regions:
    """`registered` gives the memory, hbm or rdma, of each variable's offset. On the host, the caller's arrays
    are used where they lie: `borrowed` holds each as a region of its own.
    """

    features: Region = Region()
    weights: Region = Region()
    variables: Region = Region()
    registered: Mapping[int, str] = field(default_factory=dict)
    borrowed: Mapping[str, Region] = field(default_factory=dict)

    def resolve(self, op: str, tensors: Iterable[PlannedTensor]) -> list[int]:
        """An address for every tensor, or else an error: never a null one, and never a shorter list."""
        addresses = []
        for tensor in tensors:
            try:
                addresses.append(self._address(tensor))
            except LookupError as reason:
                raise KernelsError(f"{op}: '{tensor.name}' has no address: {reason}") from None
        return addresses

    def _address(self, tensor: PlannedTensor) -> int:
        if tensor.region == "variables" and tensor.offset not in self.registered:
            raise LookupError(f"no variable is registered at offset {tensor.offset}")
        if tensor.region == "variables" and self.registered[tensor.offset] == "rdma":
            return _rdma_address(tensor.offset)
        region = self.borrowed.get(tensor.name) if tensor.region == "caller" else getattr(self, tensor.region)
        if not region or not region.base:
            raise LookupError(f"the {tensor.region} region is not loaded")
        offset = tensor.offset - region.logical_base
        if not fits(region.size, offset, tensor.bytes):
            where = f"the {tensor.region} region, which has {region.size}"
            raise LookupError(f"{tensor.bytes} bytes at offset {offset} do not fit {where}")
        return int(region.base + offset)


def _rdma_address(offset: int) -> int:
    """The RDMA pool hands out addresses, so there is no base to add."""
    if offset <= 0:
        raise LookupError(f"{offset} is not an RDMA address")
    return offset
