"""Turns a plan's offsets into addresses, and checks that each tensor lies inside its region."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from kernels.ir.errors import KernelsError
from kernels.runtime.plan import PlannedTensor


def fits(total: int, offset: int, size: int) -> bool:
    """Say whether `size` bytes at `offset` lie within `total`. An empty tensor may sit at the very end."""
    return offset >= 0 and offset + size <= total


@dataclass(frozen=True)
class Region:
    """A block of memory: its address, its size, and the offset that its first byte has."""

    base: int = 0
    size: int = 0
    logical_base: int = 0


@dataclass(frozen=True)
class Regions:
    """All the memory that a launch may address.

    `registered` gives the kind of memory, hbm or rdma, at each variable's offset. `borrowed` holds each of
    the caller's arrays that is used where it lies, as a region of its own.
    """

    features: Region = Region()
    weights: Region = Region()
    variables: Region = Region()
    registered: Mapping[int, str] = field(default_factory=dict)
    borrowed: Mapping[str, Region] = field(default_factory=dict)

    def resolve(self, op: str, tensors: Iterable[PlannedTensor]) -> list[int]:
        """Return the address of every tensor, or raise an error that names `op` and the tensor."""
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
    """Return an RDMA variable's address, which is its offset: that pool has no base to add."""
    if offset <= 0:
        raise LookupError(f"{offset} is not an RDMA address")
    return offset
