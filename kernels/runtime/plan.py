"""A Plan: all that one run needs besides its binaries and its data. It is plain data."""

from dataclasses import dataclass
from typing import Any

from kernels.device.chip import Chip
from kernels.ir.dtypes import DType
from kernels.ir.graph import Number
from kernels.native.launch import Role


@dataclass(frozen=True)
class PlannedTensor:
    """A tensor in GM. Strides count elements. A table of constants carries its `data`."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    data: tuple[Number, ...] | None = None

    @property
    def span(self) -> int:
        """The elements from its first to its last, gaps included."""
        reach = sum((extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True))
        return 0 if 0 in self.shape else 1 + reach


@dataclass(frozen=True)
class Launch:
    """One call of the kernel numbered `kernel`. `forms` are those of its schedule, not its instructions."""

    kernel: int
    arguments: tuple[tuple[PlannedTensor, Role], ...]
    tiling: tuple[int, ...]
    cores: tuple[int, ...]
    forms: tuple[str, ...]

    @property
    def name(self) -> str:
        return kernel_name(self.kernel)


@dataclass(frozen=True)
class Plan:
    """`outputs` pairs the name that each is returned under with its tensor."""

    chip: Chip
    inputs: tuple[PlannedTensor, ...]
    launches: tuple[Launch, ...]
    outputs: tuple[tuple[str, PlannedTensor], ...]


def kernel_name(number: int) -> str:
    return f"kernel_{number}"


def as_data(value: Any) -> Any:
    """A plan or a part of one, as nested lists and mappings that are fit for JSON."""
    if isinstance(value, Plan | Launch | PlannedTensor | Chip):
        return {name: as_data(part) for name, part in vars(value).items()}
    if isinstance(value, tuple | list):
        return [as_data(part) for part in value]
    return value.name if isinstance(value, DType) else value
