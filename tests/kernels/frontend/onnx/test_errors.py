"""The importer's errors: damaged files, bad external data, and invalid or unsupported models."""

import contextlib
import subprocess
import sys

import numpy as np
import onnx
import pytest

import kernels
from tests.kernels.onnx_models import model_of, random

WEIGHTS = random(4, 3)


def dense():
    return model_of("float[n, 4] x", "h = MatMul(x, w) y = Softmax <axis = 1> (h)", stored={"w": WEIGHTS})


def with_external_data(folder, **entries):
    """Save the model with its weights at offset 8 of weights.bin, and return the model's path."""
    model = dense()
    folder.mkdir(exist_ok=True)
    (folder / "weights.bin").write_bytes(bytes(8) + WEIGHTS.tobytes())
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in ({"location": "weights.bin", "offset": 8} | entries).items():
        tensor.external_data.add(key=key, value=str(value))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_data_is_read(tmp_path):
    assert kernels.load_onnx(with_external_data(tmp_path)) == kernels.load_onnx(dense())


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "../secret.bin"}, "outside the model's directory"),
        ({"location": "{tmp}/secret.bin"}, "outside the model's directory"),
        ({"location": "link.bin"}, "outside the model's directory"),
        ({"location": "up/secret.bin"}, "outside the model's directory"),
        ({"location": "absent.bin"}, "no such file"),
        ({"location": "."}, "no such file"),
        ({"location": ""}, "not a file's name"),
        ({"length": 100}, "has 56 bytes, but 108 are needed"),
        ({"offset": 12}, "not the 12 elements"),
        ({"offset": -1}, "not a number of bytes"),
    ],
)
def test_bad_external_data_is_rejected(tmp_path, entries, message):
    path = with_external_data(
        tmp_path / "model", **{k: str(v).format(tmp=tmp_path) for k, v in entries.items()}
    )
    (tmp_path / "secret.bin").write_bytes(bytes(56))
    (path.parent / "link.bin").symlink_to(tmp_path / "secret.bin")
    (path.parent / "up").symlink_to(tmp_path)
    with pytest.raises(kernels.GraphError, match=rf"model\.onnx: .*'w'.*{message}"):
        kernels.load_onnx(path)


def test_external_data_is_not_looked_for_without_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(kernels.GraphError, match="Give the model's path"):
        kernels.load_onnx(onnx.load(with_external_data(tmp_path), load_external_data=False))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"x: f32[n]\nreturn x\n", "not an ONNX model"),
        (b"PK\x03\x04" + bytes(60), "not an ONNX model"),
        (onnx.numpy_helper.from_array(WEIGHTS).SerializeToString(), "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (None, "cannot read it"),
    ],
    ids=["empty", "text", "zip", "tensor", "pointer", "missing"],
)
def test_a_file_that_is_not_onnx_is_rejected(tmp_path, content, message):
    if content is not None:
        (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(kernels.GraphError, match=rf"model\.onnx: .*{message}"):
        kernels.load_onnx(tmp_path / "model.onnx")


def test_a_file_cut_anywhere_is_rejected():
    model = dense()
    del model.opset_import[1:]
    content = model.SerializeToString()
    for length in range(1, len(content)):
        with pytest.raises(kernels.GraphError, match="cut short"):
            kernels.load_onnx(content[:length])


def test_a_changed_byte_raises_only_our_errors():
    content = dense().SerializeToString()
    for position in range(len(content)):
        for flip in (1, 8, 0x80):
            with contextlib.suppress(kernels.KernelsError):
                kernels.load_onnx(
                    content[:position] + bytes([content[position] ^ flip]) + content[position + 1 :]
                )


@pytest.mark.parametrize(
    ("inputs", "body", "opset", "message"),
    [
        ("", "y = NonZero(x)", 21, "NonZero node 'y': the op NonZero"),
        ("", "y = mine.Relu(x)", 21, "the op mine.Relu"),
        ("", "y = Bernoulli(x)", 21, "Bernoulli node 'y'.*the op RandomUniformLike"),
        ("", "y = Gelu(x)", 13, "opset 13 has no op Gelu"),
        ("", "y = Relu(x)", 99, "opset 99"),
        ("", "y = PRelu(x, x)", 6, "PRelu is not supported as opset 6"),
        ("", "y = Add <broadcast = 1, axis = 0> (x, x)", 6, "the attribute 'axis'"),
        ("", "y = Relu <slope = 2.0> (x)", 21, "the attribute 'slope'"),
        ("", 'y = Gelu <approximate = "fast"> (x)', 21, "approximate='fast'"),
        ("", "y = Cast <to = 18> (x)", 21, "FLOAT8E4M3FNUZ"),
        ("", 'y = Constant <value_string = "a"> ()', 21, "value_string"),
        ("", "y = BatchNormalization <training_mode = 1> (x, x, x, x, x)", 21, "training mode"),
        ("", "on = Constant <value = bool {1}> () y = Dropout(x, , on)", 21, "training mode"),
        ("", "y = Unsqueeze <axes = [0, 1, 2, 3, 4, 5, 6]> (x)", 11, "rank 9"),
        ("", "y = MaxPool <kernel_shape = [1]> (x)", 21, "1 to 3 dimensions"),
        (", int32[2] i", "y = Erf(i)", 9, "Erf node 'y': the dtype i32"),
        (", string[2] s", "y = Identity(s)", 21, "input 's': the dtype STRING"),
        (", seq(float[2]) s", "y = Identity(s)", 21, "input 's'.*sequence"),
        (", float[] s", "y = Identity(s)", 21, "input 's'.*how many axes.*shapes="),
    ],
)
def test_an_unsupported_feature_is_named(inputs, body, opset, message):
    with pytest.raises(kernels.UnsupportedError, match=message):
        kernels.load_onnx(model_of(f"float[2, 3] x{inputs}", body, opset))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Relu(absent)", "nothing makes 'absent'"),
        ("t = Relu(y) y = Relu(t)", "depends on its own output"),
        ("y = Relu(x) y = Neg(x)", "'y' is given twice"),
        ("y = Add(x)", "1 input.*at least 2"),
        ("y = Concat(x, x)", "'axis' is missing"),
        ("y = Softmax <axis = 1.0> (x)", "'axis' must be of the type INT"),
        ("y = Softmax <axis = 2> (x)", "axis 2 is out of range"),
        ("y = MatMul(x, x)", "inner sizes 3 and 2 differ"),
        ("y = Reshape(x, x)", "'shape' must be a list of integers"),
        ("y, z = Split <axis = 1> (x)", "must be equal"),
        ("y = mine.Again(x)", "without end"),
    ],
)
def test_a_wrong_model_is_rejected(body, message):
    again = '<domain: "mine", opset_import: ["mine": 1]> Again (p) => (q) { q = mine.Again(p) }'
    with pytest.raises(kernels.GraphError, match=message):
        kernels.load_onnx(model_of("float[2, 3] x", body, 13, functions=again))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"shapes": {"z": [1, 4]}}, "'z', which is no input"),
        ({"shapes": {"x": [1, 5]}}, r"the model takes \[n, 4\]"),
        ({"shapes": [1, 4]}, "cannot be a list"),
        ({"values": {"x": np.zeros((1, 4))}}, "has dtype float64"),
        ({"values": {"x": "text"}}, "must be a number"),
    ],
)
def test_wrong_keywords_are_rejected(keywords, message):
    with pytest.raises(kernels.GraphError, match=message):
        kernels.load_onnx(dense(), **keywords)


def test_without_the_package_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    for call in (kernels.load_onnx, kernels.onnx_backend.prepare):
        with pytest.raises(kernels.KernelsError, match=r"pip install 'fusion-harness\[onnx]'"):
            call("model.onnx")


def test_a_run_with_nothing_to_do_imports_neither_onnx_nor_numpy():
    code = "import sys, kernels, kernels.kinds.kernel; sys.exit(bool({'onnx', 'numpy'} & {*sys.modules}))"
    subprocess.run([sys.executable, "-c", code], check=True)
