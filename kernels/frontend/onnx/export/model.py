"""Translates a graph into an ONNX model, one instruction at a time."""

from onnx import ModelProto, ValueInfoProto, helper, numpy_helper

from kernels.frontend.onnx.export.builder import HasKernel, ModelBuilder, Tensor, element_type
from kernels.frontend.onnx.export.ops import ELEMENTWISE
from kernels.frontend.onnx.export.shapes import SHAPED
from kernels.ir.binding import concrete_shape
from kernels.ir.constants import array_from_bytes, scalar_array
from kernels.ir.errors import UnsupportedError
from kernels.ir.graph import Graph, Instruction, Value


def export_model(graph: Graph, has_kernel: HasKernel = lambda op_type, parameter, dtype: True) -> ModelProto:
    """Return a graph as a model, or raise one `UnsupportedError` that names every op that ONNX lacks.

    An op that ONNX's schema or `has_kernel` rules out for a dtype is computed in a wider one, between casts.
    """
    graph = graph.pruned()
    builder, lacking = ModelBuilder(graph, has_kernel), []
    for instruction in graph:
        try:
            _export(builder, instruction)
        except UnsupportedError as error:
            lacking.append(f"{instruction.op}: {error}")
    if lacking:
        raise UnsupportedError("; ".join(dict.fromkeys(lacking)))
    weights = [
        numpy_helper.from_array(
            array_from_bytes(graph.constants[each.name], each.dtype, concrete_shape(each.shape, {})),
            each.name,
        )
        for each in graph.inputs
        if each.name in graph.constants
    ]
    read = {name for node in builder.nodes for name in node.input}
    body = helper.make_graph(
        builder.nodes,
        graph.name or "graph",
        [_declaration(each) for each in graph.inputs if each.name not in graph.constants],
        list(map(_declaration, graph.roots)),
        [*weights, *(each for each in builder.initializers if each.name in read)],
    )
    opsets = [helper.make_opsetid("", builder.opset)]
    return helper.make_model(
        body, opset_imports=opsets, ir_version=helper.find_min_ir_version_for(opsets), producer_name="kernels"
    )


def _export(builder: ModelBuilder, instruction: Instruction) -> None:
    """Add an instruction's nodes. The last of them gives its result, under the result's own name."""
    builder.prefix, first = instruction.result.name, len(builder.nodes)
    operands = [
        Tensor(builder, each.name, each.dtype)
        if isinstance(each, Value)
        else builder.constant(scalar_array(each.number, each.dtype))
        for each in instruction.operands
    ]
    if instruction.op in ELEMENTWISE:
        result = ELEMENTWISE[instruction.op](*operands, **instruction.attributes)
    elif instruction.op in SHAPED:
        result = SHAPED[instruction.op](builder, instruction, *operands)
    else:
        raise UnsupportedError("ONNX has no such op")
    if len(builder.nodes) == first or builder.nodes[-1].output[0] != result.name:
        builder.node("Identity", [result], result.dtype)
    builder.nodes[-1].output[0] = instruction.result.name


def _declaration(value: Value) -> ValueInfoProto:
    """Return a value's name and type. A size that is not fixed is named by its text, such as `2 * n`."""
    shape = [str(size) if size.constant is None else size.constant for size in value.shape]
    return helper.make_tensor_value_info(value.name, element_type(value.dtype), shape)
