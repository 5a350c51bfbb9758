"""`kernels replay` and the `replay` kind, on cases of mlu-ops' operators."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

import kernels
from kernels.cli.main import main
from kernels.driver.testing.isolation import Attempt, run_isolated
from kernels.driver.testing.settings import StandaloneCase
from kernels.record import recording
from tests.paths import ROOT

PUBLIC = ROOT.parent / "shared/prototxt/replay"

A = np.arange(1, 25, dtype=np.float32).reshape(2, 3, 4) * np.float32([1, -1, 1, 1])
Z = (A[0] + 2j * A[1]).astype(np.complex64)
WIDTHS = np.array([[1, 0], [-1, 2]], np.int32)
MAXIMA = {"mode": "REDUCE_TENSOR_MAX", "axis": -1, "is_indices": "REDUCE_TENSOR_FLATTENED_INDICES"}
MASKED = {"begin": [1, 0, 0, 0], "end": [2, 0, 0, 0], "stride": [1, 1, 1, -2], "shrink_axis_mask": 1}
MASKED |= {"new_axis_mask": 2, "ellipsis_mask": 4, "begin_mask": 8, "end_mask": 8}

# The outputs are NumPy's, so that a wrong translation cannot agree with itself.
OPERATORS = [
    ("add_n", [Z, Z, Z], {"num": 3}, [3 * Z]),
    ("concat", [A, A[..., ::2]], {"axis": -1}, [np.concatenate([A, A[..., ::2]], -1)]),
    ("div", [A, A[0, 0]], {"prefer": "COMPUTATION_FAST"}, [A / A[0, 0]]),
    ("expand", [A[0, :, :1] > 4], {}, [np.broadcast_to(A[0, :, :1] > 4, (2, 3, 4))]),
    ("log", [abs(A)], {"log_base": "MLUOP_LOG_2"}, [np.log2(abs(A))]),
    ("matmul", [A[0], A[1].T], {"is_trans_a": True, "is_trans_b": True, "alpha": 0.5}, [A[0].T @ A[1] / 2]),
    (
        "pad",
        [A[0], WIDTHS],
        {"padding_value_hex": "0xc0000000"},
        [np.pad(A[0, :, 1:], [(1, 0), (0, 2)], constant_values=-2)],
    ),
    ("reduce", [A], {"mode": "REDUCE_TENSOR_AVG", "axises": [0, 2]}, [A.mean((0, 2))]),
    ("reduce", [A], MAXIMA, [A.max(-1), A.argmax(-1).astype(np.uint32)]),
    ("sqrt_backward", [A, A + 1], {}, [0.5 * (A + 1) / A]),
    ("strided_slice", [A], MASKED, [A[1, None, ..., ::-2]]),
    ("transpose", [Z[:, ::2]], {"dim": 2, "permute": [1, 0]}, [Z[:, ::2].T]),
]


def write(folder, name, inputs, params, outputs, mode=2):
    """Record one call of an operator, and return the path of its case file."""
    with recording(mode, folder, dump_data=1, dump_data_output=1), kernels.record.case(name) as case:
        for array in inputs:
            case.input("x", array)
        for array in outputs:
            case.output("y", array)
        case.param(**params)
        case.criterion("DIFF3", 1e-6)
    return max((folder / "gen_case" / name).glob("*.prototxt"))


@pytest.mark.parametrize("row", OPERATORS, ids=lambda row: row[0])
def test_an_operator_uses_its_parameters(tmp_path, row):
    assert main(["replay", str(write(tmp_path, *row))]) == 0


@pytest.mark.exhaustive
@pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public mlu-ops cases are not in ../shared/prototxt")
@pytest.mark.parametrize("target", ["base", "v35"])
def test_the_public_cases_pass(target, capsys):
    assert main(["replay", str(PUBLIC), "--target", target]) == 0
    assert f"{len(list(PUBLIC.glob('*.prototxt')))} passed on {target}" in capsys.readouterr().out


@pytest.mark.parametrize("wrong", [A[0] * 1.001, np.where(A[0] == 1, np.nan, abs(A[0]))])
def test_a_wrong_result_fails(tmp_path, capsys, wrong):
    assert main(["replay", str(write(tmp_path, "abs", [A[0]], {}, [wrong]))]) == 1
    assert "values differ" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"log"', '"loge"', ":2: the operator 'loge' cannot be replayed. Did you mean 'log'?"),
        ("log_base", "log_bias", ":26: log: unknown parameter 'log_bias'"),
        ("LOG_2", "LOG_3", ":26: log: log_base is LOG_3"),
        ("error_func: DIFF3", "", ":31: the case has no criteria"),
        ("1e-06", "-1", ":31: the case has no criteria"),
        ("1e-06", "inf", ":31: the threshold of DIFF3 is inf"),
        ("DIFF3", "DIFF9", ":31: unknown criterion DIFF9"),
        ("error_threshold: 1e-06", "", ":32: there are 1 criteria, but 0"),
        ("output {", "other {", ":2: the case has no output"),
        ("random_data", "other", ":3: the input 'x' has no data"),
        ("dims: 4", "dims: 5", ":19: log gives the shape [5], but this output has [4]"),
        ("DTYPE_FLOAT", "DTYPE_COMPLEX_FLOAT", ":9: log cannot have DTYPE_COMPLEX_FLOAT here"),
    ],
)
def test_a_case_that_cannot_be_checked_is_rejected_by_line(tmp_path, capsys, old, new, message):
    path = write(tmp_path, "log", [abs(A[0, 0])], {"log_base": "MLUOP_LOG_2"}, [A[0, 0]], mode=1)
    path.write_text(path.read_text().replace(old, new, 1))
    assert main(["replay", str(tmp_path)]) == 2
    assert f"{path}{message}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("key", "typo"),
    [
        ("log_param", "log_params"),
        ("log_param", "log_parm"),
        ("log_param", "logparam"),
        ("test_param", "tset_param"),
        ("test_param", "test_parm"),
        ("output", "ouptut"),
        ("path", "pth"),
        ("path", "Path"),
        ("dtype", "dtyp"),
        ("dims", "dim"),
        ("dim_stride", "dim_strides"),
        ("dim_stride", "strides"),
        ("value_f", "values"),
        ("error_func", "eror_fnuc"),
    ],
)
def test_a_misspelt_key_is_rejected_by_line(tmp_path, capsys, key, typo):
    x = abs(A[0])[:, ::2]
    path = write(tmp_path, "log", [x], {"log_base": "MLUOP_LOG_10"}, [np.log10(x)])
    before, _, after = path.read_text().partition(key)
    path.write_text(before + typo + after)
    assert main(["replay", str(path)]) == 2
    message = capsys.readouterr().err
    assert message.startswith(f"{path}:{len((before + typo).splitlines())}: unknown key '{typo}'")
    assert message.endswith(f"Did you mean '{key}'?\n")


def write_copy_case(folder, dtype="FLOAT", bounds=(1, 2), top="", tensor="", recipe=""):
    """Write a case of `copy`, with extra text at its top level, in its input or in its recipe."""
    layout = f"shape {{ dims: 3 }} dtype: DTYPE_{dtype}"
    random = f"random_data {{ lower_bound: {bounds[0]} upper_bound: {bounds[1]} {recipe} }}"
    (path := folder / "case.prototxt").write_text(
        f'op_name: "copy" input {{ {layout} {random} {tensor} }} output {{ {layout} }} {top}\n'
        "test_param { error_func: DIFF3 error_threshold: 0 baseline_device: CPU }"
    )
    return str(path)


def test_only_a_strict_load_rejects_a_misspelt_key(tmp_path, capsys):
    path = write_copy_case(tmp_path, recipe="sead: 1")
    assert kernels.record.load(path).inputs[0].data.shape == (3,)
    assert main(["replay", path]) == 2
    assert "unknown key 'sead' in random_data. Did you mean 'seed'?" in capsys.readouterr().err


def test_keys_that_are_not_read_stay_legal(tmp_path):
    path = write_copy_case(
        tmp_path,
        top="op_type: COPY device: GPU supported_mlu_platform: MLU370 crop_param {} vendor { pth: 1 }",
        tensor="onchip_dtype: DTYPE_HALF position: 0 scale: 1 offset: 0 pointer_mode: HOST",
        recipe="upper_bound_double: 2 mu: 0 sigma_double: 1 convert_dtype: true contain_nan: false",
    )
    assert main(["replay", path]) == 0


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public mlu-ops cases are not in ../shared/prototxt")
def test_no_key_of_another_operators_public_case_is_a_near_miss():
    names = [kernels.record.load(path, strict=True).op_name for path in PUBLIC.parent.glob("read_only/*")]
    assert "fft" in names


@pytest.mark.parametrize(
    ("dtype", "bounds", "recipe"),
    [
        ("INT32", (-5, 1000), {"uniform": [-5, 999]}),
        ("INT32", (1000, -5), {"uniform": [-5, 999]}),
        ("INT8", (-1.5, 99.5), {"uniform": [-2, 99]}),
        ("INT64", (7, 7), {"uniform": [7, 7]}),
        ("UINT64", (0, 2.0**64), {"uniform": [0, 2**64 - 1]}),
        ("UINT8", (-1, -1), {"uniform": [255, 255]}),
        ("BOOL", (0, 2), {"choice": [False, True]}),
    ],
)
def test_an_integer_recipe_keeps_its_range_as_yaml(tmp_path, capsys, dtype, bounds, recipe):
    assert main(["replay", write_copy_case(tmp_path, dtype, bounds), "--to-yaml"]) == 0
    assert yaml.safe_load(capsys.readouterr().out)["case"]["data"] == {"x0": recipe}


@pytest.mark.parametrize("text", ["x: f32[2, 3]\ny = -x\nreturn y", "x: f32[2, 3]\nreturn x"])
@pytest.mark.parametrize("x", [A[0, :, :2].T, np.broadcast_to(A[0, 0, :3], (2, 3))])
def test_our_own_strided_recording_passes_as_yaml(tmp_path, capsys, text, x):
    with recording(2, tmp_path, dump_data=1, dump_data_output=1):
        kernels.compile(text).run({"x": x})
    assert main(["replay", str(tmp_path), "--to-yaml"]) == 0
    (keys,) = yaml.safe_load(capsys.readouterr().out).values()
    assert keys["strides"] == {"x": [step // 4 for step in x.strides]}
    assert run_isolated(StandaloneCase("case", keys), tmp_path) == Attempt()


def test_nothing_to_replay_is_an_error(tmp_path, capsys):
    assert main(["replay", str(tmp_path)]) == main(["replay", str(tmp_path / "absent")]) == 2
    assert "there is no .prototxt file" in capsys.readouterr().err
    assert main(["replay", str(tmp_path), "--target", "v53"]) == 2
    assert capsys.readouterr().err.startswith("unknown target 'v53'")


def harness(root, *arguments):
    """Run the harness, and return its exit status, its output, and each case's status."""
    command = [Path(sys.executable).with_name("harness"), *arguments]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    report = root / "build/reports/results.json"
    cases = json.loads(report.read_text())["cases"] if report.exists() else []
    statuses = {each["id"]: "cached" if each["cached"] else each["status"] for each in cases}
    return done.returncode, done.stdout + done.stderr, statuses


@pytest.mark.slow
def test_what_to_yaml_prints_runs_as_kernel_cases(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    builder = kernels.Builder("scaled")
    x, few = builder.input("x/0", "bf16", ["n", 80]), builder.input("few", "f32", [4])
    y = builder.cast(x, "f32") * np.linspace(0, 1, 80, dtype=np.float32)
    inputs = {"x/0": np.ones((20, 80), "bfloat16"), "few": np.float32([np.nan, -0.0, 1e-45, -np.inf])}
    with recording(2, tmp_path, dump_data=2, dump_data_output=1):
        kernels.compile(builder.build([y, few])).run(inputs)
    write(tmp_path, *OPERATORS[-1], mode=1)
    assert main(["replay", "gen_case", "--to-yaml"]) == 0
    (tmp_path / "suites").mkdir()
    (tmp_path / "suites/a.yaml").write_text(f"suite: st:a\nkind: kernel\ncases:\n{capsys.readouterr().out}")
    status, output, statuses = harness(tmp_path, "run")
    assert status == 0, output
    assert [each for name, each in statuses.items() if name.startswith("st:a:")] == ["passed"] * 2


@pytest.mark.slow
def test_the_kind_makes_a_case_of_each_file_and_follows_the_folder(tmp_path):
    (tmp_path / "suites").mkdir()
    manifest = "suite: st:a\nkind: replay\ncases:\n  old:\n    files: ['gen_case/*/*']\n"
    (tmp_path / "suites/a.yaml").write_text(manifest)
    row = "copy", [A], {}, [A]
    first = (path := write(tmp_path, *row)).rename(path.with_name("first.prototxt"))
    assert harness(tmp_path, "run")[2] == {"st:a:old-copy_first": "passed"}
    second = first.with_name("second.prototxt")
    second.write_text(first.read_text().replace("path:", "other:"))
    assert harness(tmp_path, "run")[2] == {"st:a:old-copy_first": "cached", "st:a:old-copy_second": "passed"}
    second.unlink()
    (-A).tofile(next(first.parent.glob("*_output")))
    assert harness(tmp_path, "run")[2] == {"st:a:old-copy_first": "failed"}
    first.unlink()
    status, output, _ = harness(tmp_path, "run")
    assert status == 2 and "suites/a.yaml:5: 'gen_case/*/*' matches no .prototxt file" in output
