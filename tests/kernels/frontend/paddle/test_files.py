"""Loading Paddle's files: samples that Paddle saved, damaged ones, and `model:` in a case."""

import shutil

import numpy as np
import pytest

import kernels
from kernels.cli.main import main
from tests.kernels.frontend.paddle.models import counting, save_json, save_parameters, save_pdmodel
from tests.kernels.kinds.test_kernel_kind import Project
from tests.paths import ROOT

SAMPLES = ROOT.parent / "shared/paddle"
DENSE = [("matmul", "x w", {}), ("relu", "_", {})]


@pytest.fixture(params=["json", "pdmodel"])
def sample(request, tmp_path):
    if not SAMPLES.is_dir():
        pytest.skip("needs the models that Paddle saved")
    for each in (SAMPLES / request.param).iterdir():
        shutil.copyfile(each, tmp_path / each.name)
    return tmp_path / f"fc.{request.param}"


def test_a_sample_gives_paddles_result_and_any_value_can_be_fetched(sample):
    program, saved = kernels.load_paddle(sample), list(np.load(sample.with_suffix(".npz")).values())
    [y] = kernels.compile(program, target="v35").run({"A": saved[0]}).values()
    np.testing.assert_allclose(y, saved[1], 1e-5, 1e-6)
    product = "matmul_0" if sample.suffix == ".json" else "linear_0.tmp_0"
    fetched = kernels.compile(kernels.optimize(program, [product, "linear_0.w_0"])).run({"A": saved[0]})
    np.testing.assert_allclose(fetched[product], saved[0] @ fetched["linear_0.w_0"], 1e-5, 1e-6)


def test_a_prefix_or_a_directory_names_the_model_and_shapes_fix_its_sizes(sample):
    assert (
        kernels.load_paddle(sample.parent)
        == kernels.load_paddle(sample.with_suffix(""))
        == kernels.load_paddle(sample)
    )
    assert kernels.load_paddle(sample).symbols == ("A_0",)
    assert kernels.load_paddle(sample, {"A": ["batch", 30]}).symbols == ("batch",)
    with pytest.raises(
        kernels.GraphError, match=r"input 'A': it has shape \[2, 31\], but the model takes \[\?, 30\]"
    ):
        kernels.load_paddle(sample, {"A": [2, 31]})


@pytest.mark.parametrize("is_program", [True, False])
def test_a_file_that_is_cut_short_or_missing_is_named(sample, is_program):
    path = sample if is_program else sample.with_suffix(".pdiparams")
    whole = path.read_bytes()
    for length in range(0, len(whole) - 40, 37):
        path.write_bytes(whole[:length])
        with pytest.raises(kernels.GraphError, match=path.name):
            kernels.load_paddle(sample)
    path.unlink()
    with pytest.raises(kernels.GraphError, match=f"cannot read {path.name}: No such file"):
        kernels.load_paddle(sample)


def test_the_parameters_of_another_model_are_refused(tmp_path):
    path = save_json(tmp_path / "m.json", [-1, 2], DENSE, w=counting(2, 3))
    for other, message in (
        ({"w": counting(3, 2)}, "has no float32"),
        ({"w": counting(2, 3), "z": counting(1)}, "holds more"),
    ):
        with pytest.raises(kernels.GraphError, match=message):
            kernels.load_paddle(save_parameters(path, other))


def test_a_refusal_names_every_op_and_fusion_that_is_missing(tmp_path):
    ops = [
        ("roi_align", {"X": "x"}, {"Out": "a"}, {}),
        ("relu", {"X": "a"}, {"Out": "b"}, {}),
        ("conv2d", {"Input": "b", "Filter": "x"}, {"Output": "c"}, {"fuse_activation": "relu"}),
        ("yolo_box", {"X": "c"}, {"Boxes": "y"}, {}),
    ]
    with pytest.raises(kernels.UnsupportedError, match=r"(?s)3 things.*roi_align.*fuse_activation.*yolo_box"):
        kernels.load_paddle(save_pdmodel(tmp_path / "m.pdmodel", [2], ops))


def test_a_variable_that_is_assigned_again_is_fetched_with_its_last_value(tmp_path):
    ops = [
        ("scale", {"X": old}, {"Out": new}, {"scale": 2.0, "bias": 1.0}) for old, new in ("xx", "xy", "yy")
    ]
    program = kernels.load_paddle(save_pdmodel(tmp_path / "m.pdmodel", [1], ops))
    assert kernels.reference(program, {"x": np.float32([0])}) == {"y": 7}


def test_the_command_runs_a_model(tmp_path):
    path = save_json(tmp_path / "m.json", [-1, 2], DENSE, w=counting(2, 3))
    assert main(["run", str(path), "--size", "x_0=5"]) == 0


@pytest.mark.exhaustive
def test_an_edit_to_the_parameters_reruns_a_case(tmp_path):
    project, path = Project(tmp_path), save_json(tmp_path / "m.json", [1, 1], DENSE, w=np.float32([[2]]))
    case = "{model: m.json, data: {x: {values: [3]}}, expect: {values: {y: [6]}}}"
    project.write("suites/demo.yaml", f"suite: st:demo\nkind: kernel\ncases:\n  dense: {case}\n")
    assert project.run() == 0, project.output
    save_parameters(path, {"w": np.float32([[5]])})
    assert project.run() == 1, project.output


def test_an_attribute_of_the_wrong_type_is_an_error_of_the_model(tmp_path):
    with pytest.raises(kernels.GraphError, match="slice op 'slice_0': an attribute has the wrong type"):
        kernels.load_paddle(save_json(tmp_path / "m.json", [2], [("slice", "x", {"axes": 0})]))
