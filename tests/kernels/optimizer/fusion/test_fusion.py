"""Where `auto` fuses and where it cuts, and that the results hold either way."""

import pytest

import kernels
from kernels.schedule.pins import SchedulePin
from kernels.tiling.tiling import TilingPin
from tests.kernels.support import groups_of, program_of, verified

SIZES = {"n": 21, "m": 34}
GROUPS = {
    "siblings that share an input": ("a = -x; b = transpose(x); return a, b", ["a b"]),
    "a value and its row sums": ("t = exp(x); s = sum(t, axis=1); return t, s", ["t s"]),
    "a reduction broadcast back": ("c = mean(x, axis=0); y = x - c; return y", ["c y"]),
    "a concat read in place": ("c = concat([x, x], axis=1); y = abs(c); return y", ["c y"]),
    "a second product": ("t = transpose(x); p = x @ t; q = p @ x; return q", ["t p", "q"]),
    "a reduction under a product": (
        "s = softmax(x); t = transpose(x); y = s @ t; return y",
        ["s_peak s_shifted s_powers s_total s", "t y"],
    ),
    "a dear op under a product": ("e = exp(x); t = transpose(x); y = e @ t; return y", ["e", "t y"]),
    "a cheap op under a product": ("e = -x; t = transpose(x); y = e @ t; return y", ["e t y"]),
    "sums along both axes": (
        "r = sum(x, axis=1, keepdims=True); c = sum(x, axis=0); y = r + c; return y",
        ["r", "c y"],
    ),
    "a reshape that is not affine": ("t = transpose(x); y = reshape(t, [n, m]); return y", ["t", "y"]),
}


@pytest.mark.slow
@pytest.mark.parametrize("target", ["base", "tiny_v35"])
@pytest.mark.parametrize("name", GROUPS)
def test_groups(name, target):
    text, groups = GROUPS[name]
    program = program_of(f"x: f32[n, m]; {text}", target)
    assert [" ".join(group) for group in groups_of(program)] == groups
    verified(program, SIZES)


def test_fusing_saves_the_trips_through_gm():
    text = "a: f32[n]; b: f32[n]; y = abs(a + b) * a; return y"
    fused, apart = (
        verified(program_of(text, fusion=policy), {"n": 1000}).stats for policy in ("auto", "none")
    )
    assert (fused["gm_read_bytes"], fused["gm_write_bytes"]) == (8000, 4000)
    assert (apart["gm_read_bytes"], apart["gm_write_bytes"]) == (20_000, 12_000)


def test_a_group_too_large_for_ub_is_cut_until_it_fits():
    inputs = "; ".join(f"x{i}: f64[n]" for i in range(30))
    total = " + ".join(f"x{i}" for i in range(30))
    text = f"{inputs}; t = {total}; y = t * ({total.replace('+', '-')}); return y"
    program = program_of(text, kernels.target("base", ub_bytes=512))
    assert len(program.kernels) > 1
    assert verified(program, {"n": 50}).stats["ub_peak_bytes"] <= 512


@pytest.mark.parametrize("target", ["base", "v35"])
@pytest.mark.parametrize(
    ("pin", "form"),
    [
        (SchedulePin(tile=["d0"], cores=["d0"]), "concat_in_ub"),
        (SchedulePin(tile=["d0", "d1"], cores=["d0"]), "concat_stores"),
    ],
)
def test_the_schedule_decides_a_concats_form_at_any_widths(target, pin, form):
    program = program_of(
        "a: f16[n, m]; b: f16[n, k]; y = concat([-a, b, a], axis=1); return y", target, schedule=pin
    )
    for sizes in ({"n": 50, "m": 3, "k": 17}, {"n": 9, "m": 16, "k": 0}):
        assert form in verified(program, sizes, TilingPin(tiles={"d0": 4})).forms


@pytest.mark.parametrize("target", ["base", "v35"])
@pytest.mark.parametrize(
    ("pin", "form"),
    [
        (SchedulePin(tile=["d0", "d1"], ub=["d0", "r0", "d1"], cores=["d0", "d1"]), "whole_rows"),
        (SchedulePin(tile=["d0", "r0", "d1"], cores=["d0"]), "carried_reduction"),
        (SchedulePin(tile=["d0", "r0", "d1"], share="r0"), "split_reduction"),
    ],
)
def test_the_schedule_decides_a_products_form(target, pin, form):
    program = program_of("a: f32[n, k]; b: f32[k, m]; y = relu(a @ b); return y", target, schedule=pin)
    run = verified(program, {"n": 9, "k": 100, "m": 11}, TilingPin(tiles=dict.fromkeys(pin.tile, 7)))
    assert {form, "matrix"} <= run.forms


def test_each_kernel_may_have_its_own_pins():
    pins = [SchedulePin(tile=["d0"], cores=["d0"]), None]
    program = program_of("a: f32[n]; y = abs(-a); return y", fusion="none", schedule=pins)
    assert [kernel.forms[0].name for kernel in program.kernels] == ["pinned", "tiled"]
    tilings = [TilingPin(tiles={"d0": 10}, cores=1), TilingPin(tiles={"d0": 50}, cores=1)]
    assert verified(program, {"n": 100}, tilings).stats["instructions"] == 3 * (10 + 2)
    with pytest.raises(kernels.UnsupportedError, match="the tiling lists 1 entries, but the graph has 2"):
        verified(program, {"n": 100}, tilings[:1])
