"""The lowering and the chip passes, seen in the nests that they make."""

import pytest

import kernels
from kernels.schedule.nest import Compute, Copy, Loop, tile_ops_in
from kernels.schedule.pins import SchedulePin
from tests.kernels.support import program_of


def form_of(text, target="base", strides=None, **pin):
    (kernel,) = program_of(text, target, strides, schedule=SchedulePin(**pin) if pin else None).kernels
    return kernel.forms[0]


def outline(block):
    """Loops as (axes, body), copies by their tensor, and computations by their ops."""

    def word(statement):
        if isinstance(statement, Loop):
            return " ".join(axis.name for axis in statement.axes), outline(statement.body)
        if isinstance(statement, Copy):
            return statement.access.tensor.name
        ops = "+".join(getattr(step, "function", "cast") for step in statement.steps)
        return ops or ("fold" if statement.accumulates else "move" if statement.reads else "fill")

    return [word(each) for each in block if isinstance(each, Loop | Copy | Compute)]


@pytest.mark.parametrize(
    ("text", "strides", "order"),
    [
        ("a: f32[n, m, k]; y = -a; return y", {}, ("d0d1d2",)),
        ("a: f32[n, 1, k]; y = -a; return y", {}, ("d0d2",)),
        ("a: f32[n, m, k]; b: f32[k]; y = a + b; return y", {}, ("d0d1", "d2")),
        ("a: f32[n, m, k]; y = -a; return y", {"a": ["2*m*k", "k", 1]}, ("d0", "d1d2")),
        ("a: f32[n, m, k]; y = sum(a, axis=[1, 2]); return y", {}, ("d0", "r0r1")),
        ("a: f32[n, m]; y = pad(a, [[1, 0], [0, 0]]); return y", {}, ("d0", "d1")),
        ("a: f32[6, 4]; y = reshape(transpose(a), [24]); return y", {}, ("d0a", "d0b")),
    ],
)
def test_axes_merge_only_on_proof(text, strides, order):
    assert form_of(text, strides=strides).kernel.order == order


def test_a_schedule_merges_just_the_axes_that_it_names():
    kernel = form_of("a: f32[n, m, k]; y = -a; return y", merge=[["d1", "d2"]], tile=["d0"]).kernel
    assert (kernel.order, kernel.merged) == (("d0", "d1d2"), (("d1", "d2"),))


def test_each_value_sits_in_the_outermost_loop_that_binds_it():
    text = "x: f32[n, m]; row: f32[n, 1]; s: f32; y = x * exp(row) + sqrt(s); return y"
    (nest,) = form_of(text, tile=["d1"], cores=["d0"]).phases
    assert outline(nest.body) == [
        "in2",
        "sqrt",
        ("d0", ["in0", "exp", ("d1", ["in1", "mul", "add", "out0"])]),
    ]


def test_a_carried_reduction_has_its_own_loop_and_an_epilogue_after_it():
    (nest,) = form_of("x: f32[n, m]; y = -sum(x, axis=1); return y", tile=["d0", "r0"], cores=["d0"]).phases
    assert outline(nest.body) == [("d0", ["fill", ("r0", ["in0", "fold"]), "neg", "out0"])]


def test_a_split_reduction_meets_in_a_workspace():
    first, second = form_of("x: f32[n]; y = sum(x); return y", tile=["r0"], share="r0").phases
    assert outline(first.body) == [("share", ["fill", ("r0", ["in0", "fold"]), "partials0"])]
    assert outline(second.body) == [("", ["partials0", "fill", "fold", "out0"])]


def test_base_widens_bf16_where_v35_need_not():
    text = "a: bf16[n]; y = a + a; return y"
    assert outline(form_of(text).phases[0].body) == [("d0", ["in0", "cast", "add", "cast", "out0"])]
    assert outline(form_of(text, "v35").phases[0].body) == [("d0", ["in0", "add", "out0"])]


def test_vector_functions_are_as_large_as_the_chip_allows():
    long = "a: f32[n]; y = " + "-" * 70 + "a; return y"
    wide = (
        "; ".join(f"x{i}: f32[n]" for i in range(9))
        + f"; y = {'+'.join(f'x{i}' for i in range(9))}; return y"
    )
    computes = [
        [w for w in tile_ops_in(form_of(t, "v35").phases[0].body) if isinstance(w, Compute)]
        for t in (long, wide)
    ]
    assert [len(compute.steps) for compute in computes[0]] == [30, 30, 10]
    assert [len(compute.reads + compute.writes) for compute in computes[1]] == [8, 4]


def test_axes_that_the_dma_lacks_become_loops():
    text, strides = "a: f32[n, m, k]; y = -a; return y", {"a": ["4*m*k", "2*k", 1]}
    loads = [next(tile_ops_in(form_of(text, chip, strides).phases[0].body)) for chip in ("base", "v35")]
    assert [(len(load.peeled), len(load.axes)) for load in loads] == [(1, 2), (0, 3)]


def test_a_long_chain_works_in_one_scratch_buffer():
    (nest,) = form_of("a: f32[n]; y = " + "-" * 40 + "a; return y").phases
    assert [slot.kind for slot in nest.slots] == ["in", "out", "scratch"]


def test_rows_are_padded_unless_they_are_packed():
    def tile_bytes(**pin):
        (nest,) = form_of("a: f32[n, 3]; y = -a; return y", "v35", tile=["d0"], cores=["d0"], **pin).phases
        return nest.slots[0].bytes.evaluate({"tile.d0": 16})

    assert (tile_bytes(), tile_bytes(packed=True)) == (16 * 32, 16 * 12)


@pytest.mark.parametrize(
    ("pin", "message"),
    [
        (
            {"tile": ["d2"]},
            "tile names the axis 'd2', but its axes are d0, d1, r0. An axis of fixed extent 1",
        ),
        ({"loops": ["r00"]}, "loops names the axis 'r00', but its axes are d0, d1, r0. Did you mean 'r0'"),
        ({"tile": ["d0", "d0"]}, "tile names d0 twice"),
        ({"merge": [["d0", "d1"]]}, "d0 and d1 cannot merge: some tensor"),
        ({"merge": [["d1", "d0"]]}, "the axes lie in the order d0, d1, r0"),
        ({"tile": ["d0"], "ub": ["d1"]}, "d0 is tiled, so ub must list it"),
        ({"ub": ["d0"], "cores": ["d0"]}, "d0 is whole in UB, so it has no loop"),
        ({"tile": ["r0"], "cores": ["r0"]}, "r0 is reduced, so cores would write the same results"),
        ({"tile": ["d0"], "share": "d0"}, "cores cannot share d0"),
        ({"tile": ["d1"], "packed": True}, "rows cannot be packed: base pads every row"),
    ],
)
def test_a_schedule_that_cannot_work_is_refused_with_the_reason(pin, message):
    with pytest.raises(kernels.UnsupportedError, match=message):
        form_of("a: f32[n, m, k]; b: f32[m]; y = sum(a, axis=2) + b; return y", **pin)
