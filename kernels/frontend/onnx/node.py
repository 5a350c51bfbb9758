"""One node, as its converter sees it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from onnx import AttributeProto, helper
from onnx.defs import OpSchema

from kernels.frontend.onnx.emitter import Emitter
from kernels.frontend.onnx.known import Known, Tensor
from kernels.frontend.onnx.refusals import NeedsShapes, NeedsValues
from kernels.ir.attributes import axis_of
from kernels.ir.errors import GraphError, UnsupportedError
from kernels.ir.sizes import Size, shape_text


class Node:
    """`version` is the opset in which the op last changed. `outputs` says which are asked for.

    It notes the attributes that are read, so that one which no converter knows is never passed over.
    """

    def __init__(
        self,
        emit: Emitter,
        schema: OpSchema,
        inputs: Sequence[Tensor | None],
        attributes: Mapping[str, AttributeProto],
        outputs: Sequence[bool],
    ) -> None:
        self.version: int = schema.since_version
        self.outputs = outputs
        self.unread = dict.fromkeys(attributes)
        self._emit = emit
        self._schema = schema
        self._inputs = inputs
        self._attributes = attributes

    def __getitem__(self, position: int) -> Tensor:
        tensor = self.optional(position)
        if tensor is None:
            raise GraphError(f"its input {position} is missing")
        return tensor

    @property
    def inputs(self) -> list[Tensor]:
        return [self[position] for position in range(len(self._inputs))]

    def optional(self, position: int) -> Tensor | None:
        return self._inputs[position] if position < len(self._inputs) else None

    def wants(self, output: int) -> bool:
        return any(self.outputs[output : output + 1])

    def attribute(self, name: str, default: Any = None) -> Any:
        """As given, or else ONNX's default for this version, or else `default`."""
        self.unread.pop(name, None)
        declared = self._schema.attributes.get(name)
        proto = self._attributes.get(name, declared.default_value if declared else None)
        if proto is None or not proto.type:
            return default
        value = helper.get_attribute_value(proto)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def choice(self, name: str, *known: Any) -> Any:
        """An attribute that must be one of `known`. The first is its default."""
        value = self.attribute(name, known[0])
        if value not in known:
            raise UnsupportedError(f"{name}={value!r} is not supported, only {', '.join(map(repr, known))}")
        return value

    def flag(self, name: str) -> bool:
        return bool(self.choice(name, 0, 1))

    def ignore(self, *names: str) -> None:
        """For attributes that cannot change the result."""
        for name in names:
            self.unread.pop(name, None)

    def axis(self, default: int | None = None) -> int:
        """The `axis` attribute, counted from the front of the first input."""
        return axis_of(self.attribute("axis", default), len(self[0].shape))

    def known(self, position: int) -> Known:
        """An input whose elements are needed now."""
        tensor = self[position]
        if isinstance(tensor, Known):
            return tensor
        subject = f"its input '{self._schema.inputs[position].name}' must be known when the model is loaded"
        fed, steps = self._emit.ledger.sources(tensor)
        if fed:
            names = [value.name for value in fed]
            raise NeedsValues(f"{subject}, but comes from the elements of {', '.join(names)}", names)
        if any(value.shape and any(size.symbols for size in value.shape) for value in self._emit.ledger.fed):
            raise NeedsShapes(f"{subject}, but only a run can work it out. {NeedsShapes.ADVICE}")
        raise UnsupportedError(
            f"{subject}, but comes from {steps[0].op}, which is not worked out until a run"
        )

    def sizes(self, name: str) -> list[Size] | None:
        """A list that some opsets give as an attribute and others as an input, or None if it is left out."""
        if name in self._attributes:
            return list(map(Size.of, self.attribute(name)))
        positions = [number for number, formal in enumerate(self._schema.inputs) if formal.name == name]
        if not positions or (tensor := self.optional(positions[0])) is None:
            return None
        if not tensor.dtype.is_integer or len(tensor.shape) > 1:
            raise GraphError(
                f"'{name}' must be a list of integers, not {tensor.dtype}{shape_text(tensor.shape)}"
            )
        return [] if tensor.shape == (Size.of(0),) else self.known(positions[0]).sizes

    def integers(self, name: str) -> list[int] | None:
        sizes = self.sizes(name)
        return None if sizes is None else fixed(f"'{name}'", sizes)


def fixed(subject: str, sizes: Sequence[Size]) -> list[int]:
    numbers = [size.constant for size in sizes if size.constant is not None]
    if len(numbers) < len(sizes):
        raise NeedsShapes(f"{subject} must be fixed, but is {shape_text(sizes)}. {NeedsShapes.ADVICE}")
    return numbers


Converter = Callable[[Emitter, Node], Tensor | Sequence[Tensor | None]]
