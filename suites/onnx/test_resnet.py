"""ResNet-50, from the onnx package's models without weights, gives onnxruntime's logits."""

import math
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import kernels
from tests.kernels.onnx_models import by_onnxruntime


def with_random_weights(name, random):
    """The file fills each weight with one number, which would hide any mix-up of positions."""
    model = onnx.load(Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx")
    graph = model.graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    positive = {
        name for node in graph.node if node.op_type == "BatchNormalization" for name in node.input[1::3]
    }
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = stored[node.input[0]].tolist()
        spread = math.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.1
        weights = (
            random.uniform(0.5, 1.5, shape) if node.output[0] in positive else random.normal(0, spread, shape)
        )
        graph.initializer.append(numpy_helper.from_array(weights.astype(np.float32), node.output[0]))
        graph.input.append(helper.make_tensor_value_info(node.output[0], onnx.TensorProto.FLOAT, shape))
        graph.node.remove(node)
    return model


def test_resnet50_gives_onnxruntimes_logits():
    random = np.random.default_rng(0)
    model = with_random_weights("resnet50", random)
    program = kernels.load_onnx(model)
    (image,), (logits,) = program.run_inputs, model.graph.node[-1].input
    inputs = {image.name: random.standard_normal((1, 3, 224, 224), np.float32)}
    ours = kernels.compile(kernels.optimize(program, fetch=logits, target="host")).run(inputs)[logits]
    model.graph.output.append(onnx.ValueInfoProto(name=logits))
    theirs = by_onnxruntime(model, inputs)[logits]
    assert theirs.std() > 0.1
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5 * np.abs(theirs).max())
