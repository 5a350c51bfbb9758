import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import kernels

ADD_ABS = """
a: f32[n, m]
b: f32[m]
y = abs(a + b)
return y
"""
A = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)
B = np.array([1, -1, 0.5, 2], np.float32)


@pytest.mark.parametrize("target", ["base", "v35", "host", kernels.target("base", ub_bytes=8192, cores=3)])
def test_one_executable_serves_every_size(target):
    executable = kernels.compile(ADD_ABS, target=target)
    for rows in (3, 0, 1, 2000):
        a = np.resize(A, (rows, 4))
        np.testing.assert_array_equal(executable.run({"a": a, "b": B})["y"], np.abs(a + B), strict=True)


def test_the_reference_takes_what_parse_gives():
    np.testing.assert_array_equal(
        kernels.reference(kernels.parse(ADD_ABS), {"a": A, "b": B})["y"], np.abs(A + B)
    )


def test_a_graph_prints_as_text_that_parses_back():
    graph = kernels.parse(ADD_ABS)
    assert kernels.parse(str(graph)) == graph
    assert [str(instruction) for instruction in graph] == ["add_0 = add(a, b)", "y = abs(add_0)"]


def test_inputs_may_have_any_strides():
    executable = kernels.compile(ADD_ABS)
    for a in (np.asfortranarray(A), A[::-1], np.broadcast_to(B, (3, 4)), np.tile(A, 2)[:, ::2]):
        np.testing.assert_array_equal(executable.run({"a": a, "b": B[::-1]})["y"], np.abs(a + B[::-1]))


def test_scalars_are_zero_dimensional_and_bf16_comes_from_ml_dtypes():
    result = kernels.compile("s: bf16\ny = s * 3\nreturn y").run({"s": ml_dtypes.bfloat16(1.5)})["y"]
    assert (result.shape, result.dtype, float(result)) == ((), ml_dtypes.bfloat16, 4.5)


def test_a_returned_input_is_a_copy():
    results = kernels.compile("a: f32[n, m]\nb = a\nreturn a, b").run({"a": A})
    assert list(results) == ["a", "b"]
    np.testing.assert_array_equal(results["a"], A)
    assert not np.shares_memory(results["a"], A)
    assert not np.shares_memory(results["a"], results["b"])


def test_out_fills_the_callers_array_and_leaves_its_gaps():
    wide = np.full((3, 8), 9, np.float32)
    results = kernels.compile(ADD_ABS).run({"a": A, "b": B}, out={"y": wide[:, ::2]})
    assert results["y"].base is wide
    np.testing.assert_array_equal(wide[:, ::2], np.abs(A + B))
    assert (wide[:, 1::2] == 9).all()


def test_stats_count_the_last_run_and_repeat_exactly():
    executable = kernels.compile(ADD_ABS)
    inputs = {"a": np.resize(A, (5000, 4)), "b": B}
    executable.run(inputs)
    first = executable.stats
    executable.run(inputs)
    assert executable.stats == first
    assert first["gm_write_bytes"] == 5000 * 4 * 4
    assert first["cores_used"] > 1
    assert set(first) == {
        "cycles",
        "gm_read_bytes",
        "gm_write_bytes",
        "ub_peak_bytes",
        "cores_used",
        "instructions",
    }


def test_fusion_none_gives_a_kernel_for_each_op():
    executable = kernels.compile(ADD_ABS, fusion="none")
    assert [kernel.name for kernel in executable.kernels] == ["kernel_0", "kernel_1"]
    assert "add_f32" in executable.kernels[0].source
    assert "add_f32" not in executable.kernels[1].source
    np.testing.assert_array_equal(executable.run({"a": A, "b": B})["y"], np.abs(A + B))


@pytest.mark.parametrize("target", ["base", "v35", "host"])
@pytest.mark.parametrize("index", [3, -4, 2**40])
def test_an_index_out_of_range_is_a_fault_and_the_executable_lives_on(target, index):
    executable = kernels.compile("p: f32[n, m]\ni: i64[k]\ny = gather(p, i)\nreturn y", target=target)
    with pytest.raises(kernels.DeviceFault, match=f"index {index} is out of range for an axis of 3 in 'p'"):
        executable.run({"p": A, "i": np.array([0, index])})
    np.testing.assert_array_equal(executable.run({"p": A, "i": np.array([-3, 2])})["y"], A[[0, 2]])


@pytest.mark.parametrize(
    ("inputs", "out", "message"),
    [
        ({"a": A}, None, "input 'b' is missing"),
        ({"a": A, "b": B, "c": B}, None, "no input 'c'"),
        ({"a": A.astype(np.float64), "b": B}, None, "input 'a' has dtype float64"),
        ({"a": A, "b": B[:3]}, None, r"input 'b' has shape \[3\], but the graph takes \[m\] with m=4"),
        ({"a": A, "b": B}, {"z": A}, "no output 'z'"),
        ({"a": A, "b": B}, {"y": B}, r"out\['y'\] must be a writable array of f32\[3, 4\]"),
    ],
)
def test_a_wrong_array_is_refused_by_name(inputs, out, message):
    with pytest.raises(kernels.GraphError, match=message):
        kernels.compile(ADD_ABS).run(inputs, out=out)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernels.compile(ADD_ABS, target="v36"), "'v36'"),
        (lambda: kernels.compile(ADD_ABS, fusion="atuo"), "Did you mean 'auto'"),
        (lambda: kernels.target("base", ub_byte=1), "Did you mean 'ub_bytes'"),
        (lambda: kernels.target("base", cores=0), "'cores' must be a whole number from 1"),
    ],
)
def test_a_wrong_option_is_refused_by_name(call, message):
    with pytest.raises(kernels.KernelsError, match=message):
        call()


def test_a_missing_c_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CC", "no-such-cc")
    with pytest.raises(kernels.KernelsError, match="the C compiler 'no-such-cc' was not found"):
        kernels.compile(ADD_ABS)


@pytest.mark.slow
def test_a_damaged_cache_is_built_again(tmp_path):
    inputs = "{'a': -numpy.ones((1, 1), 'f'), 'b': -numpy.ones(1, 'f')}"
    script = f"import kernels, numpy; print(kernels.compile({ADD_ABS!r}).run({inputs}))"
    environment = {**os.environ, "KERNELS_CACHE_DIR": str(tmp_path)}
    for _ in range(2):
        assert "[[2.]]" in subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
        libraries = list(tmp_path.rglob("*.so"))
        assert len(libraries) == 2
        for library in libraries:
            library.write_bytes(library.read_bytes()[:100])


def test_names_that_mean_something_in_c_stay_names():
    text = 'v["*/ #error"]: f32[int, dev, größe]\nv["a\\nb"] = -v["*/ #error"]\nreturn v["a\\nb"]'
    results = kernels.compile(text).run({"*/ #error": A[None]})
    np.testing.assert_array_equal(results["a\nb"], -A[None])


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, kernels, kernels.kinds.kernel; print({'numpy', 'yaml'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
