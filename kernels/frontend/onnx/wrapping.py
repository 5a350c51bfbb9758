"""Builds a model around a single node."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, helper

from kernels.frontend.onnx.schemas import NEWEST_OPSET
from kernels.ir.constants import Array
from kernels.ir.errors import GraphError, UnsupportedError


def model_around(
    node: NodeProto, inputs: Sequence[Any] | Mapping[str, Any], opset: int | None
) -> tuple[ModelProto, dict[str, Array]]:
    """Return a model that runs just `node`, and its input arrays by name.

    The model declares the exact dtypes and shapes of these arrays. `onnx_backend.run_node` uses it.
    """
    names = [name for name in node.input if name]
    if not isinstance(inputs, Mapping):
        if len(inputs) != len(names):
            raise GraphError(f"the {node.op_type} node takes the inputs {names}, but {len(inputs)} are given")
        inputs = dict(zip(names, inputs, strict=True))
    arrays = {name: np.asarray(array) for name, array in inputs.items()}
    outputs = [ValueInfoProto(name=name) for name in node.output if name]
    graph = helper.make_graph([node], node.op_type, [_declared(*item) for item in arrays.items()], outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset or NEWEST_OPSET)]), arrays


def _declared(name: str, array: Array) -> ValueInfoProto:
    try:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
    except (KeyError, ValueError):
        raise UnsupportedError(f"input '{name}': the dtype {array.dtype} is not supported") from None
