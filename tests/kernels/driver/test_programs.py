"""The Builder, `optimize` and the scope."""

import operator
import re
import shutil
import subprocess

import ml_dtypes
import numpy as np
import pytest

import kernels
from kernels.ir.ops import OPS

X = np.arange(768, dtype=np.float32).reshape(32, 24)
Y = X[::-1] / 8


def example():
    builder = kernels.Builder("test")
    a, b = builder.input("A", "f32", [32, 24]), builder.input("B", "f32", [32, 24])
    c = builder.add(a, b)
    builder.add(a, c, name="d")
    return builder.build(), c.name


def executed(graph):
    executable = kernels.compile(graph)
    executable.scope["A"], executable.scope["B"] = X, Y
    executable.execute()
    return executable


def test_two_adds_print_as_two_instructions_and_run_as_one_kernel():
    program, c = example()
    assert [str(program[n]) for n in range(len(program))] == [f"{c} = add(A, B)", f"d = add(A, {c})"]
    graph = kernels.optimize(program, fetch=["d"], target="base", fusion="auto")
    assert [(group.members, group.inputs, group.outputs) for group in graph.groups] == [
        ([c, "d"], ["A", "B"], ["d"])
    ]
    assert program == example()[0]
    executable = executed(graph)
    assert len(executable.kernels) == 1
    np.testing.assert_array_equal(executable.scope["d"], 2 * X + Y)


def test_a_value_is_readable_only_if_it_was_fetched():
    program, c = example()
    executable = executed(kernels.optimize(program, fetch=[c, "d"]))
    assert len(executable.kernels) == 1
    np.testing.assert_array_equal(executable.scope[c], X + Y)
    with pytest.raises(kernels.GraphError, match=rf"'{c}' was fused away.*fetch=\['d', '{c}'\]"):
        executed(program).scope[c]


def test_the_scope_says_why_it_has_nothing():
    scope = kernels.compile(example()[0]).scope
    for name, reason in [("A", "has not been set"), ("d", "call execute"), ("dd", "Did you mean 'd'")]:
        assert name not in scope
        with pytest.raises(KeyError, match=reason):
            scope[name]
    for name, array, reason in [
        ("d", X, "not an input"),
        ("A", X.T, "has shape"),
        ("A", X.astype(int), "dtype"),
    ]:
        with pytest.raises(kernels.GraphError, match=reason):
            scope[name] = array
    assert list(scope) == []


def test_a_failed_execute_leaves_no_stale_output():
    executable = executed(example()[0])
    del executable.scope["B"]
    with pytest.raises(kernels.GraphError, match="input 'B' is missing"):
        executable.execute()
    assert list(executable.scope) == ["A"]


def test_compile_keeps_what_optimize_chose_unless_told_otherwise():
    graph = kernels.optimize(example()[0], target="v35", fusion="none")
    assert [len(kernels.compile(graph, **told).kernels) for told in ({}, {"fusion": "auto"})] == [2, 1]
    assert "Generated for v35" in kernels.compile(graph).kernels[0].source
    assert "Generated for host" in kernels.compile(graph, target="host").kernels[0].source


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "sub",
        "mul",
        "floordiv",
        "mod",
        "pow",
        "and_",
        "or_",
        "xor",
        "lshift",
        "rshift",
        "eq",
        "ne",
        "lt",
        "le",
        "gt",
        "ge",
        "matmul",
    ],
)
def test_operators_mean_what_they_do_in_numpy_from_either_side(name):
    function, builder = getattr(operator, name), kernels.Builder()
    a, b = np.array([[1, 2], [3, 5]], np.int32), np.array([[2, 2], [1, 7]], np.int32)
    x = builder.input("x", np.int32, ["n", 2] if name != "matmul" else [2, 2])
    other = b if name == "matmul" else b[1]
    program = builder.build([function(x, other), function(other, x)])
    results = kernels.reference(program, {"x": a}).values()
    assert [result.tolist() for result in results] == [
        function(a, other).tolist(),
        function(other, a).tolist(),
    ]


def test_a_built_program_is_the_one_that_its_text_describes():
    builder = kernels.Builder()
    x = builder.input("x", "f16", ["n", 6])
    y = builder.reshape(abs(-x[:, 1::2] / 2), [x.shape[0], np.int64(3), 1], name="a/b")
    total = builder.sum(builder.cast(builder.concat([y, y], 2), "f32"), axis=(0, 2), keepdims=True)
    builder.where(total > np.float32(1), total, 0, name="z")
    program = builder.build()
    assert (total.dtype, total.shape, [value.name for value in program.outputs]) == ("f32", (1, 3, 1), ["z"])
    assert kernels.parse(str(program)) == program
    assert set(OPS) <= set(dir(builder))


@pytest.mark.parametrize("target", ["base", "host"])
def test_constants_print_save_and_run_bit_for_bit(tmp_path, target):
    small = np.array([0.1, -0.0, np.inf, 1e-45], np.float32)
    payload = np.array([0xFFC1, 0x7FC2], np.uint16).view(ml_dtypes.bfloat16)
    builder = kernels.Builder()
    names = [
        builder.constant(array, name).name for array, name in [(small, "s"), (X.T, "big"), (payload, "nans")]
    ]
    program = builder.build(names)
    assert str(program).startswith('s: f32[4] = [0.1, -0.0, inf, 1e-45]\nbig: f32[24, 32] = file("')
    program.save(tmp_path / "program.graph")
    assert kernels.parse((tmp_path / "program.graph").read_text(), tmp_path) == program
    results = kernels.compile(program, target=target).run({})
    assert [array.tobytes() for array in results.values()] == [
        small.tobytes(),
        X.T.tobytes(),
        payload.tobytes(),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("w: f32[3] = [1, 2]", "the constant has 3 elements, but lists 2"),
        ("w: i8[1] = [300]", "300 does not fit i8"),
        ("w: f32[n] = [1]", "a constant needs fixed sizes"),
        ('w: f32[3] = file("none.npy")', "cannot read the side file none.npy"),
        ('w: f32[3] = file("two.npy")', "holds 8 bytes of float32, but 12 are declared"),
        ('w: f32[2] = file("../two.npy")', "lies outside the graph's directory"),
        ('w: f32[2] = variable("ram")', "its memory must be"),
        ("w: f32[2] = 1 + 1", "a declaration may be followed by"),
    ],
)
def test_a_bad_declaration_is_refused_at_its_line(tmp_path, line, message):
    np.save(tmp_path / "two.npy", np.ones(2, np.float32))
    with pytest.raises(kernels.GraphError, match=f"line 2: .*{re.escape(message)}"):
        kernels.parse(f"x: f32\n{line}\nreturn w", tmp_path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b, x, i: b.add(x, i), "add(x: f32[2, 3], i: i32[3]): operands must have one dtype"),
        (lambda b, x, i: x + np.ones(4, np.float32), "shapes [2, 3] and [4] do not broadcast"),
        (lambda b, x, i: x @ x, "matmul(x: f32[2, 3], x: f32[2, 3]): the inner sizes 3 and 2 differ"),
        (lambda b, x, i: b.sum(x, axis=2), "sum(x: f32[2, 3]): axis 2 is out of range for rank 2"),
        (lambda b, x, i: b.sum(x, axes=0), "unknown argument 'axes' for sum(x, axis, keepdims)"),
        (lambda b, x, i: b.exp(i), "exp(i: i32[3]): it does not take i32"),
        (lambda b, x, i: i * 0.5, "mul(i: i32[3], 0.5): the literal 0.5 does not fit i32"),
        (lambda b, x, i: b.abs(x, name="i"), "abs(x: f32[2, 3]): the name 'i' is already taken"),
        (lambda b, x, i: b.abs(x, name=7), "a name must be some text"),
        (lambda b, x, i: b.abs("x"), "abs: expected a value that this builder made, not 'x'"),
        (lambda b, x, i: b.cast(x, "f31"), "'f31' is not a dtype"),
        (lambda b, x, i: b.reshape(x, ["k"]), "'k' is not a size of any input"),
        (lambda b, x, i: x[i], "use gather"),
        (lambda b, x, i: bool(x), "'x' has no elements until the program runs"),
        (lambda b, x, i: x + kernels.Builder().input("q", "f32"), "add: 'q' belongs to another builder"),
        (lambda b, x, i: b.input("x", "f32", [1]), "input 'x': the name 'x' is already taken"),
        (lambda b, x, i: b.input("z", "float", [1]), "input 'z': 'float' is not a dtype"),
        (lambda b, x, i: b.input("z", "f32", [-1]), "input 'z': a size must be at least 0"),
        (lambda b, x, i: b.variable("z", "f32", ["n"]), "variable 'z': a variable needs fixed sizes"),
        (lambda b, x, i: b.assign(x, x), "assign(x: f32[2, 3]): only a variable can be assigned"),
        (lambda b, x, i: b.build(), "the program has no outputs"),
        (lambda b, x, i: kernels.optimize(b.build(x), fetch=["xx"]), "cannot fetch 'xx'"),
        (lambda b, x, i: kernels.optimize(b.build(x), fetch=[3]), "fetch takes names"),
        (lambda b, x, i: kernels.optimize(b), "call its build()"),
    ],
)
def test_a_wrong_call_is_refused_at_once_and_changes_nothing(call, message):
    builder = kernels.Builder()
    x, i = builder.input("x", "f32", [2, 3]), builder.input("i", "i32", [3])
    before = builder.build(x)
    with pytest.raises(kernels.GraphError, match=re.escape(message)):
        call(builder, x, i)
    assert builder.build(x) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernels.reference(3, {}), "expected a program or its text, not a int"),
        (lambda: kernels.compile(example()[0]).run({"A": X, "B": Y}, out=[X]), "cannot be a list"),
        (lambda: kernels.Builder().build(3), "a value that this builder made, not 3"),
        (lambda: kernels.Session().__setitem__(3, X), "name is text, not 3"),
    ],
)
def test_an_argument_of_the_wrong_type_is_refused(call, message):
    with pytest.raises(kernels.GraphError, match=message):
        call()


def test_the_reference_takes_text():
    assert kernels.reference("x: f32\ny = x + x\nreturn y", {"x": np.float32(2)}) == {"y": 4}


def test_dot_has_shapes_and_a_cluster_for_each_kernel():
    dot = kernels.optimize(example()[0], fusion="none").to_dot()
    assert re.findall(r'subgraph (cluster_\d) \{\n +label="(\w+)"', dot) == [
        ("cluster_0", "kernel_0"),
        ("cluster_1", "kernel_1"),
    ]
    assert (dot.count("f32[32, 24]"), dot.count("->")) == (4, 4)


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz's dot is not installed")
def test_graphviz_shows_any_name_as_text():
    builder = kernels.Builder('"}')
    builder.neg(builder.input('"]; <b>&lt;\\N', "f32"))
    dot = kernels.optimize(builder.build()).to_dot()
    svg = subprocess.run(["dot", "-Tsvg"], input=dot, text=True, capture_output=True, check=True).stdout
    assert ">&quot;]; &lt;b&gt;&amp;lt;\\N<" in svg
