"""What the translation of an mlu-ops operator sees of its case."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from kernels.ir.dtypes import F32, DType
from kernels.record import RecordError, Recording, Tensor

T = TypeVar("T")


@dataclass
class Call:
    """The tensors are those that are present. `part` is 1 while the imaginary parts are being made.

    `used` gathers the graph's inputs, and `read` the parameters that were heeded.
    """

    recording: Recording
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    part: int = 0
    used: dict[str, tuple[Tensor, int]] = field(default_factory=dict)
    read: set[str] = field(default_factory=set)

    def error(self, message: str, key: str = "") -> RecordError:
        return self.recording.param.error(f"{self.recording.op_name}: {message}", key)

    def get(self, key: str, kind: type[T], default: T) -> T:
        self.read.add(key)
        return self.recording.param.get(key, kind, default)

    def all(self, key: str, kind: type[T]) -> list[T]:
        self.read.add(key)
        return self.recording.param.all(key, kind)

    def choice(self, key: str, options: Sequence[str], default: str = "") -> str:
        """An enum's value, without the library's prefix that some files give it."""
        word = self.get(key, str, default).removeprefix("MLUOP_").removeprefix("CNNL_")
        if word not in options:
            raise self.error(f"{key} is {word or 'missing'}; it must be one of {', '.join(options)}", key)
        return word

    def require(self, key: str, neutral: float) -> None:
        """For a parameter that is known only at the value at which it changes nothing."""
        if any(value != neutral for value in self.all(key, float)):
            raise self.error(f"it can be replayed only with {key}: {neutral}", key)

    def operand(self, number: int, dtype: DType | None = None, part: int | None = None) -> str:
        """An input as an expression of the graph, in `dtype` if that is given."""
        tensor, part = self.inputs[number], self.part if part is None else part
        self.used[name := part_name("x", number, tensor, part)] = tensor, part
        return name if dtype in (None, tensor.dtype) else f"cast({name}, {dtype})"

    def working(self, as_float: bool = False) -> DType:
        """The dtype to compute in: the roomiest of the inputs' and the first output's."""
        dtypes = [tensor.dtype for tensor in (*self.inputs, self.outputs[0])]
        dtype = max(dtypes, key=lambda each: (each.is_float, each.bytes))
        return F32 if as_float and not dtype.is_float else dtype


def part_name(letter: str, number: int, tensor: Tensor, part: int) -> str:
    return f"{letter}{number}{('_real', '_imag')[part] * tensor.element.is_complex}"
