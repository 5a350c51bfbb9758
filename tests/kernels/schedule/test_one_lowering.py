"""Graphs of very different shapes all come out of the one lowering, on every target."""

import pytest

import kernels
from kernels.tiling.tiling import TilingPin
from tests.kernels.support import TARGETS, program_of, verified

GRAPHS = {
    "softmax": ("x: f32[n, m]; y = softmax(x); return y", [{"n": 37, "m": 61}, {"n": 2, "m": 70001}]),
    "softmax_spelt_out": (
        "x: f32[n, m]; e = exp(x - max(x, axis=0, keepdims=True)); "
        "y = e / sum(e, axis=0, keepdims=True); return y",
        [{"n": 45, "m": 45}, {"n": 700, "m": 9}],
    ),
    "layer_norm": (
        "x: bf16[n, m]; s: bf16[m]; b: bf16[m]; y = layer_norm(x + b, s, b); return y",
        [{"n": 19, "m": 333}],
    ),
    "padded_conv2d": (
        "x: f32[n, 4, h, w]; k: f32[6, 2, 3, 3]; "
        "y = relu(conv2d(x, k, stride=[1, 2], padding=1, groups=2)); return y",
        [{"n": 2, "h": 13, "w": 21}, {"n": 1, "h": 1, "w": 1}],
    ),
    "grouped_conv2d_with_named_sizes": (
        "x: i16[1, 6, 5, 9]; k: i16[f, 2, r, r]; b: i16[f, 1, 1]; y = conv2d(x, k, groups=3) + b; return y",
        [{"f": 12, "r": 3}, {"f": 3, "r": 1}, {"f": 0, "r": 2}],
    ),
    "gather_into_reduction": (
        "p: f32[n, m]; i: i32[k, 5]; y = sum(gather(p, i, axis=0), axis=1); return y",
        [{"n": 50, "m": 171, "k": 23}, {"n": 1, "m": 1, "k": 0}],
    ),
    "matmul_with_epilogue": (
        "a: f16[n, k]; b: f16[m, k]; c: f32[m]; y = relu(matmul(a, transpose(b), dtype=f32) + c); return y",
        [{"n": 67, "k": 130, "m": 45}, {"n": 3, "k": 0, "m": 2}],
    ),
    "pad_after_arithmetic": (
        "x: i16[n, m]; y = pad(x * 3 + 1, [[2, 0], [1, 3]], value=-7)[::-1]; return y",
        [{"n": 41, "m": 77}, {"n": 0, "m": 3}],
    ),
    "reshape_between_ops": (
        "x: f32[n, 6, 4]; b: f32[24]; y = reshape(transpose(abs(x), [0, 2, 1]), [n, 24]) + b; return y",
        [{"n": 301}],
    ),
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", GRAPHS)
def test_it_is_one_kernel_and_right_at_every_size(name, target):
    text, runs = GRAPHS[name]
    program = program_of(text, target)
    assert len(program.kernels) == 1
    for sizes in runs:
        verified(program, sizes)


@pytest.mark.parametrize("target", ["base", "v35"])
@pytest.mark.parametrize(
    ("pin", "form", "reads"),
    [
        (TilingPin(form="rows"), "whole_rows", 1),
        (TilingPin(form="tiled", tiles={"d1": 100}), "carried_reduction", 3),
        (TilingPin(form="split", tiles={"d1": 100}, shares=4), "split_reduction", 3),
    ],
)
def test_softmax_has_three_forms_and_reads_whole_rows_once(target, pin, form, reads):
    run = verified(program_of(GRAPHS["softmax"][0], target), {"n": 9, "m": 1001}, pin)
    assert form in run.forms
    assert run.stats["gm_read_bytes"] // (9 * 1001 * 4) == reads


@pytest.mark.parametrize(
    ("form", "text", "strides"),
    [
        ("vector_function", "a: f32[n, m]; y = abs(a + 1); return y", {}),
        ("loop_mode", "a: f32[n, m, 16]; y = -a; return y", {"a": ["48*m", 32, 1]}),
        ("nddma", "a: f32[n, m]; y = transpose(a); return y", {}),
        ("nddma", "a: f32[n, m]; y = broadcast(a, [5, n, m]); return y", {}),
    ],
)
def test_v35_uses_what_base_cannot(form, text, strides):
    sizes = {"n": 40, "m": 50}
    assert form in verified(program_of(text, "v35", strides), sizes).forms
    assert form not in verified(program_of(text, "base", strides), sizes).forms


@pytest.mark.parametrize("target", ["tiny_base", "tiny_v35"])
def test_more_tensors_than_queues_wait_in_scratch(target):
    count = 17
    lines = [f"x{i}: f32[n]" for i in range(count)]
    lines.append(f"total = {' + '.join(f'x{i}' for i in range(count))}")
    lines += [f"y{i} = total * x{i}" for i in range(count)]
    program = program_of("; ".join([*lines, f"return {', '.join(f'y{i}' for i in range(count))}"]), target)
    run = verified(program, {"n": 501})
    assert len(program.kernels) == 1
    assert run.stats["gm_read_bytes"] == count * 501 * 4


def test_a_chain_far_past_the_recursion_limit_compiles():
    chain = "; ".join(f"t{i + 1} = t{i} + 1" for i in range(1500))
    program = program_of(f"t0: i32[n]; {chain}; return t1500", "v35")
    assert len(program.kernels) == 1
    verified(program, {"n": 100})


def test_a_chip_too_small_is_refused_with_both_sizes():
    with pytest.raises(kernels.UnsupportedError, match="needs 96 bytes of UB, but base has 64"):
        program_of("a: f32[n]; b: f32[n]; y = a + b; return y", kernels.target("base", ub_bytes=64))
