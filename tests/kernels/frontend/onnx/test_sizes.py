"""Symbolic sizes in imported models, inlined functions, and fetching values by the model's names."""

import numpy as np
import pytest

import kernels
from tests.kernels.frontend.onnx.evaluator import evaluate
from tests.kernels.onnx_models import assert_agrees, assert_same, by_onnxruntime, inputs_for, model_of, random

NUMBERS = {name: np.int64([n]) for n, name in enumerate(["minus", "zero", "one", "two", "three"], -1)}

ATTENTION = """
    shape = Shape(x)
    batch = Slice(shape, zero, one)
    length = Gather(shape, one)
    positions = Slice(table, zero, length)
    placed = Add(x, positions)
    heads_shape = Concat <axis = 0> (batch, length, two, minus)
    heads = Reshape(placed, heads_shape)
    q = Transpose <perm = [0, 2, 1, 3]> (heads)
    k = Transpose <perm = [0, 2, 3, 1]> (heads)
    scores = MatMul(q, k)
    count = Squeeze(length)
    steps = Range(start, count, step)
    column = Unsqueeze(steps, one)
    visible = LessOrEqual(steps, column)
    low = Constant <value_float = -1e9> ()
    masked = Where(visible, scores, low)
    weights = Softmax(masked)
    same = Identity(weights)
    kept, mask = Dropout(same)
    y = MatMul(kept, q)
"""


def attention(outputs=None):
    stored = NUMBERS | {"table": random(16, 8), "start": np.int64(0), "step": np.int64(1)}
    return model_of("float[batch_size, n, 8] x", ATTENTION, outputs=outputs, stored=stored)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["host", "v35"])
def test_one_compile_serves_every_length(target, tmp_path):
    runs = [{"batch_size": 1, "n": 1}, {"batch_size": 2, "n": 16}, {"batch_size": 3, "n": 5}]
    program = assert_agrees(attention(), *runs, target=target, tolerance=1e-4)
    assert "copy" not in {instruction.op for instruction in program}
    program.save(tmp_path / "saved.graph")
    assert kernels.parse((tmp_path / "saved.graph").read_text(), tmp_path) == program


def test_a_length_past_the_table_is_rejected():
    with pytest.raises(kernels.GraphError, match=r"\[min\(16, n\), 8\] and \[n, 8\] must be equal.*n=17"):
        kernels.reference(kernels.load_onnx(attention()), {"x": random(1, 17, 8)})


@pytest.mark.slow
def test_every_inner_name_can_be_fetched():
    program = kernels.load_onnx(attention())
    names = [name for node in attention().graph.node for name in node.output] + ["table", "two", "x"]
    inputs = inputs_for(program, batch_size=2, n=3)
    # Fetching again must still find the names that the first fetch left out.
    graph = kernels.optimize(kernels.optimize(program, fetch="batch"), fetch=names, target="host")
    assert_same(kernels.compile(graph).run(inputs), by_onnxruntime(attention(names), inputs), 1e-4)
    with pytest.raises(kernels.GraphError, match="Did you mean 'heads_shape'"):
        kernels.optimize(program, fetch="head_shape")


def test_arithmetic_on_sizes_is_exact_at_every_size():
    body = """
        n = Shape(x)
        d = Sub(n, three)
        odd = Sub(one, n)
        e = Add(odd, odd)
        divisor = Add(e, one)
        y_less = Less(d, zero)
        y_equal = Equal(n, two)
        y_either = Xor(y_less, y_equal)
        y_truth = Cast <to = 9> (d)
        y_float = Cast <to = 1> (d)
        y_chosen = Where(y_either, d, n)
        both = Concat <axis = 0> (d, n, two)
        y_product = ReduceProd(both)
        y_size = Abs(d)
        y_slice = Slice(x, d, odd)
        y_back = Slice(x, d, minus, zero, minus)
        before = Sub(odd, three)
        y_first = Slice(x, before, before, zero, minus)
        y_pick = Gather(x, odd)
        pads = Concat <axis = 0> (d, three)
        y_pad = Pad(x, pads)
    """
    for number, op in enumerate(["Div", "Mod", "Mod <fmod = 1>", "Max", "Greater", "GreaterOrEqual"]):
        body += f" y{number} = {op} (d, two) y_by{number} = {op} (d, divisor)"
    assert_agrees(model_of("float[n] x", body, stored=NUMBERS), *({"n": n} for n in range(2, 9)))


def test_sizes_with_different_names_are_unified():
    body = """
        y_sum = Add(a, b)
        y_joined = Concat <axis = 1> (a, b)
        turned = Transpose(b)
        y_product = MatMul(turned, a)
        last = Slice(a, minus, far, zero)
        y_spread = Mul(a, last)
    """
    model = model_of("float[n, 3] a, float[?, ?] b", body, stored=NUMBERS | {"far": np.int64([2**63 - 1])})
    program = assert_agrees(model, {"n": 4, "b_0": 4, "b_1": 3}, target="base")
    with pytest.raises(kernels.GraphError, match="must be equal"):
        kernels.reference(program, {"a": random(4, 3), "b": random(5, 3)})


def test_any_dimension_name_becomes_a_valid_symbol():
    model = model_of("float[a, a, a, a, a, a, a, a] x", "y = Neg(x)")
    names = ["past + 1", "past_1", "class", "f32", "3d", "int", "?", "?"]
    for size, name in zip(model.graph.input[0].type.tensor_type.shape.dim, names, strict=True):
        size.dim_param = name
    program = kernels.load_onnx(model)
    assert program.symbols == ("past_1_", "past_1", "class_", "f32_", "n3d", "int", "x_6", "x_7")
    x = random(1, 2, 3, 1, 2, 3, 1, 2)
    np.testing.assert_array_equal(kernels.compile(str(program), target="host").run({"x": x})["y"], -x)


def test_a_shape_that_cannot_stay_symbolic_says_how_to_fix_it():
    model = model_of("float[n, 1, 6] x, int64[2] shape", "s = Squeeze(x) y = Reshape(s, shape)")
    with pytest.raises(kernels.UnsupportedError, match=r"Squeeze node 's'.*shapes="):
        kernels.load_onnx(model)
    with pytest.raises(kernels.UnsupportedError, match=r"Reshape node 'y'.*values=\{'shape'"):
        kernels.load_onnx(model, shapes={"x": [2, 1, 6]})
    program = kernels.load_onnx(model, shapes={"x": [2, 1, 6]}, values={"shape": [-1, 4]})
    assert kernels.reference(program, {"x": random(2, 1, 6)})["y"].shape == (3, 4)


def test_a_size_that_would_grow_without_bound_is_rejected():
    steps = "".join(f"b{n} = Sub(a{n}, two) a{n + 1} = Abs(b{n}) " for n in range(40))
    with pytest.raises(kernels.UnsupportedError, match=r"too intricate.*shapes="):
        kernels.load_onnx(model_of("float[n] x", f"a0 = Shape(x) {steps} y = Neg(a40)", stored=NUMBERS))


def test_functions_are_inlined_with_their_attributes():
    functions = """
        <domain: "mine", opset_import: ["": 21]>
        Leak <slope: float = 0.25> (p, top) => (q) {
            r = LeakyRelu <alpha: float = @slope> (p)
            q = Clip(r, , top)
        }
        <domain: "mine", opset_import: ["": 21, "mine": 1]>
        Twice <slope> (p) => (q, r) { q = mine.Leak <slope: float = @slope> (p) r = mine.Leak(q) }
    """
    body = "y0, y1 = mine.Twice <slope = 0.5> (x) y2 = mine.Leak(x, top)"
    program = kernels.load_onnx(model_of("float[2] x, float top", body, functions=functions))
    results = kernels.reference(program, {"x": np.float32([-8, 8]), "top": np.float32(3)})
    assert [each.tolist() for each in results.values()] == [[-4, 8], [-1, 8], [-2, 3]]


def test_ops_that_onnx_defines_by_a_body_are_inlined():
    body = "y0 = RMSNormalization(x, scale) y1 = DepthToSpace <blocksize = 2> (x)"
    assert_agrees(model_of("float[n, 4, 2, 3] x, float[3] scale", body, 28), {"n": 2}, peer=evaluate)


def test_old_and_edited_models_load():
    model = model_of(
        "float[2] x, float[2] w", "t = Add(x, w) y = Neg(t)", 7, ["y", "x", "w"], {"w": random(2)}
    )
    model.graph.node.reverse()
    assert [value.name for value in assert_agrees(model, target="host").run_inputs] == ["x"]


@pytest.mark.parametrize("fusion", ["auto", "classic", "none"])
def test_a_builder_takes_sizes_as_text_where_the_importer_uses_them(fusion):
    builder = kernels.Builder()
    at = builder.input("at", "i64", ["n"])
    table = builder.arange(8, start="n", step=10)
    builder.add(builder.gather(table, at), builder.as_shape(table[:"n"], ["n"]), name="y")
    executable = kernels.compile(builder.build(), fusion=fusion)
    assert executable.run({"at": np.int64([-1, 0, 2])})["y"].tolist() == [76, 16, 46]
