"""`kernels.onnx_backend`: when it compiles again, and which inputs it rejects."""

import numpy as np
import pytest
from onnx import helper

import kernels
from kernels import onnx_backend
from tests.kernels.onnx_models import model_of, random


def test_it_compiles_again_only_for_the_values_that_decide_a_shape():
    body = "t = Mul(x, gain) y = Reshape(t, shape)"
    prepared = onnx_backend.prepare(model_of("float[n] x, int64[2] shape, float gain", body), target="base")
    executables = []
    for length, shape, gain in [(6, [2, -1], 1), (8, [2, -1], 5), (6, [-1, 2], 1), (4, [2, -1], 2)]:
        x = random(length)
        outputs = prepared.run([x, np.int64(shape), np.float32(gain)])
        np.testing.assert_array_equal(outputs["y"], (x * gain).reshape(shape))
        assert prepared.executable.stats["gm_read_bytes"] >= x.nbytes
        executables.append(prepared.executable)
    assert [executables.index(each) for each in executables] == [0, 0, 2, 0]


def test_a_named_size_may_turn_out_to_broadcast():
    prepared = onnx_backend.prepare(model_of("float[n] a, float[m] b", "y = Add(a, b)"))
    general = prepared.executable
    for length in (1, 3):
        a, b = random(3), random(length, seed=1)
        np.testing.assert_array_equal(prepared.run({"b": b, "a": a})[0], a + b)
    assert prepared.executable is general
    with pytest.raises(kernels.GraphError, match="do not broadcast"):
        prepared.run([random(3), random(2)])


def test_shapes_are_fixed_if_they_cannot_stay_symbolic():
    model = model_of("float[] x", "y = Squeeze(x)")
    assert onnx_backend.run_model(model, random(1, 3, 1))[0].shape == (3,)


def test_data_is_never_folded_to_find_a_shape():
    body = "top = ReduceMax(x) y = ConstantOfShape(top)"
    with pytest.raises(kernels.UnsupportedError, match=r"ConstantOfShape.*'x' is too large"):
        onnx_backend.run_model(model_of("int64[1000] x", body), [np.ones(1000, np.int64)])


def test_run_node_runs_a_single_node():
    x, node = random(2, 3), helper.make_node("Clip", ["x", "", "top"], ["y"])
    np.testing.assert_array_equal(onnx_backend.run_node(node, [x, np.float32(1)])[0], np.minimum(x, 1))
    node = helper.make_node("Range", ["start", "limit", "delta"], ["y"])
    (y,) = onnx_backend.run_node(node, np.float32([1, 2, 0.25]), opset_version=11)
    assert y.tolist() == [1, 1.25, 1.5, 1.75]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([], r"takes the inputs \['x'\], but 0"),
        ({}, "'x' is missing"),
        ({"z": random(2)}, "no input 'z'"),
        ([[1.0, 2.0]], "must be a NumPy array"),
        ([random(3)], r"has shape \[3\]"),
        ([random(2, dtype=np.float64)], "has dtype float64"),
    ],
)
def test_wrong_inputs_are_rejected(inputs, message):
    with pytest.raises(kernels.GraphError, match=message):
        onnx_backend.run_model(model_of("float[2] x", "y = Neg(x)"), inputs)


def test_only_the_cpu_is_a_device():
    assert (onnx_backend.supports_device("CPU"), onnx_backend.supports_device("CUDA:0")) == (True, False)
    with pytest.raises(kernels.UnsupportedError, match="CUDA"):
        onnx_backend.prepare(model_of("float[2] x", "y = Neg(x)"), "CUDA")
