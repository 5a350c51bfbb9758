"""Models that exporters and editors really write load as they do in onnxruntime, and give its results."""

import itertools

import numpy as np
import onnx
import pytest

import kernels
from tests.kernels.onnx_models import assert_agrees, assert_same, by_onnxruntime, model_of, random


def test_an_f16_softmax_sums_in_f32():
    program = kernels.load_onnx(model_of("float16[1, 128256] x", "y = Softmax(x)"))
    y = kernels.reference(program, {"x": np.zeros((1, 128256), np.float16)})["y"]
    assert y.sum(dtype=np.float64) == pytest.approx(1, abs=0.01)


def test_an_average_pool_never_counts_the_overhang():
    for stride, pad, counts in itertools.product((2, 3), (0, 1), (0, 1)):
        given = f"strides = [{stride}], pads = [{pad}, {pad}], count_include_pad = {counts}"
        model = model_of(
            "float[1, 2, n] x", f"y = AveragePool <kernel_shape = [3], ceil_mode = 1, {given}> (x)"
        )
        assert_agrees(model, *({"n": n} for n in range(3, 9)))


def test_a_size_after_a_long_stride_is_not_taken_for_one():
    body = "a = Conv <strides = [160]> (left, w) b = Conv <strides = [160]> (right, w) y = Add(a, b)"
    model = model_of("float[1, 1, n] left, float[1, 1, m] right", body, stored={"w": random(1, 1, 4)})
    assert_agrees(model, {"n": 1600, "m": 1600})


def test_external_data_is_found_through_the_links_of_hugging_faces_cache(tmp_path):
    model, blobs, snapshot = (
        model_of("float[3] x", "y = Add(x, w)", stored={"w": random(3)}),
        tmp_path / "blobs",
        tmp_path / "snapshot",
    )
    blobs.mkdir(), snapshot.mkdir()
    onnx.save(model, blobs / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    for name, digest in (("m.onnx", "1a"), ("m.data", "2b")):
        (blobs / name).rename(blobs / digest)
        (snapshot / name).symlink_to(f"../blobs/{digest}")
    y = kernels.reference(kernels.load_onnx(snapshot / "m.onnx"), {"x": np.zeros(3, np.float32)})["y"]
    np.testing.assert_array_equal(y, random(3))


def test_what_no_output_needs_is_not_refused():
    model = model_of("float[3] x", "unused = NonZero(x) y = Neg(x)", stored={"words": np.array(["a"])})
    assert_agrees(model)


def test_a_refusal_lists_all_that_is_missing():
    body = 'y = NonZero(x) y1 = Det(x) y2 = Det(x) y3 = Gelu <approximate = "fast"> (x)'
    with pytest.raises(kernels.UnsupportedError, match=r"(?s)3 things.*NonZero.*Det.*approximate='fast'"):
        kernels.load_onnx(model_of("float[2, 2] x", body))


def test_an_if_takes_the_branch_that_the_shapes_decide():
    branches = (
        "then_branch = a () => (float[n] p) { p = Neg(x) }, else_branch = b () => (float[n] q) { q = Abs(x) }"
    )
    model = model_of(
        "float[n] x", f"n = Size(x) c = Less(n, four) y = If <{branches}> (c)", stored={"four": np.int64(4)}
    )
    for n in (3, 5):
        inputs = {"x": random(n)}
        ours = kernels.reference(kernels.load_onnx(model, shapes={"x": [n]}), inputs)
        assert_same(ours, by_onnxruntime(model, inputs))
    with pytest.raises(kernels.UnsupportedError, match=r"its condition depends on.*shapes="):
        kernels.load_onnx(model)


@pytest.mark.parametrize(
    "call",
    [
        "CumSum <exclusive = 1, reverse = 1> (x, two)",
        "Trilu <upper = 0> (x, two)",
        'Einsum <equation = "bchw,bdhw->bcd"> (x, x)',
        "Resize(x, , scales)",
        'Resize <mode = "linear"> (x, , scales)',
        'Resize <mode = "cubic", coordinate_transformation_mode = "align_corners"> (x, , scales)',
        "ConvTranspose <strides = [2, 3], pads = [1, 0, 0, 2], output_padding = [1, 0], group = 2> (x, w)",
        "InstanceNormalization(x, pair, pair)",
        "GatherND(x, at)",
        'ScatterElements <axis = 2, reduction = "add"> (x, places, w)',
    ],
)
def test_one_program_serves_every_size(call):
    stored = {
        "two": np.int64(2),
        "scales": np.float32([1, 1, 2, 1.5]),
        "w": random(2, 2, 3, 3),
        "pair": random(2),
        "at": np.int64([[0, -1, 2], [1, 0, -3]]),
        "places": np.arange(36).reshape(2, 2, 3, 3) % 4 - 2,
    }
    model = model_of("float[2, 2, h, v] x", f"y = {call}", stored=stored)
    assert_agrees(model, {"h": 3, "v": 4}, {"h": 7, "v": 6}, tolerance=1e-4)


def test_a_dynamically_quantised_layer():
    body = """
        q, scale, zero = DynamicQuantizeLinear(x)
        total = MatMulInteger(q, w, zero, w_zero)
        wide = Cast <to = 1> (total)
        y = Mul(wide, scale)
    """
    stored = {"w": random(16, 5, dtype=np.int8), "w_zero": np.int8(3)}
    assert_agrees(model_of("float[n, 16] x", body, stored=stored), {"n": 1}, {"n": 9}, target="host")
