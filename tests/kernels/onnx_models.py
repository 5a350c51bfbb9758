"""What the tests of ONNX models share."""

import numpy as np
import onnx
import onnxruntime

import kernels
from kernels.ir.constants import numpy_dtype


def model_of(inputs, body, opset=21, outputs=None, stored=None, functions=""):
    """From ONNX's text form. The outputs default to every name that starts with y."""
    imports = f'<ir_version: 10, opset_import: ["": {opset}, "mine": 1]>'
    model = onnx.parser.parse_model(f"{imports} test ({inputs}) => () {{ {body} }} {functions}")
    made = [name for node in model.graph.node for name in node.output if name.startswith("y")]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs or made)
    for name, array in (stored or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def by_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    return dict(zip((each.name for each in model.graph.output), results, strict=True))


def random(*shape, dtype=np.float32, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape) * 3).astype(dtype)


def inputs_for(program, **sizes):
    return {
        value.name: random(
            *(size.evaluate(sizes) for size in value.shape), dtype=numpy_dtype(value.dtype), seed=n
        )
        for n, value in enumerate(program.run_inputs)
    }


def assert_same(ours, theirs, tolerance=2e-5):
    assert list(ours) == list(theirs)
    for name, expected in theirs.items():
        assert (ours[name].dtype, ours[name].shape) == (expected.dtype, expected.shape), name
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(ours[name], expected, rtol=tolerance, atol=tolerance, err_msg=name)
        else:
            np.testing.assert_array_equal(ours[name], expected, err_msg=name)


def assert_agrees(model, *runs, target=None, peer=by_onnxruntime, tolerance=2e-5):
    """One program gives the peer's outputs at each run's sizes: on `target`, or else by our reference."""
    program = kernels.load_onnx(model)
    executable = target and kernels.compile(program, target=target)
    for sizes in runs or [{}]:
        inputs = inputs_for(program, **sizes)
        ours = executable.run(inputs) if executable else kernels.reference(program, inputs)
        assert_same(ours, peer(model, inputs), tolerance)
    return program
