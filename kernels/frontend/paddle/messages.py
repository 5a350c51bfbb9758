"""The protobuf messages in `.pdmodel` and `.pdiparams` files, with only the fields that are read.

The field numbers and the codes of dtypes are those of Paddle's `framework.proto`.
"""

from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

# Each field's number and type, by its name. A `*` marks one that repeats.
_MESSAGES = {
    "Program": {"blocks": (1, "Block*")},
    "Block": {"variables": (3, "Variable*"), "operations": (4, "Operation*")},
    "Variable": {"name": (1, "string"), "type": (2, "Type"), "persistable": (3, "bool")},
    "Type": {"dense": (3, "Dense")},
    "Dense": {"tensor": (1, "Tensor")},
    "Tensor": {"dtype": (1, "int32"), "shape": (2, "int64*")},
    "Operation": {
        "inputs": (1, "Slot*"),
        "outputs": (2, "Slot*"),
        "type": (3, "string"),
        "attributes": (4, "Attribute*"),
    },
    "Slot": {"name": (1, "string"), "variables": (2, "string*")},
    "Attribute": {
        "name": (1, "string"),
        "int": (3, "int32"),
        "float": (4, "float"),
        "string": (5, "string"),
        "ints": (6, "int32*"),
        "floats": (7, "float*"),
        "bool": (10, "bool"),
        "long": (13, "int64"),
        "longs": (15, "int64*"),
        "doubles": (16, "double*"),
        "variable": (17, "string"),
        "variables": (18, "string*"),
        "double": (19, "double"),
        "scalar": (20, "Scalar"),
        "scalars": (21, "Scalar*"),
    },
    "Scalar": {"bool": (2, "bool"), "long": (3, "int64"), "double": (4, "double")},
}

_DTYPE_NAMES = {
    **dict(enumerate(("bool", "int16", "int32", "int64", "float16", "float32", "float64"))),
    **dict(enumerate(("uint8", "int8", "bfloat16", "complex64", "complex128"), 20)),
    32: "float8_e4m3fn",
    33: "float8_e5m2",
    36: "uint16",
    37: "uint32",
    38: "uint64",
}


def _declare_messages() -> descriptor_pool.DescriptorPool:
    file = FileDescriptorProto(name="paddle.proto", syntax="proto2")
    for message, fields in _MESSAGES.items():
        declared = file.message_type.add(name=message)
        for name, (number, text) in fields.items():
            kind = text.removesuffix("*")
            field = declared.field.add(name=name, number=number)
            field.label = field.LABEL_OPTIONAL if kind == text else field.LABEL_REPEATED
            field.type = FieldDescriptorProto.Type.Value(
                "TYPE_MESSAGE" if kind in _MESSAGES else f"TYPE_{kind.upper()}"
            )
            if kind in _MESSAGES:
                field.type_name = kind
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_POOL = _declare_messages()


def message_class(name: str) -> Any:
    """Return the class of one of the messages."""
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(name))


def dtype_name(code: int) -> str:
    """Return Paddle's name for the code of a dtype."""
    return _DTYPE_NAMES.get(code, f"number {code}")
