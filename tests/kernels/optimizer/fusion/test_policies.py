"""The three policies, on random graphs and on very large ones."""

import graphlib

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings

import kernels
from kernels.check.bounds.propagation import expect_outputs
from kernels.check.bounds.reduction_intervals import ORDER_DEPENDENT_OPS
from kernels.check.data import make_inputs
from kernels.driver.program import generate
from kernels.fuzz.random_graphs import samples
from kernels.ir.sizes import product
from kernels.optimizer.fusion import auto
from kernels.optimizer.fusion.legality import Legality
from tests.kernels.random_pins import chips
from tests.kernels.support import groups_of, program_of, verified

POLICIES = ("none", "classic", "auto")
seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))


def moved(stats):
    return stats["gm_read_bytes"] + stats["gm_write_bytes"]


def require_no_cycle(groups):
    maker = {name: number for number, group in enumerate(groups) for name in group.outputs}
    needs = {n: {maker[name] for name in group.inputs if name in maker} for n, group in enumerate(groups)}
    graphlib.TopologicalSorter(needs).prepare()
    assert all(earlier < number for number, own in needs.items() for earlier in own)


@pytest.mark.slow
@settings(seeded, max_examples=25)
@given(samples(10), chips())
def test_the_policies_agree(sample, chip):
    programs = [generate(sample.graph, chip, policy, sample.strides) for policy in POLICIES]
    runs = [verified(program, sample.sizes, must_be_conclusive=False) for program in programs]
    loose = any(step.op in (*ORDER_DEPENDENT_OPS, "softmax", "layer_norm") for step in sample.graph)
    exact = expect_outputs(sample.graph, make_inputs(sample.graph, sample.sizes))
    for name in (name for name in exact if not loose or exact[name].span is None):
        for run in runs[1:]:
            np.testing.assert_array_equal(
                *(np.nan_to_num(each.outputs[name].astype(float), nan=7) for each in (run, runs[0]))
            )


@pytest.mark.slow
@settings(seeded, max_examples=100)
@given(samples(30))
def test_no_policy_makes_a_cycle(sample):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(auto, "_MIN_WINDOW", 8)
        for policy in POLICIES:
            require_no_cycle(kernels.optimize(sample.graph, fusion=policy).groups)


@pytest.mark.parametrize(
    ("text", "groups"),
    [
        ("m = -x; o = m @ m; j = m + o; return j", ["m", "o", "j"]),
        # Each group is sound alone, but together they would wait for one another.
        ("p = -x; q = abs(x); a = p + q; b = q + p; return a, b", ["q", "p a", "b"]),
        ("m = -x; j = m + m; return j", ["m j"]),
        ("e = -x; r = sum(e, axis=0); t = abs(r); return t, r", ["e", "r", "t"]),
        ("a = -x; b = exp(x); j = a + b; return j", ["b", "a j"]),
        ("e = -x; s = softmax(e); t = abs(s); return t", ["e", "s", "t"]),
        ("a = -x; b = -x; j = a + b; return j", ["b", "a j"]),
    ],
)
def test_classic_keeps_to_its_rules(text, groups):
    program = program_of(f"x: f32[5, 5]; {text}", fusion="classic")
    assert sorted(" ".join(group) for group in groups_of(program)) == sorted(groups)
    verified(program)


@pytest.mark.exhaustive
@pytest.mark.parametrize("chip", ["base", "v35"])
@pytest.mark.parametrize(
    "text",
    [
        "x: f32[512, 128]; w: f32[128, 64]; y = sum(x @ w); return y",
        "x: f32[512, 128]; w: f32[128, 64]; y = sum(x @ w, axis=0); return y",
        "g: f32[1024, 512]; x: f32[1024, 512]; d = where(x > 0, g, 0.0); b = sum(d, axis=0); return d, b",
        "x: f32[1, 16, 28, 28]; s: f32[16, 1, 1]; w: f32[32, 16, 3, 3]; "
        "y = conv2d(relu(x * s + 1.0), w, padding=1); return y",
        "x: f32[64, 256]; w: f32[256, 128]; z: f32[64, 64, 128]; y = z + (x @ w)[:, None, :]; return y",
        "a: f32[256, 64]; b: f32[256, 64]; "
        "y = sum(a * a, axis=1, keepdims=True) + sum(b * b, axis=1) - 2.0 * (a @ transpose(b)); return y",
        "x: f32[512, 1024]; y = x / sqrt(sum(x * x)); return y",
        "x: f16[1024, 64]; w: f16[64, 1024]; s: f16[1024]; y = layer_norm(x @ w, s, s); return y",
        "x: f32[1, 8, 8, 8]; w: f32[16, 8, 3, 3]; b: f32[16, 1, 1]; "
        "y = mean(relu(conv2d(x, w, padding=1) + b), axis=[2, 3]); return y",
        "x: f16[1, 8, 8, 8]; w: f16[16, 8, 3, 3]; b: f16[16, 1, 1]; "
        "y = mean(relu(conv2d(x, w, padding=1) + b), axis=[2, 3]); return y",
    ],
)
def test_auto_is_not_behind_classic(text, chip):
    ours, theirs = (verified(program_of(text, chip, fusion=policy)).stats for policy in ("auto", "classic"))
    assert ours["cycles"] <= theirs["cycles"]
    assert moved(ours) <= moved(theirs)


@pytest.mark.exhaustive
@pytest.mark.parametrize("chip", ["base", "v35"])
def test_what_is_constant_along_a_row_is_not_worked_out_for_each_tile(chip):
    text = (
        "x: f32[8, 64, 56, 56]; m: f32[64, 1, 1]; v: f32[64, 1, 1]; s: f32[64, 1, 1]; b: f32[64, 1, 1]; "
        "y = relu((x - m) * (s * rsqrt(v + 1e-5)) + b); return y"
    )
    ours, theirs = (verified(program_of(text, chip, fusion=policy)).stats for policy in ("auto", "classic"))
    assert ours["cycles"] <= theirs["cycles"]


@pytest.mark.slow
def test_a_product_with_named_sizes_is_weighed_too():
    text = (
        "a: f32[n, 64]; b: f32[m, 64]; "
        "y = sum(a * a, axis=1, keepdims=True) + sum(b * b, axis=1) - 2.0 * (a @ transpose(b)); return y"
    )
    runs = [verified(program_of(text, fusion=policy), {"n": 300, "m": 200}) for policy in ("auto", "classic")]
    assert runs[0].stats["cycles"] <= runs[1].stats["cycles"]


@pytest.mark.exhaustive
@pytest.mark.parametrize("chip", ["base", "v35"])
@pytest.mark.parametrize(
    "text",
    [
        "g: f32[1024, 512]; x: f32[1024, 512]; d = where(x > 0, g, 0.0); b = sum(d, axis=0); return d, b",
        "x: f32[300000]; y = exp(x); s = sum(y); return y, s",
        "x: f32[8192, 64]; m = mean(x, axis=0); v = mean(x * x, axis=0) - m * m; return m, v",
        "x: f32[8, 32, 28, 28]; d = x - mean(x, axis=[0, 2, 3], keepdims=True); "
        "y = d * rsqrt(mean(d * d, axis=[0, 2, 3], keepdims=True) + 1e-5); return y",
        "x: f32[2, 32, 32, 32]; g: f32[32, 1, 1]; r = reshape(x, [2, 8, -1]); "
        "y = reshape(r - mean(r, axis=-1, keepdims=True), [2, 32, 32, 32]) * g; return y",
        "x: f32[1024, 64]; c: f32[1024, 64]; s: f32[1024, 64]; "
        "y = x * c + concat([-x[:, 32:], x[:, :32]], axis=-1) * s; return y",
        "x: f32[32, 16000]; y = softmax(x); return y",
    ],
    ids=["bias gradient", "stored and summed", "moments", "batch norm", "group norm", "rotary", "long rows"],
)
def test_auto_moves_little_more_than_the_least_bytes(text, chip):
    program = program_of(text, chip)
    values = (*program.graph.inputs, *program.graph.outputs)
    least = sum(product(value.shape).constant * value.dtype.bytes for value in values)
    assert moved(verified(program).stats) <= 1.1 * least


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("use", ["[0:1]", "[0]", "[::2]"])
def test_an_index_out_of_range_is_an_error_even_if_its_element_is_not_used(policy, use):
    executable = kernels.compile(f"x: f32[2]\ni: i32[3]\ny = gather(x, i){use}\nreturn y", fusion=policy)
    with pytest.raises(kernels.DeviceFault, match="7"):
        executable.run({"x": np.ones(2, np.float32), "i": np.array([0, 7, 1], np.int32)})


def test_a_kernel_holds_eight_reductions_in_turn():
    builder = kernels.Builder()
    x = builder.input("x", "f32", [16, 16])
    for _ in range(24):
        x = x - builder.sum(x, axis=1, keepdims=True)
    assert [len(group.members) for group in kernels.optimize(builder.build()).groups] == [16] * 3


def test_a_kernel_has_at_most_64_outputs():
    builder = kernels.Builder()
    x = builder.input("x", "f32", [16, 16])
    outputs = [x * float(number) for number in range(1000)]
    groups = kernels.optimize(builder.build(outputs)).groups
    assert max(len(group.outputs) for group in groups) == 64
    assert len(groups) == 16


@pytest.mark.parametrize(("count", "is_cut"), [(400, False), (600, True)])
def test_a_kernel_is_cut_if_too_many_values_are_live_at_once(count, is_cut):
    builder = kernels.Builder()
    chain = [builder.input("x", "f32", [16])]
    for _ in range(count):
        chain.append(builder.tanh(chain[-1]))
    y = chain.pop()
    for skipped in reversed(chain):
        y = y + skipped
    assert (len(kernels.optimize(builder.build()).groups) > 1) == is_cut


def test_the_pieces_of_a_long_concat_are_made_in_its_kernel():
    builder = kernels.Builder()
    x = builder.input("x", "f32", [16])
    builder.concat([x * float(number) for number in range(600)], axis=0)
    assert len(kernels.optimize(builder.build()).groups) == 1


def test_a_long_concat_is_not_built_again_for_each_window(monkeypatch):
    builder = kernels.Builder()
    x = builder.input("x", "f32", [16])
    builder.abs(builder.concat([x * float(number) for number in range(2000)], axis=0))
    try_fuse, tried = Legality.try_fuse, []
    monkeypatch.setattr(Legality, "try_fuse", lambda self, part: tried.append(part) or try_fuse(self, part))
    assert len(kernels.optimize(builder.build()).groups) == 2
    assert sum(step.op == "concat" for part in tried for step in part) <= 3


def layers(count):
    builder = kernels.Builder()
    x, w = builder.input("x", "f32", ["n", 16]), builder.input("w", "f32", [16, 16])
    mask = builder.exp(builder.input("mask", "f32", [16]))
    for _ in range(count):
        x = builder.relu(x @ builder.transpose(w) * mask) + x
    return builder.build()


@pytest.mark.slow
def test_a_deep_network_gets_a_kernel_for_each_layer():
    groups = kernels.optimize(layers(1000)).groups
    require_no_cycle(groups)
    assert 1000 <= len(groups) <= 1002


@pytest.mark.slow
@pytest.mark.parametrize(("policy", "count"), [("auto", 1), ("classic", 1250), ("none", 5000)])
def test_a_chain_of_5000_ops_needs_no_recursion(policy, count):
    builder = kernels.Builder()
    x = builder.input("x", "f32", ["n"])
    for _ in range(5000):
        x = x + 1
    assert len(kernels.optimize(builder.build(), fusion=policy).groups) == count


def test_long_chains_that_were_written_in_turns_still_fuse():
    builder = kernels.Builder()
    chains = [builder.input(f"x{number}", "f32", [number + 2]) for number in range(100)]
    for _ in range(9):
        chains = [chain * 3 for chain in chains]
    assert [len(group.members) for group in kernels.optimize(builder.build()).groups] == [9] * 100
