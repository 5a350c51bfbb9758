"""`model:` in a kernel case, and ONNX files for the `kernels` command."""

import numpy as np
import onnx
import pytest
import yaml

import kernels
from kernels.cli.main import main
from kernels.codegen import library
from tests.kernels.kinds.test_kernel_kind import Project
from tests.kernels.onnx_models import model_of, random

CASES = """\
suite: st:demo
kind: kernel
cases:
  dense: {model: dense.onnx, sizes: [{n: 5}, {n: 40}], expect: {kernels: 1}}
  reshaped: {model: reshaped.onnx, target: host, data: {shape: {values: [3, -1]}}}
"""


def dense(activation="Relu"):
    stored = {"w": random(30, 30), "b": random(30)}
    return model_of("float[n, 30] x", f"h = Gemm(x, w, b) y = {activation}(h)", stored=stored)


def reshaped():
    return model_of("float[2, 6] x, int64[2] shape", "y = Reshape(x, shape)")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, model, status=0):
        onnx.save(model, "model.onnx")
        assert main([*line.split(), "model.onnx"]) == status
        return "".join(capsys.readouterr())

    return run


@pytest.mark.slow
def test_an_edit_to_a_model_or_its_external_data_reruns_its_case(tmp_path):
    project = Project(tmp_path)
    project.write("suites/demo.yaml", CASES)
    onnx.save(dense(), tmp_path / "dense.onnx", save_as_external_data=True, location="dense.bin")
    onnx.save(reshaped(), tmp_path / "reshaped.onnx")
    assert project.run() == 0, project.output
    assert (project.run(), project.executed()) == (0, set())

    (tmp_path / "dense.bin").write_bytes(random(30, 30, seed=1).tobytes())
    assert (project.run(), project.executed()) == (0, {"dense"})
    assert project.stages_run("dense") == {"run"}

    (tmp_path / "dense.bin").unlink()
    (tmp_path / "reshaped.onnx").write_bytes(reshaped().SerializeToString()[:40])
    assert (project.run(), project.executed()) == (1, {"dense", "reshaped"})
    assert "suites/demo.yaml:4: " in project.output
    assert "'dense.bin' of 'w': there is no such file" in project.output
    assert "reshaped.onnx: it is cut short" in project.output


def test_a_case_has_a_graph_or_a_model(tmp_path):
    project = Project(tmp_path)
    project.write(
        "suites/demo.yaml", "suite: s\nkind: kernel\ncases:\n  both: {graph: a, model: b}\n  none: {}\n"
    )
    assert project.run() == 2
    assert "demo.yaml:4: give only one of the keys 'graph' and 'model'" in project.output
    assert "demo.yaml:5: missing key 'graph'" in project.output


def test_the_command_takes_a_model(command, tmp_path):
    assert command("run --size n=7", dense()).startswith("passed on base (n=7)")
    assert "y = relu(" in command("show --stage graph", dense())
    command("draw", dense())
    assert "y = relu" in (tmp_path / "after.dot").read_text()
    assert command("run", dense("NonZero"), 2).startswith("model.onnx: NonZero node 'y'")
    assert "{shape: {values: [...]}}" in command("run", reshaped(), 2)


@pytest.mark.slow
def test_a_failing_model_names_its_first_wrong_value_and_shrinks(command, monkeypatch, tmp_path):
    stored = {f"w{number}": random(30, 30, seed=number) / 4 for number in range(3)}
    body = "a = MatMul(x, w0) b = Tanh(a) c = MatMul(b, w1) d = Abs(c) e = MatMul(d, w2) y = Tanh(e)"
    model = model_of("float[n, 30] x", body, stored=stored)
    monkeypatch.setitem(
        library.templates("float"), "abs", "T abs(T x) { return x < -1 ? -x * 1.01f : x < 0 ? -x : x; }"
    )
    assert "the first value to go wrong is 'd'" in command("run --size n=7", model, 1)
    printed = command("shrink --size n=7", model)
    ((_, keys),) = yaml.safe_load(printed.rpartition("model.onnx fails")[0]).items()
    assert [each.op for each in kernels.parse(keys["graph"], tmp_path)] == ["abs"]
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]


def test_a_pool_that_onnxs_evaluator_gets_wrong_passes(command):
    body = "y = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], dilations = [2, 2], ceil_mode = 1> (x)"
    assert "passed" in command("run", model_of("float[1, 2, 8, 8] x", body))


def test_a_model_of_an_old_opset_passes_on_edge_values(command):
    body = "t = BatchNormalization(x, c, c, c, c) y0 = Softmax(t) y1 = LeakyRelu(x) y2 = Cast <to = 6> (x)"
    command("run --target host", model_of("float[8, 3, 9] x", body, 9, stored={"c": np.float32([1, 2, 3])}))
