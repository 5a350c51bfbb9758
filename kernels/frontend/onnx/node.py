"""The view of an ONNX node that its converter gets: input tensors and typed attributes.

`Node` hides the differences between opsets where it can. For example, `sizes` reads a list whether the opset
gives it as an attribute or as an input.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from onnx import AttributeProto, helper
from onnx.defs import OpSchema

from kernels.frontend.importing.emitter import Emitter
from kernels.frontend.importing.errors import NeedsShapes, NeedsValues, static_sizes
from kernels.frontend.importing.tensors import KnownTensor, Tensor
from kernels.ir.attributes import normalise_axis
from kernels.ir.errors import GraphError, UnsupportedError
from kernels.ir.sizes import Size, shape_text


class Node:
    """One node that is being converted. `node[i]` is its input `i`, which must be present.

    `version` is the opset in which the op last changed. `outputs` has a flag for each output, which is true
    if the model uses it. `unread` holds the attributes that the converter has not read. The importer rejects
    any that remain, so an unknown attribute is never silently ignored.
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
        """All the inputs, none of which may be omitted."""
        return [self[position] for position in range(len(self._inputs))]

    def optional(self, position: int) -> Tensor | None:
        """Return an input, or None if it is omitted."""
        return self._inputs[position] if position < len(self._inputs) else None

    def position_of(self, name: str) -> int | None:
        """Return the position of the input called `name`, or None if the op has none in this opset."""
        return next((n for n, formal in enumerate(self._schema.inputs) if formal.name == name), None)

    def wants(self, output: int) -> bool:
        """Return whether the model uses an optional output."""
        return any(self.outputs[output : output + 1])

    def attribute(self, name: str, default: Any = None) -> Any:
        """Return an attribute's value, or else ONNX's default in this opset, or else `default`."""
        self.unread.pop(name, None)
        declared = self._schema.attributes.get(name)
        proto = self._attributes.get(name, declared.default_value if declared else None)
        if proto is None or not proto.type:
            return default
        value = helper.get_attribute_value(proto)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def choice(self, name: str, *supported: Any) -> Any:
        """Return an attribute that must be one of `supported`, the first of which is the fallback default."""
        value = self.attribute(name, supported[0])
        if value not in supported:
            listed = ", ".join(map(repr, supported))
            raise UnsupportedError(f"{name}={value!r} is not supported, only {listed}")
        return value

    def flag(self, name: str) -> bool:
        """Return an attribute that must be 0 or 1, as a bool."""
        return bool(self.choice(name, 0, 1))

    def ignore(self, *names: str) -> None:
        """Mark attributes as read. Use this only for those that cannot change the result."""
        for name in names:
            self.unread.pop(name, None)

    def axis(self, default: int | None = None) -> int:
        """Return the `axis` attribute as a non-negative axis of the first input."""
        return normalise_axis(self.attribute("axis", default), len(self[0].shape))

    def known(self, position: int) -> KnownTensor:
        """Return an input whose elements must be known during the import.

        If they are not, the error says what would help: `NeedsValues` if they come from the elements of a run
        input, or `NeedsShapes` if they may come from a symbolic size.
        """
        tensor = self[position]
        if isinstance(tensor, KnownTensor):
            return tensor
        subject = f"its input '{self._schema.inputs[position].name}' must be known when the model is loaded"
        run_inputs, steps = self._emit.builder.sources(tensor)
        if run_inputs:
            names = [value.name for value in run_inputs]
            raise NeedsValues(f"{subject}, but comes from the elements of {', '.join(names)}", names)
        if any(size.symbols for value in self._emit.builder.run_inputs for size in value.shape):
            raise NeedsShapes(f"{subject}, but only a run can work it out")
        raise UnsupportedError(
            f"{subject}, but comes from {steps[0].op}, which is not worked out until a run"
        )

    def sizes(self, name: str) -> list[Size] | None:
        """Return a list of sizes from the attribute or the input called `name`, or None if it is omitted."""
        if name in self._attributes:
            return list(map(Size.of, self.attribute(name)))
        if (position := self.position_of(name)) is None or (tensor := self.optional(position)) is None:
            return None
        if not tensor.dtype.is_integer or len(tensor.shape) > 1:
            raise GraphError(
                f"'{name}' must be a list of integers, not {tensor.dtype}{shape_text(tensor.shape)}"
            )
        # An empty tensor has no elements to know, even if it is a run input.
        return [] if tensor.shape == (Size.of(0),) else self.known(position).sizes

    def integers(self, name: str) -> list[int] | None:
        """Return a list as `sizes` does, but as plain ints. A symbolic entry raises `NeedsShapes`."""
        sizes = self.sizes(name)
        return None if sizes is None else static_sizes(f"'{name}'", sizes)


# Translates one node. It returns the node's output, or all its outputs with None for any that it lacks.
Converter = Callable[[Emitter, Node], Tensor | Sequence[Tensor | None]]
