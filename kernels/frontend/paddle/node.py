"""What a converter sees of one op: its input tensors and its attributes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kernels.frontend.importing.emitter import Emitter
from kernels.frontend.importing.errors import static_sizes
from kernels.frontend.importing.tensors import KnownTensor, Tensor
from kernels.frontend.paddle.program import dtype_from_paddle
from kernels.ir.dtypes import F64, DType
from kernels.ir.errors import GraphError, UnsupportedError
from kernels.ir.sizes import Size

_REQUIRED = object()


@dataclass(frozen=True)
class Node:
    """An op's inputs, each a list of tensors, with its attributes and the number of tensors in its result.

    An argument such as an axis is an attribute in one version of Paddle and an input in another. So the
    methods that read one take both a position and a name.
    """

    inputs: Sequence[Sequence[Tensor]]
    attributes: Mapping[str, Any]
    output_count: int

    def __getitem__(self, position: int) -> Tensor:
        return self.tensors(position)[0]

    def tensors(self, position: int) -> Sequence[Tensor]:
        """Return the tensors of an input that must be given."""
        if self.optional(position) is None:
            raise GraphError(f"its input {position} is missing")
        return self.inputs[position]

    def optional(self, position: int) -> Tensor | None:
        """Return an input, or None if it is omitted."""
        return next(iter(self.inputs[position]), None) if position < len(self.inputs) else None

    def attribute(self, name: str, default: Any = _REQUIRED) -> Any:
        """Return an attribute. Without a `default`, the op must have it."""
        if (value := self.attributes.get(name, default)) is _REQUIRED:
            raise GraphError(f"its attribute '{name}' is missing")
        return value

    def choice(self, name: str, *supported: str) -> str:
        """Return an attribute that must be one of `supported`, the first of which is its default."""
        if (value := self.attribute(name, supported[0])) not in supported:
            raise UnsupportedError(
                f"{name}={value!r} is not supported, only {', '.join(map(repr, supported))}"
            )
        return str(value)

    def dtype(self, default: DType) -> DType:
        """Return the attribute `dtype`, or `default` if that is left undefined."""
        name = self.attribute("dtype", None)
        return default if name is None or name.startswith("Undefined") else dtype_from_paddle(name)

    @property
    def has_channels_last(self) -> bool:
        """Whether the layout is one such as NHWC."""
        return bool(self.attribute("data_format", "NCHW").endswith("C"))

    def scalar(self, position: int, name: str) -> Tensor:
        """Return a number, which a run may compute."""
        given = self.optional(position)
        return KnownTensor.scalar(self.attribute(name), F64) if given is None else given

    def known(self, position: int, name: str) -> list[KnownTensor]:
        """Return the tensors of an input whose elements must be known during the import."""
        known = [each for each in self.tensors(position) if isinstance(each, KnownTensor)]
        if len(known) < len(self.tensors(position)):
            raise UnsupportedError(
                f"its {name} must be known when the model is loaded, but a run computes it"
            )
        return known

    def sizes(self, position: int, name: str) -> list[Size]:
        """Return a list of sizes, which is empty if it is omitted."""
        if self.optional(position) is not None:
            return [size for each in self.known(position, name) for size in each.sizes]
        given = self.attribute(name, [])
        return list(map(Size.of, given if isinstance(given, list) else [given]))

    def integers(self, position: int, name: str) -> list[int]:
        """Return a list as `sizes` does, but as plain ints."""
        return static_sizes(f"its {name}", self.sizes(position, name))

    def axis(self, position: int) -> int:
        """Return the one `axis`."""
        if len(axes := self.integers(position, "axis")) != 1:
            raise GraphError(f"it takes one axis, not {axes}")
        return axes[0]


# Translates one op, and returns the tensor or the tensors of its first result.
Converter = Callable[[Emitter, Node], Tensor | Sequence[Tensor]]
