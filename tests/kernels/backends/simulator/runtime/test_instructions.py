"""What correct kernels get from the simulator: their data, their counters and their time."""

import numpy as np
import pytest

X = np.arange(64, dtype=np.float32)


def loaded(fields):
    return f"""
    queue q = IN(1);
    LOAD(.tensor = x, .ub = dev->acquire(dev, q), {fields});
    put(dev, pass_on(dev, q), y, 0, 64);"""


def pipeline(depth):
    return f"""
    queue in = IN({depth}), out = OUT({depth});
    for (int64_t start = 16 * dev->core; start < 64; start += 16 * dev->cores) {{
        buffer a = fetch(dev, in, x, start, 16), b = dev->acquire(dev, out);
        COMPUTE(TWICE, 16, {{a, 0, {{1}}}}, {{b, 0, {{1}}}});
        dev->release(dev, a);
        put(dev, pass_on(dev, out), y, start, 16);
    }}"""


@pytest.mark.parametrize(
    ("fields", "expected", "form"),
    [
        (".nddma = 1, AXES({8, 1, 8}, {8, 8, 1})", X.reshape(8, 8).T, "nddma"),
        (".nddma = 1, AXES({8, 1, 8}, {8, 0, 1})", X[:8].repeat(8), "nddma"),
        ("AXES({2, 8, 32}, {4, 16, 8}, {8, 1, 1})", X.reshape(4, 2, 8).transpose(1, 0, 2), "loop_mode"),
        (
            ".gm_offset = -10, AXES({8, 8, 8}, {8, 1, 1}), .fill = 0xBF800000, .bound_count = 2,"
            ".bounds = (bound[]){{0, -1, 1, 6}, {1, -2, 1, 5}}",
            np.pad(X.reshape(8, 8)[:6, :5], [(1, 1), (2, 1)], constant_values=-1),
            "padding",
        ),
    ],
)
def test_a_load_rearranges_as_its_axes_say(simulate, fields, expected, form):
    y, simulator = simulate(loaded(fields), chip="v35")
    np.testing.assert_array_equal(y, expected.ravel())
    assert simulator.forms == {form}


def test_a_barrier_lets_cores_read_what_others_wrote(simulate):
    body = """
    int64_t own = 32 * dev->core;
    if (dev->phase == 0) put(dev, fetch(dev, IN(1), x, own, 32), w, own, 32);
    else put(dev, fetch(dev, IN(1), w, 32 - own, 32), y, own, 32);"""
    np.testing.assert_array_equal(simulate(body, cores=(2, 2))[0], np.roll(X, 32))


def test_junk_that_reaches_no_output_is_harmless(simulate):
    body = """
    queue in = IN(1), out = OUT(1);
    for (int64_t start = 0; start < 64; start += 32) {
        buffer a = fetch(dev, in, x, start, 32), b = dev->acquire(dev, out);
        COMPUTE(TWICE, 64, {a, 0, {1}}, {b, 0, {1}});
        dev->release(dev, a);
        put(dev, pass_on(dev, out), y, start, 32);
    }"""
    np.testing.assert_array_equal(simulate(body)[0], 2 * X)


# On base, a copy of 64 bytes takes 80 + 64 / 32 cycles, and this op 16 + 3.
COPY, OP, LAUNCH = 82, 19, 12


@pytest.mark.parametrize(
    ("depth", "cores", "cycles"),
    [
        (1, 1, LAUNCH + 4 * (COPY + OP) + COPY),
        (2, 1, LAUNCH + 4 * COPY + OP + COPY),
        (2, 4, 4 * LAUNCH + COPY + OP + COPY),
    ],
)
def test_pipes_overlap_as_far_as_the_queues_let_them(simulate, depth, cores, cycles):
    y, simulator = simulate(pipeline(depth), cores=(cores,))
    np.testing.assert_array_equal(y, 2 * X)
    assert simulator.stats == {
        "cycles": cycles,
        "gm_read_bytes": 256,
        "gm_write_bytes": 256,
        "ub_peak_bytes": 512 * depth,
        "cores_used": cores,
        "instructions": 12,
    }


def test_cores_share_the_bandwidth_of_gm(simulate):
    _, simulator = simulate(pipeline(2), cores=(4,), gm_bytes_per_cycle=4)
    assert simulator.stats["cycles"] == 4 * LAUNCH + 2 * (80 + 64) + OP


def test_a_core_with_no_work_is_not_counted_as_used(simulate):
    assert simulate(pipeline(2), cores=(9,))[1].stats["cores_used"] == 4
