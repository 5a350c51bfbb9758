"""An operator's view of its case."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from kernels.ir.dtypes import F32, DType
from kernels.record import RecordError, Recording, Tensor

T = TypeVar("T")


@dataclass
class Call:
    """One recorded call, as the function that translates its operator sees it.

    `inputs` and `outputs` leave out absent tensors. `part` is 1 while the imaginary parts are being
    translated. `graph_inputs` collects the tensor parts that the expressions use, by name. `read_params`
    collects the parameters that were read, so that the caller can reject any other.
    """

    recording: Recording
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    part: int = 0
    used: dict[str, tuple[Tensor, int]] = field(default_factory=dict)
    read: set[str] = field(default_factory=set)

    def error(self, message: str, key: str = "") -> RecordError:
        """Return a `RecordError` that names the operator, and points to the parameter `key`."""
        return self.recording.param.error(f"{self.recording.op_name}: {message}", key)

    def get(self, key: str, kind: type[T], default: T) -> T:
        """Return a parameter's single value, or `default`, and mark the parameter as read."""
        self.read.add(key)
        return self.recording.param.get(key, kind, default)

    def all(self, key: str, kind: type[T]) -> list[T]:
        """Return all the values of a repeated parameter, and mark the parameter as read."""
        self.read.add(key)
        return self.recording.param.all(key, kind)

    def choice(self, key: str, options: Sequence[str], default: str = "") -> str:
        """Return an enum parameter that must be one of `options`, without any MLUOP_ or CNNL_ prefix."""
        word = self.get(key, str, default).removeprefix("MLUOP_").removeprefix("CNNL_")
        if word not in options:
            raise self.error(f"{key} is {word or 'missing'}; it must be one of {', '.join(options)}", key)
        return word

    def require(self, key: str, neutral: float) -> None:
        """Check that a parameter is absent or has the one value that a replay supports."""
        if any(value != neutral for value in self.all(key, float)):
            raise self.error(f"it can be replayed only with {key}: {neutral}", key)

    def operand(self, number: int, dtype: DType | None = None, part: int | None = None) -> str:
        """Return the graph text for input `number`, cast to `dtype` if that is given.

        This makes it an input of the graph. For a complex input, `part` defaults to the part being
        translated.
        """
        tensor, part = self.inputs[number], self.part if part is None else part
        name = part_name("x", number, tensor, part)
        self.used[name] = tensor, part
        return name if dtype in (None, tensor.dtype) else f"cast({name}, {dtype})"

    def working(self, as_float: bool = False) -> DType:
        """Return the dtype to compute in: the widest among the inputs and the first output, floats first.

        With `as_float`, it is f32 if none of them is a float.
        """
        dtypes = [tensor.dtype for tensor in (*self.inputs, self.outputs[0])]
        dtype = max(dtypes, key=lambda each: (each.is_float, each.bytes))
        return F32 if as_float and not dtype.is_float else dtype


def part_name(letter: str, number: int, tensor: Tensor, part: int) -> str:
    """Return the graph's name for a part of a tensor, such as `x0` or `y1_imag`."""
    suffix = ("_real", "_imag")[part] if tensor.element.is_complex else ""
    return f"{letter}{number}{suffix}"
