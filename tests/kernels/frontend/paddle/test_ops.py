"""Paddle's ops against ONNX's that mean the same, and by value where Paddle has a rule of its own."""

import re

import numpy as np
import pytest

import kernels
from kernels.frontend.paddle.ops import CONVERTERS
from tests.kernels.frontend.paddle.models import counting, save_json, save_pdmodel
from tests.kernels.onnx_models import assert_same, by_onnxruntime, model_of, random
from tests.paths import ROOT

STORED = {"w": random(4, 2, 3, 3), "a": random(4), "b": random(4, seed=1), "c": abs(random(4, seed=2))}
WINDOW = {"strides": [2, 1], "paddings": [1, 0, 0, 2], "groups": 2}
ONNX_WINDOW = "<strides = [2, 1], pads = [1, 0, 0, 2], group = 2>"
POOL = {"kernel_size": [3, 3], "strides": [2, 2], "paddings": [1, 1], "ceil_mode": True}
ONNX_POOL = "<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>"
RESIZE = {"scale": [2.0, 1.5], "align_corners": False, "align_mode": 0}


def result_of(path, x):
    return kernels.reference(kernels.load_paddle(path), {"x": x})


@pytest.mark.parametrize(
    ("op", "call"),
    [
        (("conv2d", "x w", WINDOW), f"Conv {ONNX_WINDOW} (x, w)"),
        (
            ("conv2d", "x w", WINDOW | {"padding_algorithm": "SAME"}),
            'Conv <strides = [2, 1], auto_pad = "SAME_UPPER", group = 2> (x, w)',
        ),
        (("conv2d_transpose", "x w", WINDOW), f"ConvTranspose {ONNX_WINDOW} (x, w)"),
        (("pool2d", "x", POOL), f"MaxPool {ONNX_POOL} (x)"),
        (("pool2d", "x", POOL | {"pooling_type": "avg"}), f"AveragePool {ONNX_POOL} (x)"),
        (
            ("batch_norm_", "x a c b a", {"is_test": True, "epsilon": 0.5}),
            "BatchNormalization <epsilon = 0.5> (x, b, a, a, c)",
        ),
        (("instance_norm", "x a b", {"epsilon": 1e-5}), "InstanceNormalization(x, a, b)"),
        (
            ("group_norm", "x a b", {"epsilon": 1e-5, "groups": 2}),
            "GroupNormalization <num_groups = 2> (x, a, b)",
        ),
        (("bilinear_interp", "x", RESIZE), 'Resize <mode = "linear"> (x, , scales)'),
        (("pixel_shuffle", "x", {"upscale_factor": 2}), 'DepthToSpace <blocksize = 2, mode = "CRD"> (x)'),
        (("flatten", "x", {"start_axis": 1, "stop_axis": -1}), "Flatten(x)"),
        (("hardswish", "x", {}), "HardSwish(x)"),
        (("mish", "x", {"lambda": 20.0}), "Mish(x)"),
        (("log_softmax", "x", {"axis": 1}), "LogSoftmax <axis = 1> (x)"),
        (("argmax", "x", {"axis": 2, "keepdims": True}), "ArgMax <axis = 2> (x)"),
    ],
    ids=lambda each: each[0] if isinstance(each, tuple) else "",
)
def test_an_op_agrees_with_its_like_in_onnx(op, call, tmp_path):
    x, stored = random(2, 4, 6, 8), STORED | {"scales": np.float32([1, 1, 2, 1.5])}
    theirs = by_onnxruntime(model_of("float[2, 4, 6, 8] x", f"y = {call}", stored=stored), {"x": x})
    assert_same(result_of(save_json(tmp_path / "m.json", [-1, 4, -1, -1], [op], **STORED), x), theirs, 1e-4)


ROW = {"pooling_type": "avg", "kernel_size": [1, 2], "strides": [1, 2], "paddings": [0, 0]}


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (("pool2d", "x", ROW | {"paddings": [0, 0, 0, 1], "exclusive": False}), [0.5, 2.5, 4]),
        (("pool2d", "x", ROW | {"paddings": [0, 1], "exclusive": False}), [0, 1.5, 3.5]),
        (("pool2d", "x", ROW | {"kernel_size": [1, 3], "adaptive": True}), [0.5, 2, 3.5]),
        (
            ("nearest_interp", "x", RESIZE | {"interp_method": "nearest", "scale": [1.0, 1.5]}),
            [0, 0, 1, 2, 2, 3, 4],
        ),
        (
            ("pad3d", "x", {"paddings": [1, 2, 0, 0, 0, 0], "mode": "reflect", "pad_value": 0.0}),
            [1, 0, 1, 2, 3, 4, 3, 2],
        ),
        (("dropout", "x", {"is_test": True, "p": 0.5}), [0, 0.5, 1, 1.5, 2]),
        (("scale", "x", {"scale": 2.0, "bias": 1.0, "bias_after_scale": False}), [2, 4, 6, 8, 10]),
        (("strided_slice", "x", {"axes": [3], "starts": [-4], "ends": [99], "strides": [2]}), [1, 3]),
    ],
)
def test_paddles_own_rules(op, expected, tmp_path):
    x = counting(*[1] * (4 if op[0] == "pad3d" else 3), 5)
    assert result_of(save_json(tmp_path / "m.json", x.shape, [op]), x)["y"].ravel().tolist() == expected


def test_channels_may_come_last(tmp_path):
    x = random(2, 4, 6, 8)
    first = result_of(save_json(tmp_path / "a.json", x.shape, [("conv2d", "x w", WINDOW)], **STORED), x)["y"]
    x, op = x.transpose(0, 2, 3, 1), ("conv2d", "x w", WINDOW | {"data_format": "NHWC"})
    last = result_of(save_json(tmp_path / "b.json", x.shape, [op], **STORED), x)["y"]
    np.testing.assert_array_equal(last, first.transpose(0, 2, 3, 1))


def test_a_fully_connected_layer_of_paddle_1_with_a_computed_shape(tmp_path):
    ops = [
        ("mul", {"X": "x", "Y": "w"}, {"Out": "h"}, {"x_num_col_dims": 2}),
        ("elementwise_add", {"X": "h", "Y": "b"}, {"Out": "g"}, {"axis": 1}),
        ("shape", {"Input": "x"}, {"Out": "sizes"}, {}),
        ("slice", {"Input": "sizes"}, {"Out": "n"}, {"axes": [0], "starts": [0], "ends": [1]}),
        ("fill_constant", {}, {"Out": "rest"}, {"shape": [1], "dtype": 2, "str_value": "-1"}),
        ("reshape2", {"X": "g", "ShapeTensor": "n rest"}, {"Out": "y", "XShape": "old"}, {"shape": [-1, -1]}),
    ]
    x, w, b = counting(5, 2, 3, 2), counting(6, 4), counting(2)
    path = save_pdmodel(tmp_path / "m.pdmodel", [-1, 2, 3, 2], ops, w=w, b=b)
    np.testing.assert_array_equal(
        result_of(path, x)["y"], (x.reshape(5, 2, 6) @ w + b[:, None]).reshape(5, 8)
    )


def test_training_mode_is_refused(tmp_path):
    with pytest.raises(kernels.UnsupportedError, match=r"dropout op 'dropout_0': training mode.*eval"):
        kernels.load_paddle(save_json(tmp_path / "m.json", [2], [("dropout", "x", {"is_test": False})]))


def test_the_manual_lists_every_op():
    rows = re.findall(
        r"^\|.*", (ROOT / "docs/compiler/paddle.md").read_text().split("## Ops")[1], re.MULTILINE
    )
    assert set(" ".join(re.findall("`(.*?)`", "".join(rows))).split()) == set(CONVERTERS)
