"""Looks up ONNX's own definition of an op: its signature in an opset, and its function body if it has one.

An opset is a numbered version of a domain's ops. ONNX defines some ops by a body of simpler ops, and the
importer inlines that body if the op has no converter.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from onnx import AttributeProto, FunctionProto, NodeProto, OperatorSetIdProto, TypeProto, defs, helper
from onnx.shape_inference import InferenceError

from kernels.frontend.importing.tensors import Tensor
from kernels.frontend.onnx.tensors import ONNX_TYPE_CODES
from kernels.ir.errors import GraphError, UnsupportedError

# The converters were written against the ops as they stood in this opset.
NEWEST_OPSET = 29

# A `defs.OpSchema`. Its type stub lacks most of what it has.
OpSchema: TypeAlias = Any


def canonical_domain(name: str) -> str:
    """Return the canonical name of a domain: ONNX's own is called both "" and "ai.onnx"."""
    return "" if name == "ai.onnx" else name


def opset_versions(imports: Sequence[OperatorSetIdProto]) -> dict[str, int]:
    """Return the opset that a model or a function imports for each domain."""
    return {canonical_domain(each.domain): each.version for each in imports}


def find_schema(node: NodeProto, opsets: Mapping[str, int]) -> OpSchema:
    """Return the schema of a node's op in the imported opset, or raise an error if there is none."""
    domain = canonical_domain(node.domain)
    if not defs.has(node.op_type, domain):
        name = f"{domain}.{node.op_type}" if domain else node.op_type
        raise UnsupportedError(f"the op {name} is not supported")
    if domain not in opsets:
        raise GraphError(f"the model imports no opset for the domain '{domain or 'ai.onnx'}'")
    opset = opsets[domain]
    if not domain and opset > defs.onnx_opset_version():
        raise UnsupportedError(f"opset {opset} is not supported; export the model at {NEWEST_OPSET} or lower")
    if node.op_type == "LayerNormalization":
        # onnxruntime had it before ONNX did, and its optimiser writes it into models of any opset.
        opset = max(opset, 17)
    if not (0 < opset < 2**31 and defs.has(node.op_type, opset, domain)):
        raise UnsupportedError(f"opset {opset} has no op {node.op_type}")
    return defs.get_schema(node.op_type, opset, domain)


def check_signature(node: NodeProto, attributes: Mapping[str, AttributeProto], schema: OpSchema) -> None:
    """Check a node's inputs, outputs and attributes against its op's schema."""
    for word, count, least, most in (
        ("input", len(node.input), schema.min_input, schema.max_input),
        ("output", len(node.output), schema.min_output, schema.max_output),
    ):
        if not least <= count <= most:
            limit = f"at least {least}" if count < least else f"at most {most}"
            raise GraphError(f"it has {count} {word}(s), but takes {limit}")
    for name, formal in zip(node.input, schema.inputs, strict=False):
        if not name and formal.option != defs.OpSchema.FormalParameterOption.Optional:
            raise GraphError(f"its input '{formal.name}' is missing")
    declared = schema.attributes
    for name, attribute in attributes.items():
        if name not in declared:
            raise UnsupportedError(f"the attribute '{name}' is not supported in this opset")
        if attribute.type != declared[name].type.value:
            raise GraphError(f"the attribute '{name}' must be of the type {declared[name].type.name}")
    if missing := [name for name, each in declared.items() if each.required and name not in attributes]:
        raise GraphError(f"the attribute '{missing[0]}' is missing")


def has_body(schema: OpSchema) -> bool:
    """Return whether ONNX defines the op as a function of other ops."""
    return bool(schema.has_function or schema.has_context_dependent_function)


def function_body(
    schema: OpSchema, opset: int, node: NodeProto, inputs: Sequence[Tensor | None]
) -> FunctionProto:
    """Return the function that defines an op, with the defaults of its attributes filled in.

    Some bodies are generated from the node's attributes and input types. So `node` must hold the attributes'
    values, not references to those of an enclosing function.
    """
    plain, special = schema.function_opset_versions, schema.context_dependent_function_opset_versions
    versions = sorted({*plain, *special})
    # Take the newest body that the opset allows, or failing that the oldest.
    version = max((each for each in versions if each <= opset), default=versions[0])
    if version in plain:
        text = schema.get_function_with_opset_version(version)
    else:
        types = [_type_proto(tensor).SerializeToString() for tensor in inputs]
        try:
            text = schema.get_context_dependent_function_with_opset_version(
                version, node.SerializeToString(), types
            )
        except (ValueError, RuntimeError, IndexError, InferenceError) as error:
            raise UnsupportedError(f"ONNX cannot spell it out in other ops: {error}") from None
    body = FunctionProto.FromString(text)
    if not body.node:
        raise UnsupportedError("ONNX cannot spell it out in other ops, for these inputs and attributes")
    defaults = (each.default_value for each in schema.attributes.values())
    body.attribute_proto.extend(default for default in defaults if default.type)
    return body


def _type_proto(tensor: Tensor | None) -> TypeProto:
    if tensor is None:
        return TypeProto()
    shape = [str(size) if size.constant is None else size.constant for size in tensor.shape]
    return helper.make_tensor_type_proto(ONNX_TYPE_CODES[tensor.dtype], shape)
