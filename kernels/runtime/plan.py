"""The `Plan`: plain data that says how to run a program at one set of sizes."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from kernels.device.hardware import Device
from kernels.ir.dtypes import DType
from kernels.ir.sizes import storage_size

RegionName = Literal["features", "weights", "variables", "caller"]

Role = Literal["input", "output", "workspace"]


@dataclass(frozen=True)
class PlannedTensor:
    """A tensor in GM, `offset` bytes into its region. Strides count elements. A weight carries its `data`."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    region: RegionName = "features"
    offset: int = 0
    data: bytes = field(default=b"", repr=False)

    @property
    def bytes(self) -> int:
        """The size of its span in bytes, without any padding for alignment."""
        return self.span * self.dtype.bytes

    @property
    def is_dense(self) -> bool:
        """Whether its elements lie in row-major order, with no gaps."""
        reach = 1
        for extent, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if extent != 1 and stride != reach:
                return self.span == 0
            reach *= extent
        return True

    @property
    def span(self) -> int:
        """The number of elements from its first to its last, gaps included."""
        return storage_size(self.shape, self.strides)


@dataclass(frozen=True)
class Launch:
    """One call of the kernel numbered `kernel`.

    `tiling` holds the integers that the kernel's C reads, and `cores` a count for each phase. `forms` names
    the features of its schedule, for `expect.uses`. On the host, `threads` share out the cores' work, and
    each needs `scratch_bytes`.
    """

    kernel: int
    arguments: tuple[tuple[PlannedTensor, Role], ...]
    tiling: tuple[int, ...]
    cores: tuple[int, ...]
    forms: tuple[str, ...]
    threads: int = 1
    scratch_bytes: int = 0

    @property
    def name(self) -> str:
        return kernel_name(self.kernel)


@dataclass(frozen=True)
class Plan:
    """All that one run needs, besides the binaries and the input data.

    `outputs` pairs the name that each output is returned under with its tensor, and `assignments` each
    variable with its next value. A variable's offset belongs to its session, so it is not here.
    """

    device: Device
    inputs: tuple[PlannedTensor, ...]
    weights: tuple[PlannedTensor, ...]
    launches: tuple[Launch, ...]
    outputs: tuple[tuple[str, PlannedTensor], ...]
    assignments: tuple[tuple[PlannedTensor, PlannedTensor], ...]
    feature_bytes: int
    intermediate_bytes: int
    weight_bytes: int

    @property
    def borrowed(self) -> list[PlannedTensor]:
        """The tensors that lie in the caller's arrays: inputs, then outputs."""
        tensors = (*self.inputs, *(tensor for _, tensor in self.outputs))
        return [tensor for tensor in tensors if tensor.region == "caller"]


@dataclass(frozen=True)
class Binaries:
    """The paths of the back end's runtime library, and of one shared library for each kernel."""

    runtime: Path
    kernels: Sequence[Path]


def kernel_name(number: int) -> str:
    """Return the name that a program's kernel has in messages and files."""
    return f"kernel_{number}"


def as_data(value: Any) -> Any:
    """Return a plan, or a part of one, as JSON data for a cache key. Weights become digests."""
    if isinstance(value, Plan | Launch | PlannedTensor | Device):
        return {name: as_data(part) for name, part in vars(value).items()}
    if isinstance(value, tuple | list):
        return [as_data(part) for part in value]
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest() if value else ""
    return value.name if isinstance(value, DType) else value
