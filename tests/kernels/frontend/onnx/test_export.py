"""`kernels.to_onnx` and `kernels export`. `kernels conform --target onnxruntime` runs every op's export."""

import itertools

import numpy as np
import onnx
import pytest

import kernels
from kernels.check.data import make_inputs
from kernels.cli.main import main
from kernels.fuzz.random_cases import random_cases
from kernels.ir.ops import OPS
from tests.kernels.onnx_models import by_onnxruntime

SOFTMAX = "x: f32[n, d]\nw: f32[1] = [2]\ny = softmax(x * w)\nz = concat([y, y])\nreturn y, z"


def shape_of(value):
    return [each.dim_param or each.dim_value for each in value.type.tensor_type.shape.dim]


def test_names_and_named_sizes_are_kept_and_the_model_loads_back():
    model = kernels.to_onnx(SOFTMAX)
    declared = [(each.name, shape_of(each)) for each in (*model.graph.input, *model.graph.output)]
    assert declared == [("x", ["n", "d"]), ("y", ["n", "d"]), ("z", ["2 * n", "d"])]
    assert [node.op_type for node in model.graph.node] == ["Mul", "Softmax", "Concat"]
    again = kernels.load_onnx(model)
    assert again.symbols == ("n", "d")
    kernels.verify(lambda x: kernels.reference(again, {"x": x}), SOFTMAX, {"n": 3, "d": 9}, "strict")


def test_a_refusal_names_every_op_that_onnx_lacks():
    with pytest.raises(kernels.UnsupportedError, match=r"lgamma: .*; erfc: "):
        kernels.to_onnx("x: f32[n]\ny = erfc(lgamma(x))\nreturn y")


@pytest.mark.slow
def test_every_random_graph_becomes_a_valid_model():
    exported = set()
    for keys, *_ in itertools.islice(random_cases(1, ["base"]), 250):
        graph = kernels.parse(keys["graph"])
        try:
            model = kernels.to_onnx(graph)
        except kernels.UnsupportedError:
            assert {each.op for each in graph} & {"erfc", "erfcx", "lgamma", "digamma", "pow", "relu", *POOLS}
            continue
        onnx.checker.check_model(model, full_check=True)
        exported |= {each.op for each in graph}
    assert len(exported) > len(OPS) // 2


POOLS = [name for name, op in OPS.items() if op.family == "matrix"] + ["max", "min"]
BOUNDS = ["", "-9", "-2", "0", "2", "9", "m - 3"]


@pytest.mark.slow
@pytest.mark.parametrize("step", [2, -1, -2])
def test_a_slice_has_pythons_bounds(step):
    slices = [f"x[{start}:{stop}:{step}]" for start, stop in itertools.product(BOUNDS, BOUNDS)]
    graph = kernels.parse(f"x: i32[n]\nlike: i32[m]\ny = concat([{', '.join(slices)}])\nreturn y")
    model = kernels.to_onnx(graph)
    for sizes in ({"n": 5, "m": 1}, {"n": 5, "m": 7}, {"n": 1, "m": 0}):
        inputs = make_inputs(graph, sizes)
        assert np.array_equal(by_onnxruntime(model, inputs)["y"], kernels.reference(graph, inputs)["y"])


def test_export_replaces_a_file_only_when_it_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.graph").write_text(SOFTMAX)
    assert main(["export", "s.graph"]) == main(["export", "s.graph"]) == 0
    assert onnx.load("s.onnx") == kernels.to_onnx(SOFTMAX)
    (tmp_path / "s.onnx").write_text("mine")
    assert (main(["export", "s.graph"]), (tmp_path / "s.onnx").read_text()) == (2, "mine")
    assert main(["export", "s.graph", "-o", "s.onnx"]) == 0
    assert main(["run", "s.onnx", "--target", "onnxruntime", "--size", "n=3,d=5"]) == 0


def test_a_model_case_hands_a_target_that_reads_onnx_the_file_itself(tmp_path, monkeypatch, install, capsys):
    class Reader:
        def compile_onnx(self, path):
            raise kernels.UnsupportedError(f"was given {path}")

    install(Reader())
    onnx.save(kernels.to_onnx(SOFTMAX), tmp_path / "m.onnx")
    assert main(["run", str(tmp_path / "m.onnx"), "--target", "mine", "--size", "n=3,d=5"]) == 2
    assert f"was given {tmp_path}/m.onnx" in capsys.readouterr().err
