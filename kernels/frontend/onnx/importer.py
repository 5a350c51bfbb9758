"""Translates a model node by node, by calling each op's converter or inlining the function that defines it.

A node is handled by the first of these that exists: a function of the model's own, a converter from `ops/`,
or the body by which ONNX defines the op. Only the names of the top-level graph are kept in the result. Values
inside an inlined function get generated names.
"""

import contextlib
import graphlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

from kernels.frontend.onnx import schemas
from kernels.frontend.onnx.emitter import Emitter
from kernels.frontend.onnx.errors import error_context
from kernels.frontend.onnx.graph_builder import GraphBuilder
from kernels.frontend.onnx.inputs import read_inputs
from kernels.frontend.onnx.model import Model
from kernels.frontend.onnx.node import Node
from kernels.frontend.onnx.ops import CONVERTERS, OLDEST_VERSIONS
from kernels.frontend.onnx.schemas import OpSchema
from kernels.frontend.onnx.tensors import KnownTensor, Tensor, declared_dtype, tensor_from_onnx
from kernels.ir.errors import GraphError, UnsupportedError
from kernels.ir.graph import Graph

_MAX_CALL_DEPTH = 64


@dataclass(frozen=True)
class _Scope:
    """The names that are visible in the top-level graph, or in one call of a function.

    In `tensors`, None marks an optional input that the caller omitted. `attributes` are those of the call.
    """

    opsets: Mapping[str, int]
    tensors: dict[str, Tensor | None] = field(default_factory=dict)
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)
    depth: int = 0

    def find(self, name: str) -> Tensor | None:
        """Return the tensor called `name`, or None for an omitted input, whose name may be empty."""
        if name and name not in self.tensors:
            raise GraphError(f"nothing makes '{name}'")
        return self.tensors.get(name)


def import_model(model: Model, shapes: Mapping[str, Sequence[int | str]], values: Mapping[str, Any]) -> Graph:
    """Translate a model that has been read. `shapes` and `values` are as for `load_onnx`."""
    with error_context(model.label):
        return _Importer(model.proto).graph(shapes, values)


class _Importer:
    """The state of one import."""

    def __init__(self, model: ModelProto) -> None:
        self.source = graph = model.graph
        self.functions = {(each.domain, each.name, each.overload): each for each in model.functions}
        self.top = _Scope(schemas.opset_versions(model.opset_import))
        names = [each.name for each in graph.input] + [each.name for each in graph.initializer]
        self.builder = GraphBuilder([*names, *(name for node in graph.node for name in node.output)])
        self.emit = Emitter(self.builder)

    def graph(self, shapes: Mapping[str, Sequence[int | str]], values: Mapping[str, Any]) -> Graph:
        """Translate the inputs, the initialisers and the nodes, and return the finished graph."""
        source, nodes = self.source, _sort_nodes(self.source)
        # Report an unsupported op first: otherwise the user may be asked for shapes or values in vain.
        for node in nodes:
            if self.find_function(node) is None:
                with _node_context(node):
                    self.supported_schema(node, self.top)
        if source.sparse_initializer:
            sparse = source.sparse_initializer[0]
            raise UnsupportedError(f"the sparse initialiser '{sparse.values.name}' is not supported")
        for name, tensor in read_inputs(source, shapes, values):
            self.define(name, tensor)
        for stored in source.initializer:
            with error_context(f"initialiser '{stored.name}'"):
                self.define(stored.name, tensor_from_onnx(stored))
        for node in nodes:
            self.builder.name_prefix = next(filter(None, node.output), node.op_type)
            start, results = len(self.builder.instructions), self.call(node, self.top)
            # A node may return one tensor as several outputs. The first renames it, and the others copy it.
            renamed: dict[Tensor, Tensor] = {}
            for name, result in results.items():
                is_repeat = result in renamed
                renamed[result] = self.define(name, renamed.get(result, result), None if is_repeat else start)
        for output in source.output:
            with error_context(f"output '{output.name}'"):
                declared, found = declared_dtype(output.type), self.top.find(output.name)
                if found is not None and declared not in (None, found.dtype):
                    raise GraphError(f"it is declared as {declared}, but is {found.dtype}")
        return self.builder.graph(source.name or "graph", (output.name for output in source.output))

    def define(self, name: str, tensor: Tensor, start: int | None = None) -> Tensor:
        """Give a tensor one of the model's top-level names, and return the tensor that later nodes read.

        The instructions from index `start` on have only generated names, so their results may be renamed.
        """
        if not name or name in self.top.tensors:
            raise GraphError(f"the name '{name}' is given twice" if name else "an input has no name")
        if isinstance(tensor, KnownTensor) and not tensor.is_symbolic:
            self.builder.name_constant(tensor, name)
        elif isinstance(tensor, KnownTensor):
            # Later nodes go on reading the symbolic elements. This value exists only to be fetched.
            self.builder.name_value(self.emit.materialise(tensor), name)
        elif tensor.name == name:
            # Only a run input arrives with the model's name, since generated names avoid those.
            self.builder.run_inputs.append(tensor)
        else:
            tensor = self.builder.name_value(tensor, name, start)
        self.top.tensors[name] = tensor
        return tensor

    def find_function(self, node: NodeProto) -> FunctionProto | None:
        """Return the model's own function that a node calls, or None."""
        return self.functions.get((node.domain, node.op_type, node.overload))

    def supported_schema(self, node: NodeProto, scope: _Scope) -> OpSchema:
        """Return a node's schema, or raise `UnsupportedError` if its op has no converter and no body."""
        schema = schemas.find_schema(node, scope.opsets)
        if not _has_converter(schema) and not schemas.has_body(schema):
            has_other_version = not schema.domain and schema.name in CONVERTERS
            version = f" as opset {schema.since_version} defines it" if has_other_version else ""
            raise UnsupportedError(f"the op {node.op_type} is not supported{version}")
        return schema

    def call(self, node: NodeProto, scope: _Scope) -> dict[str, Tensor]:
        """Translate one node, and return its outputs by name."""
        with _node_context(node):
            inputs, attributes = list(map(scope.find, node.input)), _resolve_attributes(node, scope)
            if function := self.find_function(node):
                results = self.inline(function, inputs, attributes, scope)
            else:
                results = self.convert(node, inputs, attributes, scope)
            named: dict[str, Tensor] = {}
            for position, name in enumerate(node.output):
                if not name:
                    continue
                result = results[position] if position < len(results) else None
                if result is None:
                    raise UnsupportedError(f"its output {position}, '{name}', is not supported")
                named[name] = result
            return named

    def convert(
        self,
        proto: NodeProto,
        inputs: Sequence[Tensor | None],
        attributes: Mapping[str, AttributeProto],
        scope: _Scope,
    ) -> Sequence[Tensor | None]:
        """Translate a standard op with its converter, or else by inlining the body that ONNX gives it."""
        schema = self.supported_schema(proto, scope)
        schemas.check_signature(proto, attributes, schema)
        if not _has_converter(schema):
            given = [name if each else "" for name, each in zip(proto.input, inputs, strict=True)]
            call = NodeProto(
                op_type=proto.op_type, input=given, output=proto.output, attribute=attributes.values()
            )
            body = schemas.function_body(schema, scope.opsets[schema.domain], call, inputs)
            return self.inline(body, inputs, attributes, scope)
        node = Node(self.emit, schema, inputs, attributes, list(map(bool, proto.output)))
        # The first opsets have this hint about memory reuse.
        node.ignore("consumed_inputs")
        results = CONVERTERS[schema.name](self.emit, node)
        if node.unread:
            raise UnsupportedError(f"the attribute '{next(iter(node.unread))}' is not supported")
        return [results] if isinstance(results, Tensor) else results

    def inline(
        self,
        function: FunctionProto,
        inputs: Sequence[Tensor | None],
        attributes: Mapping[str, AttributeProto],
        caller: _Scope,
    ) -> Sequence[Tensor | None]:
        """Translate a function's nodes in a new scope, and return the function's outputs."""
        if caller.depth == _MAX_CALL_DEPTH:
            raise GraphError("functions call each other without end")
        if len(inputs) > len(function.input):
            raise GraphError(f"it has {len(inputs)} input(s), but takes at most {len(function.input)}")
        scope = _Scope(
            {**caller.opsets, **schemas.opset_versions(function.opset_import)},
            dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False)),
            {**{default.name: default for default in function.attribute_proto}, **attributes},
            caller.depth + 1,
        )
        for node in function.node:
            scope.tensors.update(self.call(node, scope))
        return [scope.tensors.get(name) for name in function.output]


def _has_converter(schema: OpSchema) -> bool:
    """Return whether a converter implements this version of the op."""
    versions = range(OLDEST_VERSIONS.get(schema.name, 1), schemas.NEWEST_OPSET + 1)
    return not schema.domain and schema.name in CONVERTERS and schema.since_version in versions


def _resolve_attributes(node: NodeProto, scope: _Scope) -> dict[str, AttributeProto]:
    """Return a node's attributes by name, with references to the enclosing call's attributes resolved.

    A reference to an attribute that the call does not have is dropped.
    """
    attributes = {}
    for attribute in node.attribute:
        if not attribute.ref_attr_name:
            attributes[attribute.name] = attribute
        elif attribute.ref_attr_name in scope.attributes:
            attributes[attribute.name] = copy = AttributeProto()
            copy.CopyFrom(scope.attributes[attribute.ref_attr_name])
            copy.name = attribute.name
    return attributes


def _sort_nodes(graph: GraphProto) -> Sequence[NodeProto]:
    """Return the graph's nodes in topological order.

    ONNX requires that order already, but edited models often break it.
    """
    producers = {name: number for number, node in enumerate(graph.node) for name in node.output if name}
    reads = {
        number: [producers[name] for name in node.input if name in producers]
        for number, node in enumerate(graph.node)
    }
    if all(producer < number for number in reads for producer in reads[number]):
        return graph.node
    try:
        return [graph.node[number] for number in graphlib.TopologicalSorter(reads).static_order()]
    except graphlib.CycleError as cycle:
        with _node_context(graph.node[cycle.args[1][0]]):
            raise GraphError("it depends on its own output") from None


def _node_context(node: NodeProto) -> contextlib.AbstractContextManager[None]:
    """Prefix error messages with the node's op, and its name or else its first output's."""
    return error_context(f"{node.op_type} node '{node.name or next(filter(None, node.output), '')}'")
