"""The target `onnxruntime`: the exported model on the CPU provider, with all its graph optimisations on."""

import ctypes
import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx

from kernels.backends.external.interface import Arrays
from kernels.backends.external.plugin import Compiled
from kernels.frontend.onnx.export.builder import OPSET, type_name
from kernels.frontend.onnx.export.model import export_model
from kernels.frontend.onnx.tensors import ONNX_TYPE_CODES
from kernels.ir.binding import Sizes, concrete_shape
from kernels.ir.constants import Array
from kernels.ir.dtypes import F16, F32, DType
from kernels.ir.errors import UnsupportedError
from kernels.ir.graph import Graph, Value

# Otherwise importing it starts a thread that reports to its makers, and every case depends on that thread's
# files.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as native

_PROVIDER = "CPUExecutionProvider"
# Its own log would repeat each error.
_ONLY_FATAL = 4
_JUNK_BYTE = 0x65
# The checks by which some ops deliberately refuse an empty tensor.
_REFUSES_EMPTY = re.compile(
    r"Only N can be zero|not defined for empty set|Size of X.shape\[axis:\] must be.*got 0"
)


class OnnxRuntimeTarget:
    """Where onnxruntime has no kernel for a dtype, as for most ops in bf16, the op runs in a wider one."""

    numerics: Mapping[str, Any] = {
        "base": "relaxed",
        "ignore_nan": True,
        "undefined_casts": True,
        "undefined_overflow": True,
        "division_by_zero": True,
    }

    def compile(self, graph: Graph) -> Compiled:
        model = export_model(graph, _has_kernel)
        run = _session_function(model.SerializeToString(), graph)
        run.attachments = {"model.txt": onnx.printer.to_text(model)}  # type: ignore[attr-defined]
        return run

    def compile_onnx(self, path: Path) -> Compiled:
        return _session_function(str(path))


@functools.cache
def _kernel_types() -> dict[str, list[Mapping[str, list[str]]]]:
    """Return for each op the types that each of its kernels takes, by type parameter."""
    found: dict[str, list[Mapping[str, list[str]]]] = {}
    for kernel in native.get_all_opkernel_def():
        _, last = kernel.version_range
        if kernel.provider == _PROVIDER and not kernel.domain and last >= OPSET:
            found.setdefault(kernel.op_name, []).append(kernel.type_constraints)
    return found


def _has_kernel(op_type: str, parameter: str, dtype: DType) -> bool:
    # It puts casts around an f16 op itself.
    wanted = {type_name(dtype), type_name(F32 if dtype is F16 else dtype)}
    return any(wanted.intersection(each.get(parameter, ())) for each in _kernel_types().get(op_type, ()))


def _session_function(model: bytes | str, graph: Graph | None = None) -> Compiled:
    """Return what runs a model. The outputs of its `graph` start as junk, to show an unwritten element."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL
    # It has its own thread pool, which this variable would not limit. The harness sets it to 1.
    threads = os.environ.get("OMP_NUM_THREADS", "")
    options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
    try:
        session = onnxruntime.InferenceSession(model, options, [_PROVIDER])
    except native.NotImplemented as error:
        raise UnsupportedError(str(error).rpartition(" : ")[2]) from None
    outputs = [each.name for each in session.get_outputs()]

    def run(inputs: Arrays, sizes: Sizes) -> Arrays:
        binding = session.io_binding()
        for each in session.get_inputs():
            binding.bind_ortvalue_input(each.name, _to_value(inputs[each.name]))
        junk = {each.name: _junk(each, sizes) for each in graph.roots} if graph else {}
        for name in outputs:
            binding.bind_ortvalue_output(name, junk[name]) if name in junk else binding.bind_output(name)
        try:
            session.run_with_iobinding(binding)
        except RuntimeError as error:
            if refusal := _REFUSES_EMPTY.search(str(error)):
                raise UnsupportedError(f"it refuses an empty tensor here: {refusal[0]}") from None
            raise
        return dict(zip(outputs, map(_to_array, binding.get_outputs()), strict=True))

    return run


def _junk(output: Value, sizes: Sizes) -> Any:
    code = ONNX_TYPE_CODES[output.dtype]
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(concrete_shape(output.shape, sizes), code)
    ctypes.memset(value.data_ptr(), _JUNK_BYTE, value.tensor_size_in_bytes())
    return value


# These two go by ONNX's own bytes, because onnxruntime's conversions lack bf16 and the storage dtypes.
def _to_value(array: Array) -> Any:
    tensor = onnx.numpy_helper.from_array(array)
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, tensor.data_type)
    if array.size:
        ctypes.memmove(value.data_ptr(), tensor.raw_data, value.tensor_size_in_bytes())
    return value


def _to_array(value: Any) -> Array:
    size = value.tensor_size_in_bytes()
    content = ctypes.string_at(value.data_ptr(), size) if size else b""
    tensor = onnx.TensorProto(dims=value.shape(), data_type=value.element_type(), raw_data=content)
    return onnx.numpy_helper.to_array(tensor)
