"""Runs $KERNELS_IN/graph.onnx with OpenVINO on the CPU. Copy it for another compiler or a board."""

import os
import sys
from pathlib import Path

import numpy as np

# Without this package it sends no usage statistics.
sys.modules["openvino_telemetry"] = None
import openvino  # noqa: E402

UNSUPPORTED = 77


def run(incoming: Path, outgoing: Path) -> int:
    core = openvino.Core()
    try:
        model = core.read_model(incoming / "graph.onnx")
        # By default it may compute f32 in bf16.
        compiled = core.compile_model(model, "CPU", {"EXECUTION_MODE_HINT": "ACCURACY"})
    except Exception as error:
        print(error)
        return UNSUPPORTED
    request = compiled.create_infer_request()
    for declared, port in zip(model.inputs, compiled.inputs, strict=True):
        array = np.load(incoming / f"{declared.get_node().get_friendly_name()}.npy")
        tensor = openvino.Tensor(declared.get_element_type(), array.shape)
        tensor.data[...] = array.view(tensor.data.dtype)
        request.set_tensor(port, tensor)
    request.infer()
    for port in compiled.outputs:
        tensor = request.get_tensor(port)
        # NumPy has no bf16, so its bits go as 16-bit integers.
        array = tensor.data.view(np.uint16) if port.get_element_type() == openvino.Type.bf16 else tensor.data
        for name in port.get_names():
            np.save(outgoing / f"{name.replace('/', '%2F')}.npy", array)
    return 0


if __name__ == "__main__":
    sys.exit(run(Path(os.environ["KERNELS_IN"]), Path(os.environ["KERNELS_OUT"])))
