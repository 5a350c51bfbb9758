"""Converts ONNX's element types and stored tensors to ours."""

import math

import numpy as np
from onnx import SparseTensorProto, TensorProto, TypeProto, numpy_helper

from kernels.frontend.importing.tensors import KnownTensor
from kernels.ir import dtypes
from kernels.ir.dtypes import DType
from kernels.ir.errors import GraphError, UnsupportedError

_DTYPES_BY_CODE: dict[int, DType] = {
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
    TensorProto.FLOAT8E4M3FN: dtypes.F8E4M3,
    TensorProto.FLOAT8E5M2: dtypes.F8E5M2,
    TensorProto.FLOAT4E2M1: dtypes.F4E2M1,
    TensorProto.INT4: dtypes.I4,
    TensorProto.UINT4: dtypes.U4,
}
ONNX_TYPE_CODES = {dtype: code for code, dtype in _DTYPES_BY_CODE.items()}


def dtype_from_onnx(code: int) -> DType:
    """Return our dtype for an ONNX element type code, or raise `UnsupportedError`."""
    if code not in _DTYPES_BY_CODE:
        names = {number: name for name, number in TensorProto.DataType.items()}
        name = names.get(code, str(code))
        raise UnsupportedError(f"the dtype {name} ({name.lower()}) is not supported")
    return _DTYPES_BY_CODE[code]


def declared_dtype(declared: TypeProto) -> DType | None:
    """Return the dtype that an input or an output declares, or None if it declares none."""
    kind = declared.WhichOneof("value")
    if kind not in (None, "tensor_type"):
        raise UnsupportedError(f"only tensors are supported, not the type {kind.removesuffix('_type')}")
    return dtype_from_onnx(declared.tensor_type.elem_type) if declared.tensor_type.elem_type else None


def tensor_from_onnx(tensor: TensorProto) -> KnownTensor:
    """Convert a `TensorProto`, such as an initialiser, and check that it has all its elements."""
    dtype = dtype_from_onnx(tensor.data_type)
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
    # Any byte but 0 is true, and a size that is made from a bool must be 0 or 1.
    return KnownTensor.of(array.view("u1") != 0 if dtype is dtypes.BOOL else array, dtype)


def sparse_from_onnx(sparse: SparseTensorProto) -> KnownTensor:
    """Convert a sparse tensor to a dense one. Its indices are flat positions, or rows of coordinates."""
    values, indices = tensor_from_onnx(sparse.values), tensor_from_onnx(sparse.indices).array
    try:
        dense = np.zeros(tuple(sparse.dims), values.array.dtype)
        dense.flat[np.ravel_multi_index(tuple(indices.T), dense.shape) if indices.ndim == 2 else indices] = (
            values.array
        )
    except (ValueError, IndexError, TypeError, MemoryError):
        raise GraphError(
            f"its sparse data does not fit the shape {list(sparse.dims)}. Export the model again"
        ) from None
    return KnownTensor(dense, values.dtype)
