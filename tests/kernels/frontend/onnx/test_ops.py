"""Each family of ops against onnxruntime, in the opsets and with the attributes that ONNX's tests miss."""

import itertools
import re

import numpy as np
import pytest

import kernels
from kernels.frontend.onnx.ops import CONVERTERS
from suites.onnx import claims
from tests.kernels.frontend.onnx.evaluator import evaluate
from tests.kernels.onnx_models import assert_agrees, model_of, random
from tests.paths import ROOT


def numbered_outputs(calls):
    """Return a model body that assigns the calls to y0, y1 and so on."""
    return "\n".join(f"y{number} = {call}" for number, call in enumerate(calls))


@pytest.mark.parametrize("target", ["host", "base", "v35"])
def test_a_dense_layer_is_one_kernel_with_its_weights_in_the_weight_region(target):
    stored = {"w": random(30, 30), "b": random(30)}
    model = model_of("float[n, 30] x", "h = Gemm <transB = 1> (x, w, b) y = Relu(h)", stored=stored)
    executable = kernels.compile(assert_agrees(model, {"n": 1}, {"n": 37}, target=target), target=target)
    executable.run({"x": random(2, 30)})
    assert len(executable.kernels) == 1
    assert executable.memory["weight_bytes"] >= 4 * 31 * 30


def test_activations():
    plain = "Relu Sigmoid Tanh Softplus Softsign Mish HardSwish Gelu Elu Selu Celu HardSigmoid Shrink"
    scaled = "LeakyRelu Elu Selu Celu HardSigmoid ThresholdedRelu"
    calls = [f"{op}(x)" for op in plain.split()] + [f"{op} <alpha = 0.6> (x)" for op in scaled.split()]
    calls += ["PRelu(x, s)", 'Gelu <approximate = "tanh"> (x)', "Shrink <bias = 1.5, lambd = 2.0> (x)"]
    assert_agrees(model_of("float[4, 5] x, float[5] s", numbered_outputs(calls)))


def test_softplus_and_log_sum_exp_do_not_overflow():
    body = "y = Softplus(x) y1 = ReduceLogSumExp <axes = [1], keepdims = 0> (x)"
    x = np.float32([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0]])
    y, y1 = kernels.reference(kernels.load_onnx(model_of("float[3, 2] x", body, 13)), {"x": x}).values()
    np.testing.assert_allclose(y[:2], [[1000, 1000], [0, 0]])
    np.testing.assert_allclose(y1, [1000 + np.log(2), -np.inf, np.inf])


def test_arithmetic_in_mixed_and_integer_dtypes():
    calls = [
        "Pow(x, two)",
        "Pow(x, three)",
        "Pow(i, three)",
        "Pow(i, cube)",
        "Pow(x, i)",
        "Div(i, k)",
        "Mod(i, k)",
    ]
    calls += ["Mod <fmod = 1> (i, k)", "Mean(x, x, cube)", "Sum(x)", "Max(x, cube, x)", "CastLike(x, i)"]
    calls += ["Clip(x, , cube)", "Clip(x, cube)", "Clip(i, k, i0)", 'BitShift <direction = "LEFT"> (u, u)']
    calls += [f"IsInf <detect_positive = {p}, detect_negative = {n}> (far)" for p in (0, 1) for n in (0, 1)]
    calls += ["ReduceMean(i)", "ReduceL1(i)", "ReduceSumSquare(i)", "ReduceL2(i)"]
    stored = {"two": np.float32(2), "three": np.int64(3), "cube": np.float32(3), "k": np.int32(-3)}
    stored |= {"u": np.uint8([1, 2, 7]), "far": np.float32([np.inf, 1, -np.inf])}
    assert_agrees(model_of("float[9] x, int32[9] i, int32 i0", numbered_outputs(calls), stored=stored))


@pytest.mark.parametrize("opset", [9, 11, 13])
def test_softmax_includes_the_later_axes_before_opset_13(opset):
    axes = ("", "<axis = 0>", "<axis = 1>", "<axis = 2>")
    calls = [f"{op} {axis} (x)" for op in ("Softmax", "LogSoftmax", "Hardmax") for axis in axes]
    assert_agrees(model_of("float[n, 3, 4] x", numbered_outputs(calls), opset), {"n": 2})


def test_lists_that_were_attributes_in_opset_9():
    body = """
        y0 = Clip <min = -1.0> (x)
        y1 = Pad <pads = [0, 1, 0, 2, -1, 1], value = 1.5> (x)
        y2 = Pad <pads = [1, 1, 0, 0, 2, 0], mode = "reflect"> (x)
        y3 = Slice <starts = [1, -3], ends = [1000, -1], axes = [0, 1]> (x)
        y4, y5 = Split <axis = 1, split = [1, 3]> (x)
        y6, y7 = Split <axis = 1> (x)
        y8 = Squeeze <axes = [2]> (x)
        y9 = Squeeze(x)
        y10 = Unsqueeze <axes = [3, 0]> (x)
        y11 = ReduceSum <axes = [0, 2], keepdims = 0> (x)
        y12 = Dropout <ratio = 0.3> (x)
        y13 = BatchNormalization <momentum = 0.5> (x, c, c, c, variance)
        y14 = Flatten <axis = 3> (x)
    """
    stored = {"variance": np.float32([1, 2, 3, 4])}
    assert_agrees(model_of("float[3, 4, 1] x, float[4] c", body, 9, stored=stored))


def test_reductions():
    ops = "Sum Prod Mean Max Min L1 L2 SumSquare LogSumExp".split()  # noqa: SIM905
    calls = [f"Reduce{op} <keepdims = {keep}> (x, axes)" for op in ops for keep in (0, 1)]
    calls += ["ReduceMax(x)", "ReduceSum <noop_with_empty_axes = 1> (x)", "ReduceLogSum(positive)"]
    calls += [f"{op} <axis = 1, select_last_index = {n}> (i)" for op in ("ArgMax", "ArgMin") for n in (0, 1)]
    calls += ["GlobalMaxPool(x)", "GlobalAveragePool(x)", "GlobalLpPool <p = 3> (x)"]
    body = f"positive = Abs(x) {numbered_outputs(calls)}"
    model = model_of("float[2, n, 3] x, int32[9, n] i", body, stored={"axes": np.int64([-1, 0])})
    assert_agrees(model, {"n": 11})


def test_movement():
    lists = {
        "last": [-1],
        "before": [-100],
        "zero": [0],
        "back": [-2],
        "twice": [2, 1, 3],
        "wide": [2, 1, 1, 4],
    }
    lists |= {
        "pads": [2, 0, 5, 1, 0, 4],
        "crops": [1, 0, -1, -2, 1, 2],
        "picks": [[2, -1], [0, 0]],
        "keep": [0, -1],
    }
    calls = ["Slice(x, last, before, zero, back)", "Slice(x, before, before, zero, last)", "Tile(x, twice)"]
    calls += ["Expand(x, wide)", "Gather <axis = -1> (x, picks)", "Gather(x, last)", "Reshape(x, keep)"]
    calls += ['Pad <mode = "edge"> (x, pads)', 'Pad <mode = "wrap"> (x, pads)', "Pad(x, crops, fill)"]
    calls += ["Concat <axis = -2> (x, x)", "Transpose(x)", "Shape <start = -2> (x)", "Size(x)"]
    body = f"{numbered_outputs(calls)} y_a, y_b = Split <num_outputs = 2> (x)"
    stored = {name: np.int64(numbers) for name, numbers in lists.items()}
    assert_agrees(model_of("float[n, 1, 4] x, float fill", body, stored=stored), {"n": 3}, {"n": 6})


def test_reflect_padding_may_be_wider_than_the_axis():
    model = model_of("float[n] x", 'y = Pad <mode = "reflect"> (x, pads)', stored={"pads": np.int64([7, 5])})
    runs = ({"n": n} for n in (1, 2, 3, 9))
    assert_agrees(
        model, *runs, target="base", peer=lambda _, given: {"y": np.pad(given["x"], (7, 5), "reflect")}
    )


def test_products_and_normalisations():
    body = """
        y0 = Gemm <alpha = 0.5, beta = -2.0, transA = 1> (a, a, row)
        y1 = Gemm <beta = 0.0, transB = 1> (a, a, one)
        y2 = MatMul(x, row)
        y3 = LayerNormalization(x, row)
        y4, y5, y6 = LayerNormalization <axis = 1, epsilon = 0.1> (x, row, row)
        y7 = LRN <size = 3, alpha = 0.5> (x)
        y8 = MeanVarianceNormalization(x)
    """
    program = assert_agrees(model_of("float[3, 4] a, float[4] row, float[1] one, float[2, 5, 3, 4] x", body))
    assert [each.op for each in program if each.result.name == "y3"] == ["layer_norm"]


def test_integer_and_half_products():
    body = "y0 = Gemm <alpha = 2.0> (i, i, i) y1 = Gemm <beta = 0.5> (h, h, h) y2 = Softmax(h)"
    assert_agrees(model_of("int32[3, 3] i, float16[3, 3] h", body), peer=evaluate, tolerance=4e-3)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("named", [False, True])
def test_windows(rank, named):
    def sides(*numbers):
        return list(numbers[:rank])

    window, strides = f"kernel_shape = {sides(3, 2, 3)}", f"strides = {sides(2, 2, 3)}"
    padded = f"pads = {sides(1, 0, 2) + sides(2, 1, 0)}"
    ways = [padded, f"{padded}, dilations = {sides(2, 2, 1)}"]
    ways += [f'auto_pad = "{mode}"' for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")]
    calls = [f"Conv <group = 2, {strides}, {way}> (x, w, b)" for way in ways]
    for op, way in itertools.product(
        ("MaxPool", "AveragePool", "LpPool"), [*ways, f"{padded}, ceil_mode = 1"]
    ):
        calls.append(f"{op} <{window}, {strides}, {way}> (x)")
    calls.append(f"AveragePool <{window}, {padded}, count_include_pad = 1> (x)")
    body = numbered_outputs(calls) + " whole = Round(x)"
    for order in (0, 1):
        body += f" y_max{order}, y_at{order} = MaxPool <{window}, {padded}, storage_order = {order}> (whole)"
    shape = ", ".join(sides("p", "q", "r") if named else sides("8", "5", "7"))
    stored = {"w": random(6, 2, *sides(3, 2, 3)), "b": random(6)}
    runs = [{"p": 8, "q": 5, "r": 7}, {"p": 7, "q": 6, "r": 5}][: 1 + named]
    assert_agrees(model_of(f"float[2, 4, {shape}] x", body, stored=stored), *runs, tolerance=1e-4)


def test_folded_constants_equal_what_kernels_compute():
    unary = "Abs Neg Sign Floor Ceil Round Sqrt Reciprocal Exp Log Relu Transpose ReduceMax Erf"
    binary = "Add Sub Mul Div Pow Max Min Less Equal GreaterOrEqual"
    calls = [f"{op}(a)" for op in unary.split()] + [f"{op}(a, b)" for op in binary.split()]
    calls += [f"{op}(i, j)" for op in f"{binary} Mod BitwiseXor".split()] + ["Pow(i, shape)", "Pad(a, pads)"]
    calls += [f"Cast <to = {code}> ({name})" for code in (1, 3, 7, 9, 10, 16) for name in "ai"]
    calls += ["Mod <fmod = 1> (i, j)", "Mod(a, b)", "ReduceProd(i)", "Gather(a, pads)", "Expand(a, shape)"]
    arrays = {"a": np.float32([-0.0, 0, 2.5, -7.5, np.inf, np.nan]), "b": np.float32([0, -0.0, 2, 2, 1, 1])}
    arrays |= {"i": np.int32([-7, 7, 5, 0, 2**24 + 1, -(2**31)]), "j": np.int32([2, -2, 0, 3, 1, -1])}
    lists = {"pads": np.int64([1, 2]), "shape": np.int64([6])}
    model = model_of(
        "float[6] a, float[6] b, int32[6] i, int32[6] j", numbered_outputs(calls), 28, stored=lists
    )
    folded = kernels.load_onnx(model, values=arrays)
    assert {instruction.op for instruction in folded} == {"relu", "max", "erf", "pow", "cast", "copy"}
    expected = kernels.reference(kernels.load_onnx(model), arrays)
    for name, result in kernels.reference(folded, {}).items():
        assert repr(result.tolist()) == repr(expected[name].tolist()), calls[int(name[1:])]


def test_the_manual_and_the_suite_list_every_op():
    manual = (ROOT / "docs/compiler/onnx.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\|.*", manual.split("## Ops")[1].split("## Sizes")[0], re.MULTILINE)
    # The importer itself handles `If`, and ONNX defines the losses by other ops.
    supported = {*CONVERTERS, "If", "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"}
    assert set(" ".join(re.findall("`(.*?)`", "".join(rows))).split()) == supported == claims.OPS
