"""Turns a loaded case file into a graph, and matches the file's tensors to the graph's values.

One of our own recordings has its graph's text in `graph_param`. For an mlu-ops operator, the text is
assembled from the expressions that `operators.py` gives, with inputs named `x0`, `x1`, ... and outputs `y0`,
`y1`, ...
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kernels.ir.binding import Sizes, bind, concrete_shape
from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.errors import GraphError, suggestion
from kernels.ir.graph import Graph, Value
from kernels.ir.parser import parse
from kernels.ir.printer import type_text
from kernels.ir.sizes import storage_size
from kernels.record import Recording, Tensor
from kernels.record.tensors import ABSENT_ID, dense_strides
from kernels.replay.operators import HINTS, OPERATORS, Operator, OperatorCall, part_name
from kernels.runtime.recording import recorded_values

# A tensor of the case, and the index of one of its `parts`.
TensorPart = tuple[Tensor, int]


@dataclass(frozen=True)
class ReplayCase:
    """A case that is ready to run: a graph, with the file's tensor for each input and output.

    `outputs` has an entry for each of the graph's outputs, and then for each variable that it assigns.
    `has_own_graph` is true for our own recordings, and false for translated mlu-ops operators.
    """

    recording: Recording
    graph: Graph
    inputs: Mapping[str, TensorPart]
    outputs: Sequence[tuple[Value, TensorPart]]
    has_own_graph: bool

    @property
    def arrays(self) -> dict[str, Array]:
        """A new dictionary of the input arrays, by name."""
        return {name: _input_array(*source) for name, source in self.inputs.items()}

    @property
    def sizes(self) -> Sizes:
        """The value of each of the graph's symbols, from the shapes of the inputs."""
        return bind(self.graph, self.arrays)[1]

    @property
    def strides(self) -> dict[str, list[int]]:
        """The strides of the inputs and outputs that are not dense, by name.

        They count elements of the graph's dtype, so those of a complex tensor are doubled. Variables and the
        outputs of our own recordings are left out, because the runtime lays those out itself.
        """
        sources = {name: source for name, source in self.inputs.items() if name not in self.graph.variables}
        for value, (tensor, part) in () if self.has_own_graph else self.outputs:
            # No kernel can write an output that overlaps itself, so such an output is made dense.
            if storage_size(tensor.shape, tensor.strides) >= math.prod(tensor.shape):
                sources[value.name] = tensor, part
        return {
            name: [stride * (1 + tensor.element.is_complex) for stride in tensor.strides]
            for name, (tensor, _) in sources.items()
            if tensor.strides != dense_strides(tensor.shape) and 0 not in tensor.shape
        }


def translate_case(recording: Recording) -> ReplayCase:
    """Return the runnable form of a loaded case file, or raise `RecordError` if it cannot be replayed."""
    top, name = recording.block, recording.op_name
    has_own_graph = "graph_param" in top.fields
    if not has_own_graph and name not in OPERATORS:
        hint = suggestion(name, OPERATORS) or f" Those that can are {', '.join(OPERATORS)}."
        raise top.error(f"the operator {name!r} cannot be replayed.{hint}", "op_name")
    inputs, outputs = (
        [t for t in side if t.id != ABSENT_ID] for side in (recording.inputs, recording.outputs)
    )
    if not outputs:
        raise top.error("the case has no output, so nothing could be checked", "op_name")
    call = OperatorCall(recording, inputs, outputs)
    result = _read_own_graph(call) if has_own_graph else _translate_operator(call, OPERATORS[name])
    if unknown := [key for key in recording.param.fields if key not in (*call.read_params, *HINTS)]:
        key = unknown[0]
        hint = suggestion(key, call.read_params) or " It may change the result, so the case is not run."
        raise call.error(f"unknown parameter '{key}'.{hint}", key)
    return result


def _input_array(tensor: Tensor, part: int) -> Array:
    """Return the data of one part of an input. Only an empty input may lack a source."""
    if tensor.parts is not None:
        return tensor.parts[part]
    if 0 not in tensor.shape:
        raise tensor.block.error(
            f"the input '{tensor.id}' has no data; give it values, a path or random_data"
        )
    return np.empty(tensor.shape, numpy_dtype(tensor.dtype))


def _read_own_graph(call: OperatorCall) -> ReplayCase:
    """Parse the graph in one of our own recordings, and check that the file's tensors fit it."""
    recording, text = call.recording, call.get("text", str, "")
    try:
        graph = parse(text, recording.path.parent)
    except GraphError as error:
        raise call.error(f"in its graph, {error}", "text") from None
    inputs, outputs = recorded_values(graph)
    if (len(inputs), len(outputs)) != (len(call.inputs), len(call.outputs)):
        counts = f"{len(inputs)} inputs and {len(outputs)} outputs"
        raise call.error(f"its graph has {counts}, but it has {len(call.inputs)} and {len(call.outputs)}")
    sources = {value.name: (tensor, 0) for value, tensor in zip(inputs, call.inputs, strict=True)}
    pairs = [(value, (tensor, 0)) for value, tensor in zip(outputs, call.outputs, strict=True)]
    result = ReplayCase(recording, graph, sources, pairs, has_own_graph=True)
    try:
        sizes = result.sizes
    except GraphError as error:
        raise call.error(str(error), "text") from None
    for value, tensor in zip((*inputs, *outputs), (*call.inputs, *call.outputs), strict=True):
        fits = tensor.dtype is value.dtype and tensor.shape == concrete_shape(value.shape, sizes)
        if not fits or tensor.element.is_complex:
            raise tensor.block.error(f"this does not fit the graph's '{value.name}', {type_text(value)}")
    return result


def _translate_operator(call: OperatorCall, operator: Operator) -> ReplayCase:
    """Build the graph for a call of an mlu-ops operator."""
    count, outputs = len(call.inputs), call.outputs
    if not operator.min_inputs <= count <= operator.max_inputs:
        raise call.error(f"it cannot take {count} inputs; it needs {operator.min_inputs}")
    is_complex, rows = call.inputs[0].element.is_complex and operator.splits_complex, []
    for part in range(2 if is_complex else 1):
        call.part = part
        made = operator.expression(call)
        expressions = [made] if isinstance(made, str) else made
        if len(expressions) > len(outputs) or any(0 not in t.shape for t in outputs[len(expressions) :]):
            raise call.error(f"it gives {len(expressions)} outputs, but the case has {len(outputs)}")
        for number, (text, tensor) in enumerate(zip(expressions, outputs, strict=False)):
            rows.append((part_name("y", number, tensor, call.part), text, tensor, call.part))
    # Reject complex tensors that the operator treated as real, and real ones that it treated as complex.
    sources = list(call.graph_inputs.values())
    mismatches = [t for t, _ in sources if t.element.is_complex and (t, 1) not in sources]
    mismatches += [t for t, part in sources if part and not t.element.is_complex]
    mismatches += [t for _, _, t, _ in rows if t.element.is_complex != is_complex]
    if mismatches:
        tensor = mismatches[0]
        raise tensor.block.error(f"{call.recording.op_name} cannot have {tensor.element.name} here", "dtype")
    # Parse once to infer the type of each expression, and again after converting it to its output's type.
    first = _parse_graph(call, {name: text for name, text, _, _ in rows})
    fitted = {
        name: _fit_to_output(call, text, value, tensor)
        for (name, text, tensor, _), value in zip(rows, first.outputs, strict=True)
    }
    graph = _parse_graph(call, fitted)
    pairs = [(value, (tensor, part)) for value, (*_, tensor, part) in zip(graph.outputs, rows, strict=True)]
    return ReplayCase(call.recording, graph, call.graph_inputs, pairs, has_own_graph=False)


def _parse_graph(call: OperatorCall, results: Mapping[str, str]) -> Graph:
    """Parse a graph that declares the inputs used so far, and returns these named expressions."""
    lines = [f"{name}: {t.dtype}{list(t.shape) or ''}" for name, (t, _) in sorted(call.graph_inputs.items())]
    lines += [f"{name} = {text}" for name, text in results.items()]
    try:
        return parse("\n".join([*lines, f"return {', '.join(results)}"]))
    except GraphError as error:
        raise call.error(error.message) from None


def _fit_to_output(call: OperatorCall, text: str, value: Value, tensor: Tensor) -> str:
    """Wrap an expression in the reshape and the cast that give it the type of the case's output.

    Public cases keep or drop axes of length 1 freely, and `copy` may change the shape. Any other difference
    in shape is an error.
    """
    shape = concrete_shape(value.shape, {})
    if shape != tensor.shape:
        same = [n for n in shape if n != 1] == [n for n in tensor.shape if n != 1]
        if not (same or (0 in shape and 0 in tensor.shape) or call.recording.op_name == "copy"):
            gives = f"{call.recording.op_name} gives the shape {list(shape)}"
            raise tensor.block.error(f"{gives}, but this output has {list(tensor.shape)}", "shape")
        text = f"reshape({text}, {list(tensor.shape)})"
    return text if value.dtype is tensor.dtype else f"cast({text}, {tensor.dtype})"
