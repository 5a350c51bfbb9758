"""Translates a model node by node, by calling each op's converter or inlining the function that defines it.

A node is handled by the first of these that exists: a function of the model's own, a converter from `ops/`,
or the body by which ONNX defines the op. An `If` becomes the branch that it takes. Only the names of the
top-level graph are kept in the result. Values inside an inlined function get generated names.

What is not supported is noted, and the import goes on without it, so that one error can list all that is
missing.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

from kernels.frontend.importing.emitter import Emitter
from kernels.frontend.importing.errors import NeedsShapes, Refusals, advising_shapes, error_context
from kernels.frontend.importing.graph_builder import GraphBuilder
from kernels.frontend.importing.tensors import Tensor
from kernels.frontend.onnx import schemas
from kernels.frontend.onnx.inputs import read_inputs, required_inputs
from kernels.frontend.onnx.model import Model
from kernels.frontend.onnx.node import Node
from kernels.frontend.onnx.ops import CONVERTERS, OLDEST_VERSIONS
from kernels.frontend.onnx.schemas import OpSchema
from kernels.frontend.onnx.structure import first_name, names_read, needed_names, node_context, sorted_nodes
from kernels.frontend.onnx.tensors import declared_dtype, sparse_from_onnx, tensor_from_onnx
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
    call = "load_onnx(model, shapes={NAME: [...]}), or use kernels.onnx_backend"
    with error_context(model.label), advising_shapes(call):
        return _Importer(model.proto).graph(shapes, values)


class _Importer:
    """The state of one import."""

    def __init__(self, model: ModelProto) -> None:
        self.source = graph = model.graph
        self.functions = {(each.domain, each.name, each.overload): each for each in model.functions}
        self.top = _Scope(schemas.opset_versions(model.opset_import))
        names = [*(each.name for each in graph.input), *_initialisers(graph)]
        self.builder = GraphBuilder([*names, *(name for node in graph.node for name in node.output)])
        self.emit = Emitter(self.builder)
        self.refusals = Refusals()

    def graph(self, shapes: Mapping[str, Sequence[int | str]], values: Mapping[str, Any]) -> Graph:
        """Translate the inputs, the initialisers and the nodes, and return the finished graph."""
        source, nodes = self.source, sorted_nodes(self.source.node)
        needed = needed_names(source, nodes)
        # Look for unsupported ops first: otherwise the user may be asked for shapes or values in vain.
        self.check_ops([node for node in nodes if not needed.isdisjoint(node.output)], self.top)
        for role, declared_values in (("input", required_inputs(source)), ("output", source.output)):
            for each in declared_values:
                with self.refusals.noting(), error_context(f"{role} '{each.name}'"):
                    declared_dtype(each.type)
        with self.refusals.noting():
            for name, tensor in read_inputs(source, shapes, values):
                self.define(name, tensor)
        for name, read in _initialisers(source).items():
            with self.refusals.noting(name in needed), error_context(f"initialiser '{name}'"):
                self.define(name, read())
        refused = {each.name for each in source.input} | set(_initialisers(source))
        refused -= self.top.tensors.keys()
        for node in nodes:
            if refused.isdisjoint(names_read(node)):
                with self.refusals.noting(not needed.isdisjoint(node.output)):
                    self.translate(node)
            refused |= {name for name in node.output if name and name not in self.top.tensors}
        self.refusals.raise_any()
        for output in source.output:
            with error_context(f"output '{output.name}'"):
                declared, found = declared_dtype(output.type), self.top.find(output.name)
                if found is not None and declared not in (None, found.dtype):
                    raise GraphError(f"it is declared as {declared}, but is {found.dtype}")
        return self.builder.graph(source.name or "graph", (output.name for output in source.output))

    def check_ops(self, nodes: Sequence[NodeProto], scope: _Scope) -> None:
        """Note each op that has no translation, in the model's own functions too."""
        pending, seen = [(node, scope) for node in reversed(nodes)], set()
        while pending:
            node, own = pending.pop()
            if (function := self.find_function(node)) is None:
                with self.refusals.noting(), node_context(node):
                    self.supported_schema(node, own)
            elif (key := (function.domain, function.name, function.overload)) not in seen:
                seen.add(key)
                inner = _Scope({**own.opsets, **schemas.opset_versions(function.opset_import)})
                pending += [(each, inner) for each in reversed(function.node)]

    def translate(self, node: NodeProto) -> None:
        """Translate a node of the top-level graph, and give its outputs their names."""
        self.builder.name_prefix = first_name(node.output) or node.op_type
        start, results = len(self.builder.instructions), self.call(node, self.top)
        # A node may return one tensor as several outputs. The first renames it, and the others copy it.
        renamed: dict[Tensor, Tensor] = {}
        for name, result in results.items():
            is_repeat = result in renamed
            renamed[result] = self.define(name, renamed.get(result, result), None if is_repeat else start)

    def define(self, name: str, tensor: Tensor, start: int | None = None) -> Tensor:
        """Give a tensor a top-level name, as `Emitter.name` does, and check that the name is new."""
        if not name or name in self.top.tensors:
            raise GraphError(f"the name '{name}' is given twice" if name else "an input has no name")
        self.top.tensors[name] = tensor = self.emit.name(tensor, name, start)
        return tensor

    def find_function(self, node: NodeProto) -> FunctionProto | None:
        """Return the model's own function that a node calls, or None."""
        return self.functions.get((node.domain, node.op_type, node.overload))

    def supported_schema(self, node: NodeProto, scope: _Scope) -> OpSchema:
        """Return a node's schema, or raise `UnsupportedError` if its op has no converter and no body."""
        schema = schemas.find_schema(node, scope.opsets)
        if not (_has_converter(schema) or schemas.has_body(schema) or schema.name == "If"):
            has_other_version = not schema.domain and schema.name in CONVERTERS
            version = f" as opset {schema.since_version} defines it" if has_other_version else ""
            raise UnsupportedError(f"the op {node.op_type} is not supported{version}")
        return schema

    def call(self, node: NodeProto, scope: _Scope) -> dict[str, Tensor]:
        """Translate one node, and return its outputs by name."""
        with node_context(node):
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
        node = Node(self.emit, schema, inputs, attributes, list(map(bool, proto.output)))
        if schema.name == "If":
            return self.take_branch(node, scope)
        if not _has_converter(schema):
            given = [name if each else "" for name, each in zip(proto.input, inputs, strict=True)]
            call = NodeProto(
                op_type=proto.op_type, input=given, output=proto.output, attribute=attributes.values()
            )
            body = schemas.function_body(schema, scope.opsets[schema.domain], call, inputs)
            return self.inline(body, inputs, attributes, scope)
        # The first opsets have this hint about memory reuse.
        node.ignore("consumed_inputs")
        results = CONVERTERS[schema.name](self.emit, node)
        if node.unread:
            raise UnsupportedError(f"the attribute '{next(iter(node.unread))}' is not supported")
        return [results] if isinstance(results, Tensor) else results

    def take_branch(self, node: Node, outer: _Scope) -> Sequence[Tensor | None]:
        """Translate the branch of an `If` that its condition selects, which sees the names around it."""
        condition = node.known(0)
        if condition.is_symbolic:
            raise NeedsShapes("its condition depends on the inputs' sizes")
        if condition.number is None:
            raise GraphError("its condition must have one element")
        branch: GraphProto = node.attribute("then_branch" if condition.number else "else_branch")
        stored = {name: read() for name, read in _initialisers(branch).items()}
        scope = dataclasses.replace(outer, tensors=outer.tensors | stored)
        for inner in sorted_nodes(branch.node):
            scope.tensors.update(self.call(inner, scope))
        return [scope.find(output.name) for output in branch.output]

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
        for node in sorted_nodes(function.node):
            scope.tensors.update(self.call(node, scope))
        return [scope.tensors.get(name) for name in function.output]


def _initialisers(graph: GraphProto) -> dict[str, Callable[[], Tensor]]:
    """Return what reads each of a graph's stored tensors. Of two with one name the last counts."""
    dense = {each.name: functools.partial(tensor_from_onnx, each) for each in graph.initializer}
    return {
        **dense,
        **{each.values.name: functools.partial(sparse_from_onnx, each) for each in graph.sparse_initializer},
    }


def _has_converter(schema: OpSchema) -> bool:
    """Return whether a converter implements this version of the op."""
    versions = range(OLDEST_VERSIONS.get(schema.name, 1), schemas.NEWEST_OPSET + 1)
    return not schema.domain and schema.name in CONVERTERS and schema.since_version in versions


def _resolve_attributes(node: NodeProto, scope: _Scope) -> dict[str, AttributeProto]:
    """Return a node's attributes by name, with references to the enclosing call's attributes resolved.

    A reference to an attribute that the call does not have is dropped.
    """
    attributes = {}
    # A name that starts with two underscores is a tool's own note.
    for attribute in (each for each in node.attribute if not each.name.startswith("__")):
        if not attribute.ref_attr_name:
            attributes[attribute.name] = attribute
        elif attribute.ref_attr_name in scope.attributes:
            attributes[attribute.name] = copy = AttributeProto()
            copy.CopyFrom(scope.attributes[attribute.ref_attr_name])
            copy.name = attribute.name
    return attributes
