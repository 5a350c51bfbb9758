"""The search for a tiling, without running anything."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernels
from kernels.backends.simulator.compiler.tiler import best_tilings, measured_tiling
from kernels.tiling.tiling import TilingPin
from tests.kernels.support import program_of

ADD = "a: f32[n]; b: f32[n]; y = a + b; return y"
SOFTMAX = "x: f32[n, m]; y = softmax(x); return y"
MATMUL = "a: f32[n, k]; b: f32[k, m]; y = a @ b; return y"


def search(text, sizes, target="base", count=1, strides=None, **pin):
    program = program_of(text, target, strides)
    forms = program.kernels[0].forms
    return forms, best_tilings(forms, program.device, sizes, TilingPin(**pin), count)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    st.sampled_from([ADD, SOFTMAX, MATMUL]),
    st.fixed_dictionaries(dict.fromkeys("nkm", st.integers(0, 40) | st.integers(0, 10**6))),
    st.integers(1024, 300_000),
    st.integers(1, 70),
)
def test_the_choice_keeps_within_the_chip(text, sizes, ub_bytes, cores):
    forms, (tiling,) = search(text, sizes, kernels.target("base", ub_bytes=ub_bytes, cores=cores))
    assert all(
        nest.footprint.evaluate(sizes | tiling.symbols) <= ub_bytes for nest in forms[tiling.form].phases
    )
    assert 1 <= min(tiling.cores) <= max(tiling.cores) <= cores
    assert min(tiling.tiles.values()) >= 1


def test_more_work_takes_more_cores():
    counts = [search(ADD, {"n": n})[1][0].cores[0] for n in (8, 8000, 8_000_000)]
    assert counts[0] == 1 < counts[1] < counts[2]


@pytest.mark.parametrize(
    ("sizes", "target", "form"),
    [
        ({"n": 4096, "m": 256}, "base", "rows"),
        ({"n": 1, "m": 10**6}, "base", "split"),
        ({"n": 300, "m": 10**4}, "tiny_base", "tiled"),
    ],
)
def test_the_form_follows_the_sizes(sizes, target, form):
    forms, (tiling,) = search(SOFTMAX, sizes, target)
    assert forms[tiling.form].name == form


def test_a_copy_never_gets_more_rows_than_the_dma_takes():
    chip = kernels.target("base", ub_bytes=1 << 24, cores=1, copy_startup_cycles=10**6)
    _, (tiling,) = search("a: f32[n]; y = -a; return y", {"n": 50_000}, chip, strides={"a": [2]})
    assert 3000 < tiling.tiles["d0"] <= 4095


def test_what_is_pinned_is_kept_and_the_rest_is_chosen():
    _, (tiling,) = search(MATMUL, dict.fromkeys("nkm", 500), tiles={"r0": 7}, cores=5, buffers=1)
    assert (tiling.tiles["r0"], tiling.cores, tiling.depth) == (7, (5,), 1)
    assert tiling.tiles["d0"] > 1


def test_candidates_are_distinct_and_fastest_first():
    _, tilings = search(SOFTMAX, {"n": 100, "m": 900}, count=10)
    assert len({repr(tiling) for tiling in tilings}) == 10
    assert [tiling.estimate for tiling in tilings] == sorted(tiling.estimate for tiling in tilings)


def test_measuring_overrules_the_cost_model():
    program = program_of(ADD)
    seen = []

    def last_is_fastest(trials):
        seen.extend(trials)
        return range(len(trials), 0, -1)

    winner = measured_tiling(program.kernels[0].forms, program.device, {"n": 90_000}, last_is_fastest)
    assert len(seen) > 1
    assert (winner.tiles, winner.cores, winner.is_measured) == (seen[-1].tiles, seen[-1].cores, True)
    assert winner.estimate == 1


@pytest.mark.parametrize(
    ("text", "pin", "message"),
    [
        (ADD, {"tiles": {"d0": 20_000}}, "needs 240000 bytes of UB, but base has 196608"),
        (ADD, {"tiles": {"d0": 10_000}, "buffers": 2}, "needs 240000 bytes of UB, but base has 196608"),
        (SOFTMAX, {"form": "rows"}, r"needs \d{7} bytes of UB, but base has 196608"),
        (ADD, {"cores": 49}, "needs 49 cores, but base has 48"),
        (ADD, {"buffers": 3}, "needs 3 buffers a queue, but base has 2"),
        (ADD, {"tiles": {"d1": 4}}, "names the axis 'd1', but its tiled axes are d0"),
        (ADD, {"form": "rows"}, "names the form 'rows', but this kernel has tiled"),
        (ADD, {"shares": 2}, "no form of this kernel"),
    ],
)
def test_a_pin_that_cannot_work_is_refused_with_the_reason(text, pin, message):
    with pytest.raises(kernels.UnsupportedError, match=message):
        search(text, {"n": 100_000, "m": 100_000}, **pin)


def test_a_pin_may_take_all_that_the_chip_has():
    _, (tiling,) = search(ADD, {"n": 10**6}, tiles={"d0": 8192}, cores=48, buffers=2)
    assert (tiling.tiles, tiling.cores, tiling.depth) == ({"d0": 8192}, (48,), 2)
    search("a: i8[n]; y = -a; return y", {"n": 9000}, strides={"a": [2]}, tiles={"d0": 4095})


@pytest.mark.parametrize(("text", "least"), [(ADD, 96), ("a: f64[n, m]; b: f64[m]; y = a + b; return y", 96)])
def test_the_smallest_tile_may_fill_ub_to_the_byte(text, least):
    search(text, {"n": 50, "m": 50}, kernels.target("base", ub_bytes=least))
    with pytest.raises(kernels.UnsupportedError, match=f"cannot compile .* needs {least} bytes of UB"):
        program_of(text, kernels.target("base", ub_bytes=least - 32))


def test_a_pin_with_too_many_rows_is_refused():
    with pytest.raises(kernels.UnsupportedError, match="needs copies of 4096 rows, but base takes 4095"):
        search("a: i8[n]; y = -a; return y", {"n": 9000}, strides={"a": [2]}, tiles={"d0": 4096})
