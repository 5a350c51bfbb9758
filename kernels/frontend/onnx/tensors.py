"""The importer's tensors, and the conversion of ONNX's element types and stored tensors to them."""

import math

from onnx import TensorProto, TypeProto, numpy_helper

from kernels.frontend.onnx.known import Known
from kernels.ir import dtypes
from kernels.ir.dtypes import DType
from kernels.ir.errors import GraphError, UnsupportedError

DTYPES: dict[int, DType] = {
    TensorProto.BOOL: dtypes.BOOL,
    TensorProto.INT8: dtypes.I8,
    TensorProto.INT16: dtypes.I16,
    TensorProto.INT32: dtypes.I32,
    TensorProto.INT64: dtypes.I64,
    TensorProto.UINT8: dtypes.U8,
    TensorProto.UINT16: dtypes.U16,
    TensorProto.UINT32: dtypes.U32,
    TensorProto.UINT64: dtypes.U64,
    TensorProto.FLOAT16: dtypes.F16,
    TensorProto.BFLOAT16: dtypes.BF16,
    TensorProto.FLOAT: dtypes.F32,
    TensorProto.DOUBLE: dtypes.F64,
}
CODES = {dtype: code for code, dtype in DTYPES.items()}


def dtype_of(code: int) -> DType:
    """Return our dtype for an ONNX element type code, or raise `UnsupportedError`."""
    if code not in DTYPES:
        names = {number: name for name, number in TensorProto.DataType.items()}
        name = names.get(code, str(code))
        raise UnsupportedError(f"the dtype {name} ({name.lower()}) is not supported")
    return DTYPES[code]


def declared_dtype(declared: TypeProto) -> DType | None:
    """Return the dtype that an input or an output declares, or None if it declares none."""
    kind = declared.WhichOneof("value")
    if kind not in (None, "tensor_type"):
        raise UnsupportedError(f"only tensors are supported, not the type {kind.removesuffix('_type')}")
    return dtype_of(declared.tensor_type.elem_type) if declared.tensor_type.elem_type else None


def constant_of(tensor: TensorProto) -> Known:
    """Convert a `TensorProto`, such as an initialiser, and check that it has all its elements."""
    dtype = dtype_of(tensor.data_type)
    if tensor.HasField("segment"):
        raise UnsupportedError("a tensor in segments is not supported")
    try:
        array = numpy_helper.to_array(tensor)
    except (ValueError, TypeError, OverflowError):
        array = None
    if array is None or array.shape != tuple(tensor.dims):
        raise GraphError(
            f"its data is not the {math.prod(tensor.dims)} elements of {dtype}{list(tensor.dims)}."
            " The model or its external data is cut short or damaged. Export or download it again"
        )
    # In a file any byte but 0 is true, whereas kernels rely on a bool being 0 or 1.
    return Known.of(array.view("u1") != 0 if dtype is dtypes.BOOL else array, dtype)
