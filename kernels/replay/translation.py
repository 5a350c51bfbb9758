"""Turns a loaded case into a graph, and binds the case's tensors to it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kernels.ir.binding import Array, Sizes, bind, concrete, numpy_dtype
from kernels.ir.errors import GraphError, suggestion
from kernels.ir.graph import Graph, Value
from kernels.ir.parser import parse
from kernels.ir.printer import type_text
from kernels.ir.sizes import span_of
from kernels.record import Recording, Tensor
from kernels.record.tensors import ABSENT, dense_strides
from kernels.replay.operator_call import Call, part_name
from kernels.replay.operators import HINTS, OPERATORS, Operator
from kernels.runtime.recorded import tensors_of

# A tensor of the case, and which of its parts.
Source = tuple[Tensor, int]


@dataclass(frozen=True)
class Replayable:
    """`outputs` has a row for each of the graph's outputs and then for each variable that it assigns.

    `is_ours` if the case brought its own graph.
    """

    recording: Recording
    graph: Graph
    inputs: Mapping[str, Source]
    outputs: Sequence[tuple[Value, Source]]
    is_ours: bool

    @property
    def arrays(self) -> dict[str, Array]:
        return {name: _array(*source) for name, source in self.inputs.items()}

    @property
    def sizes(self) -> Sizes:
        return bind(self.graph, self.arrays)[1]

    @property
    def strides(self) -> dict[str, list[int]]:
        """Those that are not dense. A run of ours lays out its own variables and outputs."""
        sources = {name: source for name, source in self.inputs.items() if name not in self.graph.variables}
        for value, (tensor, part) in () if self.is_ours else self.outputs:
            # No kernel can write an output that overlaps itself, so such a one is made dense.
            if span_of(tensor.shape, tensor.strides) >= math.prod(tensor.shape):
                sources[value.name] = tensor, part
        return {
            name: [stride * (1 + tensor.element.is_complex) for stride in tensor.strides]
            for name, (tensor, _) in sources.items()
            if tensor.strides != dense_strides(tensor.shape) and 0 not in tensor.shape
        }


def replayable(recording: Recording) -> Replayable:
    top, name = recording.block, recording.op_name
    is_ours = "graph_param" in top.fields
    if not is_ours and name not in OPERATORS:
        hint = suggestion(name, OPERATORS) or f" Those that can are {', '.join(OPERATORS)}."
        raise top.error(f"the operator {name!r} cannot be replayed.{hint}", "op_name")
    inputs, outputs = ([t for t in side if t.id != ABSENT] for side in (recording.inputs, recording.outputs))
    if not outputs:
        raise top.error("the case has no output, so nothing could be checked", "op_name")
    call = Call(recording, inputs, outputs)
    result = _ours(call) if is_ours else _translated(call, OPERATORS[name])
    for key in (key for key in recording.param.fields if key not in (*call.read, *HINTS)):
        hint = suggestion(key, call.read) or " It may change the result, so the case is not run."
        raise call.error(f"unknown parameter '{key}'.{hint}", key)
    return result


def _array(tensor: Tensor, part: int) -> Array:
    if tensor.parts is not None:
        return tensor.parts[part]
    if 0 not in tensor.shape:
        raise tensor.block.error(
            f"the input '{tensor.id}' has no data; give it values, a path or random_data"
        )
    return np.empty(tensor.shape, numpy_dtype(tensor.dtype))


def _ours(call: Call) -> Replayable:
    recording, text = call.recording, call.get("text", str, "")
    try:
        graph = parse(text, recording.path.parent)
    except GraphError as error:
        raise call.error(f"in its graph, {error}", "text") from None
    inputs, outputs = tensors_of(graph)
    if (len(inputs), len(outputs)) != (len(call.inputs), len(call.outputs)):
        counts = f"{len(inputs)} inputs and {len(outputs)} outputs"
        raise call.error(f"its graph has {counts}, but it has {len(call.inputs)} and {len(call.outputs)}")
    sources = {value.name: (tensor, 0) for value, tensor in zip(inputs, call.inputs, strict=True)}
    pairs = [(value, (tensor, 0)) for value, tensor in zip(outputs, call.outputs, strict=True)]
    result = Replayable(recording, graph, sources, pairs, is_ours=True)
    try:
        sizes = result.sizes
    except GraphError as error:
        raise call.error(str(error), "text") from None
    for value, tensor in zip((*inputs, *outputs), (*call.inputs, *call.outputs), strict=True):
        fits = tensor.dtype is value.dtype and tensor.shape == concrete(value.shape, sizes)
        if not fits or tensor.element.is_complex:
            raise tensor.block.error(f"this does not fit the graph's '{value.name}', {type_text(value)}")
    return result


def _translated(call: Call, operator: Operator) -> Replayable:
    count, outputs = len(call.inputs), call.outputs
    if not operator.least_inputs <= count <= operator.most_inputs:
        raise call.error(f"it cannot take {count} inputs; it needs {operator.least_inputs}")
    is_complex, rows = call.inputs[0].element.is_complex and operator.by_parts, []
    for call.part in range(1 + is_complex):
        made = operator.expression(call)
        expressions = [made] if isinstance(made, str) else made
        if len(expressions) > len(outputs) or any(0 not in t.shape for t in outputs[len(expressions) :]):
            raise call.error(f"it gives {len(expressions)} outputs, but the case has {len(outputs)}")
        for number, (text, tensor) in enumerate(zip(expressions, outputs, strict=False)):
            rows.append((part_name("y", number, tensor, call.part), text, tensor, call.part))
    # A complex input of which one part went unread was taken for a real one.
    sources = list(call.used.values())
    misfits = [t for t, _ in sources if t.element.is_complex and (t, 1) not in sources]
    misfits += [t for t, part in sources if part and not t.element.is_complex]
    for tensor in misfits + [t for _, _, t, _ in rows if t.element.is_complex != is_complex]:
        raise tensor.block.error(f"{call.recording.op_name} cannot have {tensor.element.name} here", "dtype")
    first = _graph(call, {name: text for name, text, _, _ in rows})
    fitted = {
        name: _fitted(call, text, value, tensor)
        for (name, text, tensor, _), value in zip(rows, first.outputs, strict=True)
    }
    graph = _graph(call, fitted)
    pairs = [(value, (tensor, part)) for value, (*_, tensor, part) in zip(graph.outputs, rows, strict=True)]
    return Replayable(call.recording, graph, call.used, pairs, is_ours=False)


def _graph(call: Call, results: Mapping[str, str]) -> Graph:
    lines = [f"{name}: {t.dtype}{list(t.shape) or ''}" for name, (t, _) in sorted(call.used.items())]
    lines += [f"{name} = {text}" for name, text in results.items()]
    try:
        return parse("\n".join([*lines, f"return {', '.join(results)}"]))
    except GraphError as error:
        raise call.error(error.message) from None


def _fitted(call: Call, text: str, value: Value, tensor: Tensor) -> str:
    """Public cases keep or drop axes of length 1 as they please, and `copy` may change the shape."""
    shape = concrete(value.shape, {})
    if shape != tensor.shape:
        same = [n for n in shape if n != 1] == [n for n in tensor.shape if n != 1]
        if not (same or (0 in shape and 0 in tensor.shape) or call.recording.op_name == "copy"):
            gives = f"{call.recording.op_name} gives the shape {list(shape)}"
            raise tensor.block.error(f"{gives}, but this output has {list(tensor.shape)}", "shape")
        text = f"reshape({text}, {list(tensor.shape)})"
    return text if value.dtype is tensor.dtype else f"cast({text}, {tensor.dtype})"
